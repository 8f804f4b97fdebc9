"""Long loops: ordered read-ahead on threads, and progress that suits both terminals and logs."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

log = logging.getLogger("denseuq.progress")
SECONDS_BETWEEN_LOG_LINES = 30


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


def progress(items: Iterable[Item], label: str, total: int, done: int = 0) -> Iterator[Item]:
    logged = time.monotonic()
    bar = tqdm(items, desc=label, total=total, initial=done, disable=None, delay=1, leave=False)
    for count, item in enumerate(bar, start=done + 1):
        yield item
        if time.monotonic() - logged > SECONDS_BETWEEN_LOG_LINES:
            logged = time.monotonic()
            log.debug("%s: %d of %d", label, count, total)
