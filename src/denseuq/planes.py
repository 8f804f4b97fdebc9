"""Working through the planes of a huge image without holding them all, or any in double precision."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

# The values that are summed at once, and the most that a plane may have and still be kept.
PART, LARGEST_KEPT = 2**21, 2**24

Make = Callable[[], np.ndarray]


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
        return lambda plane: plane.reshape(-1, *plane.shape[2:])
    return lambda plane: plane[chosen]


def summed(sums_of: Callable[..., np.ndarray], *planes: np.ndarray) -> np.ndarray:
    """Apply a function to planes of one shape, a part of their pixels at a time, and add up its results."""
    rows = [plane.reshape(-1) for plane in planes]
    first, *rest = (slice(start, start + PART) for start in range(0, max(rows[0].size, 1), PART))
    total = sums_of(*(row[first] for row in rows))
    for part in rest:
        total = total + sums_of(*(row[part] for row in rows))
    return total


def pixelwise(function: Callable[..., np.ndarray], *planes: np.ndarray) -> np.ndarray:
    """Apply a function to planes of one shape, part by part, so that what it makes on its way stays small."""
    if planes[0].size <= PART:
        return function(*planes)
    rows = [plane.reshape(-1) for plane in planes]
    whole = np.empty(rows[0].size, function(*(row[:1] for row in rows)).dtype)
    for start in range(0, whole.size, PART):
        whole[start : start + PART] = function(*(row[start : start + PART] for row in rows))
    return whole.reshape(planes[0].shape)


def occurrences(numbers: np.ndarray, length: int) -> np.ndarray:
    """Return how often each number below `length` occurs, without widening them all to 64 bits at once."""
    return summed(lambda part: np.bincount(part, minlength=length)[:length], numbers)
