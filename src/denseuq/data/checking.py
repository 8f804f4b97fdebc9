"""Reading a pair, and saying all that is wrong with a folder of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from denseuq.data.images import Size, read_image
from denseuq.data.pairs import Pair
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.work import map_ahead, progress

Content = TypeVar("Content")

# Benchmark masks can be tens of pixels off. A change beyond this suggests another picture or a quarter turn.
LARGEST_ASPECT_RATIO_CHANGE = 1.3


class TargetFiles(Protocol):
    """What this package needs of a task's `Targets`."""

    pixel_for_pixel: bool

    def read(self, path: Path) -> Target: ...

    def is_empty(self, target: Target) -> bool: ...

    def resize(self, target: Target, size: Size) -> Target: ...

    def pack(self, target: Target) -> dict[str, np.ndarray]: ...


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def require_none(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))


def read_pairs(
    pairs: list[Pair], targets: TargetFiles, findings: Findings, threads: int
) -> Iterator[tuple[Pair, np.ndarray, Target]]:
    """Yield each usable pair with its image and target, and note the rest in `findings`."""

    def read(pair: Pair) -> tuple[np.ndarray | None, Target | None, Findings]:
        found = Findings()
        image, target = _or_noted(read_image, pair.image, found), _or_noted(targets.read, pair.target, found)
        return image, target, found if image is None or target is None else _compare(pair, image, target, targets)

    results = progress(map_ahead(read, pairs, threads), "reading", len(pairs))
    for pair, (image, target, found) in zip(pairs, results, strict=True):
        findings.problems += found.problems
        findings.warnings += found.warnings
        if image is not None and target is not None and not found.problems:
            yield pair, image, target


def _or_noted(reader: Callable[[Path], Content], path: Path, findings: Findings) -> Content | None:
    try:
        return reader(path)
    except InputError as error:
        findings.problems.append(str(error))
        return None


def of_like_shape(first: Size, second: Size) -> bool:
    change = (first[1] / first[0]) / (second[1] / second[0])
    return max(change, 1 / change) <= LARGEST_ASPECT_RATIO_CHANGE


def _compare(pair: Pair, image: np.ndarray, target: Target, targets: TargetFiles) -> Findings:
    found = Findings()
    (height, width), (target_height, target_width) = image.shape[:2], target.size
    sizes = f"{pair.target}: {target_width}x{target_height}, but its image is {width}x{height}"
    if targets.pixel_for_pixel and image.shape[:2] != target.size:
        found.problems.append(f"{sizes}; the two must match pixel for pixel")
    elif not of_like_shape(image.shape, target.size):
        found.problems.append(f"{sizes}; check that they belong together and that neither is rotated")
    elif (height, width) != (target_height, target_width):
        found.warnings.append(f"{sizes}; the pair is kept and scored at the target's size")
    if targets.is_empty(target):
        found.warnings.append(f"{pair.target}: is empty; the pair is kept")
    return found
