"""A stage can spread its work over processes, which end with it however it ends."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

from denseuq.allocator import keep_freed_memory


def process_pool(count: int, start: Callable[[], None]) -> ProcessPoolExecutor:
    """Return a pool of fresh processes with one thread each, every one of which first calls `start`."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"))
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start, (start,))


def _start(start: Callable[[], None]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the job gets it too, and closes the pool
    threading.Thread(target=_end_with_the_job, daemon=True).start()
    keep_freed_memory()
    start()


def _end_with_the_job() -> None:
    job = multiprocessing.parent_process()
    assert job
    job.join()
    os._exit(1)
