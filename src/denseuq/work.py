"""Long loops: ordered read-ahead on threads, and progress that suits both terminals and logs."""

import logging
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial, wraps
from itertools import groupby
from pathlib import Path
from typing import ParamSpec, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")
Key = TypeVar("Key")
Arguments = ParamSpec("Arguments")

log = logging.getLogger("denseuq.progress")
SECONDS_BETWEEN_LOG_LINES, SECONDS_BEFORE_AN_ESTIMATE = 30, 5
VALUES_AT_ONCE = 2**24
CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return how many cores this process may keep busy, or as many as OMP_NUM_THREADS asks for, as with torch."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _quota() or cores)


def _quota() -> int | None:
    """Return the cores that a container's share of time amounts to, in version 2 or version 1 of its cgroup."""
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            quota, period = map(int, " ".join((CGROUP / file).read_text() for file in files).split())
            return math.ceil(quota / period) if quota > 0 else None
    return None


def safe_on_threads(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Return a function that loads NumPy arrays, and tries again if two threads collide.

    NumPy parses their headers with `ast`, which in Python 3.11 now and then raises a SystemError on two threads.
    """

    @wraps(read)
    def once_more(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return read(*arguments, **options)
        except SystemError:
            return read(*arguments, **options)

    return once_more


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield the results in order, computed on threads only a few items ahead, so that memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        yield from map_in(pool, function, items, threads)


def map_in(pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int) -> Iterator[Result]:
    """Yield the results in order, and give the pool only so many items ahead of them."""
    pending: deque[Future[Result]] = deque()
    for item in items:
        pending.append(pool.submit(function, item))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def is_large(values: int, threads: int) -> bool:
    """Return whether an image of so many values is taken alone, so that its parts may share the threads."""
    return values * threads > VALUES_AT_ONCE


def map_within(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, values_of: Callable[[Item], int]
) -> Iterator[Result]:
    """Do as `map_ahead` does, but take a large image alone, so that threads do not multiply its memory."""
    for is_alone, alike in groupby(items, lambda item: is_large(values_of(item), threads)):
        mapping = map if is_alone else partial(map_ahead, threads=threads)
        yield from mapping(function, alike)


def progress(items: Iterable[Item], label: str, total: int, done: int = 0, *, announce: bool = False) -> Iterator[Item]:
    """Yield the items, and show how far the loop is. With `announce`, say early on how long it will take."""
    started = logged = time.monotonic()
    bar = tqdm(items, desc=label, total=total, initial=done, disable=None, delay=1, leave=False)
    for count, item in enumerate(bar, start=done + 1):
        yield item
        now = time.monotonic()
        timed = count - done - 1
        if not timed:  # the first item pays for loading
            started = now
        elif announce and (now - started > SECONDS_BEFORE_AN_ESTIMATE or timed >= total / 10):
            announce = False
            bar.clear()
            log.info("%s will take about %s", label, _duration((now - started) / timed * (total - count)))
        if now - logged > SECONDS_BETWEEN_LOG_LINES:
            logged = now
            log.debug("%s: %d of %d", label, count, total)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def chunks(indices: Sequence[int], size: int) -> list[Sequence[int]]:
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
