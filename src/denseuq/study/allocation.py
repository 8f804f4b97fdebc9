"""A job on SLURM checks the GPU that it was given, and watches its time.

A long job outlasts SLURM's time limit by stopping in time, and having the same job queued again.
"""

import logging
import math
import os
import subprocess
import time

from denseuq.engine import cuda
from denseuq.errors import InputError

log = logging.getLogger(__name__)
LONGEST_MARGIN_SECONDS = 300


def require_gpu() -> None:
    """Raise if the GPU that SLURM gave this job cannot be used, so that it does not spend days on the CPU."""
    if cause := cuda.why_unusable():
        raise InputError(f"the job was given a GPU and cannot use it: {cause}. To use CPUs, set cluster.gpu to false")


def _call(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()
    except (OSError, subprocess.SubprocessError) as error:
        log.warning("%s", error)
        return None


def seconds(text: str) -> float:
    """Return the seconds in SLURM's [days-][hours:]minutes:seconds. A word, such as UNLIMITED, means no limit."""
    days, _, clock = text.rpartition("-")
    parts = clock.split(":")
    if not all(part.isdecimal() for part in parts):
        return math.inf
    return int(days or 0) * 86_400 + sum(int(part) * 60**place for place, part in enumerate(reversed(parts)))


def time_to_stop() -> float:
    """Return when to stop, on the clock of `time.monotonic`, so as to save a checkpoint before the limit."""
    job = os.environ.get("SLURM_JOB_ID")
    left = seconds(_call("squeue", "--noheader", "--jobs", job, "--format", "%L") or "") if job else math.inf
    return time.monotonic() + left - min(left / 4, LONGEST_MARGIN_SECONDS)


def requeue() -> None:
    """Have SLURM queue this job again. Snakemake goes on waiting for it, so this uses up none of its retries.

    It returns only if the site refuses; the job then fails, and a retry resumes it.
    """
    if _call("scontrol", "requeue", os.environ["SLURM_JOB_ID"]) is not None:
        time.sleep(LONGEST_MARGIN_SECONDS)  # SLURM is about to end this process
