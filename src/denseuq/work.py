"""Long loops: ordered read-ahead on threads, and progress that suits both terminals and logs."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial, wraps
from itertools import groupby
from typing import ParamSpec, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")
Key = TypeVar("Key")
Arguments = ParamSpec("Arguments")

log = logging.getLogger("denseuq.progress")
SECONDS_BETWEEN_LOG_LINES, SECONDS_BEFORE_AN_ESTIMATE = 30, 5
VALUES_AT_ONCE = 2**24


def usable_cores() -> int:
    """Those that this process may run on, or as many as OMP_NUM_THREADS asks for, as with torch."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def safe_on_threads(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that loads NumPy arrays. NumPy parses their headers with `ast`, which in Python 3.11 now and then
    raises a SystemError if two threads are in it at once.
    """

    @wraps(read)
    def once_more(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        try:
            return read(*arguments, **options)
        except SystemError:
            return read(*arguments, **options)

    return once_more


def map_ahead(function: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """`map` on threads. Unlike `Executor.map` it runs only a few items ahead, so memory stays flat."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_within(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, values_of: Callable[[Item], int]
) -> Iterator[Result]:
    """`map_ahead` for images of any size. A large one is taken alone, so that threads do not multiply its memory."""
    for is_large, alike in groupby(items, lambda item: values_of(item) * threads > VALUES_AT_ONCE):
        mapping = map if is_large else partial(map_ahead, threads=threads)
        yield from mapping(function, alike)


def progress(items: Iterable[Item], label: str, total: int, done: int = 0, *, announce: bool = False) -> Iterator[Item]:
    """With `announce`, it says early on how long the loop will take."""
    started = logged = time.monotonic()
    bar = tqdm(items, desc=label, total=total, initial=done, disable=None, delay=1, leave=False)
    for count, item in enumerate(bar, start=done + 1):
        yield item
        now, timed = time.monotonic(), count - done - 1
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
