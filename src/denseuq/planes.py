"""Working through the planes of a huge image without holding them all, or any in double precision."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from denseuq.work import is_large, map_ahead, usable_cores

PART = 2**19  # the values that are worked on at once, which then stay in the processor's cache
LARGEST_KEPT = 2**24  # the most values that a plane may have and still be kept

Make = Callable[[], np.ndarray]
Result = TypeVar("Result")


class OnDemand(Mapping[str, np.ndarray]):
    """Each plane is made when it is asked for. A large one is made again each time."""

    def __init__(self, makers: Mapping[str, Make]) -> None:
        self._makers = makers
        self._kept = dict[str, np.ndarray]()

    def __getitem__(self, name: str) -> np.ndarray:
        plane = self._kept[name] if name in self._kept else self._makers[name]()
        if plane.size <= LARGEST_KEPT:
            self._kept[name] = plane
        return plane

    def __contains__(self, name: object) -> bool:
        return name in self._makers

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


def makers_of(planes: Mapping[str, np.ndarray], names: Iterable[str] | None = None) -> dict[str, Make]:
    """Return a function that gives each plane, or each of those among `names`."""
    return {name: partial(planes.__getitem__, name) for name in (planes if names is None else names) if name in planes}


def changed(planes: Mapping[str, np.ndarray], change: Callable[[np.ndarray], np.ndarray]) -> OnDemand:
    def made(name: str) -> np.ndarray:
        return change(planes[name])

    return OnDemand({name: partial(made, name) for name in planes})


def where(chosen: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function that gives a plane's values at the chosen pixels, with no copy if all are chosen."""
    if chosen.all():
        return lambda plane: plane.reshape(-1, *plane.shape[len(chosen.shape) :])
    return lambda plane: plane[chosen]


def parts_of(rows: int, values_in_a_row: int = 1) -> list[slice]:
    """Return the slices that take so many rows a part at a time. There is always at least one."""
    step = max(PART // max(values_in_a_row, 1), 1)
    return [slice(start, start + step) for start in range(0, max(rows, 1), step)]


def in_parts(function: Callable[[slice], Result], plane: np.ndarray) -> Iterator[Result]:
    """Yield a function's result for each part of a plane's first axis. A huge plane's parts share the cores."""
    parts = parts_of(len(plane), plane[:1].size)
    cores = usable_cores() if len(parts) > 1 else 1
    return map_ahead(function, parts, cores) if cores > 1 and is_large(plane.size, cores) else map(function, parts)


def summed_rows(sums_of: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """Apply a function to arrays of one length, some of their rows at a time, and add up its results."""
    return reduce(operator.add, in_parts(lambda part: sums_of(*(rows[part] for rows in arrays)), arrays[0]))


def summed(sums_of: Callable[..., np.ndarray], *planes: np.ndarray) -> np.ndarray:
    """Apply a function to planes of one shape, a row of their pixels at a time, and add up its results."""
    return summed_rows(sums_of, *(plane.reshape(-1) for plane in planes))


def pixelwise(function: Callable[..., np.ndarray], *planes: np.ndarray) -> np.ndarray:
    """Apply a function to planes of one size, part by part, so that what it makes on its way stays small."""
    if planes[0].size <= PART or len(planes[0]) == 1:
        return function(*planes)
    first = function(*(plane[:1] for plane in planes))
    whole = np.empty((len(planes[0]), *first.shape[1:]), first.dtype)

    def fill(part: slice) -> None:
        whole[part] = function(*(plane[part] for plane in planes))

    list(in_parts(fill, planes[0]))
    return whole


def occurrences(numbers: np.ndarray, length: int) -> np.ndarray:
    """Return how often each number below `length` occurs, without widening them all to 64 bits at once."""
    return summed(lambda part: np.bincount(part, minlength=length)[:length], numbers)
