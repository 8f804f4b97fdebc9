"""This module gives a job its GPU and its time.

A job takes a free GPU where Snakemake runs the jobs itself, and else the one that SLURM gave it. A training outlasts
SLURM's time limit by stopping in time, and having the same job queued again.
"""

import logging
import math
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from denseuq.engine import cuda
from denseuq.errors import InputError

log = logging.getLogger(__name__)
LONGEST_MARGIN_SECONDS = 300


def _usable_gpus() -> list[str]:
    """Return the GPUs that this process may use, the emptiest first, unless the user has listed them."""
    if not shutil.which("nvidia-smi"):
        return []
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name not in ("", "-1")]
    query = ["nvidia-smi", "--query-gpu=memory.used,uuid", "--format=csv,noheader,nounits"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    if done.returncode:
        return []
    rows = (line.split(", ") for line in done.stdout.splitlines())
    megabytes_used = {uuid: int(used) if used.isdecimal() else 0 for used, uuid in rows}
    return sorted(megabytes_used, key=megabytes_used.__getitem__)


def _claim(gpus: list[str], held: ExitStack) -> str:
    """Wait until one of these GPUs can be locked, and return it. Its lock is `held`."""
    # Each SLURM allocation may number its own GPUs from 0.
    folder = Path(tempfile.gettempdir(), f"denseuq-gpus-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}")
    folder.mkdir(exist_ok=True)
    while True:
        for gpu in gpus:
            with suppress(Timeout):
                held.enter_context(FileLock(folder / f"{gpu.replace('/', '-')}.lock").acquire(blocking=False))
                return gpu
        time.sleep(0.5)


@contextmanager
def free_gpu() -> Iterator[None]:
    """Wait for a GPU that no other job holds, and hide the rest. A lock ends with its process, even a killed one."""
    with ExitStack() as held:
        if gpus := _usable_gpus():
            log.debug("asking for one of the GPUs %s", gpus)
            os.environ["CUDA_VISIBLE_DEVICES"] = _claim(gpus, held)
        cuda.require_a_usable_gpu()
        yield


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
