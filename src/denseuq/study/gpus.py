"""A job takes a free GPU where Snakemake runs the jobs itself, and else the one that SLURM gave it."""

import logging
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from denseuq.engine import cuda
from denseuq.errors import InputError

log = logging.getLogger(__name__)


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


def _claim(gpus: list[str]) -> tuple[str, FileLock]:
    """Wait until one of these GPUs can be locked, and return it with its lock."""
    # Each SLURM allocation may number its own GPUs from 0.
    folder = Path(tempfile.gettempdir(), f"denseuq-gpus-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 'local')}")
    folder.mkdir(exist_ok=True)
    while True:
        for gpu in gpus:
            with suppress(Timeout):
                lock = FileLock(folder / f"{gpu.replace('/', '-')}.lock")
                lock.acquire(blocking=False)
                return gpu, lock
        time.sleep(0.5)


@contextmanager
def free_gpu() -> Iterator[None]:
    """Wait for a GPU that no other job holds, and hide the rest. A lock ends with its process, even a killed one."""
    gpus = _usable_gpus()
    if not gpus:
        cuda.require_a_usable_gpu()
        yield
        return
    log.debug("asking for one of the GPUs %s", gpus)
    gpu, lock = _claim(gpus)
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    try:
        cuda.require_a_usable_gpu()
        yield
    finally:
        lock.release()


def require_gpu() -> None:
    """Raise if the GPU that SLURM gave this job cannot be used, so that it does not spend days on the CPU."""
    if cause := cuda.why_unusable():
        raise InputError(f"the job was given a GPU and cannot use it: {cause}. To use CPUs, set cluster.gpu to false")
