"""Reading a pair, and saying all that is wrong with a folder of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from denseuq.data.images import Size, read_image
from denseuq.data.pairs import Pair
from denseuq.errors import InputError
from denseuq.work import map_ahead, progress

TargetReader = Callable[[Path], np.ndarray]

# Benchmark masks can be tens of pixels off. A change beyond this suggests another picture or a quarter turn.
LARGEST_ASPECT_RATIO_CHANGE = 1.3


@dataclass
class Findings:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def require_none(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))


def read_pairs(
    pairs: list[Pair], read_target: TargetReader, findings: Findings, threads: int
) -> Iterator[tuple[Pair, np.ndarray, np.ndarray]]:
    """Yield each usable pair with its image and target, and note the rest in `findings`."""

    def read(pair: Pair) -> tuple[list[np.ndarray], Findings]:
        arrays, found = [], Findings()
        for reader, path in (read_image, pair.image), (read_target, pair.target):
            try:
                arrays.append(reader(path))
            except InputError as error:
                found.problems.append(str(error))
        return arrays, found if found.problems else _compare(pair, *arrays)

    results = progress(map_ahead(read, pairs, threads), "reading", len(pairs))
    for pair, (arrays, found) in zip(pairs, results, strict=True):
        findings.problems += found.problems
        findings.warnings += found.warnings
        if not found.problems:
            yield pair, arrays[0], arrays[1]


def of_like_shape(first: Size, second: Size) -> bool:
    change = (first[1] / first[0]) / (second[1] / second[0])
    return max(change, 1 / change) <= LARGEST_ASPECT_RATIO_CHANGE


def _compare(pair: Pair, image: np.ndarray, target: np.ndarray) -> Findings:
    found = Findings()
    (height, width), (target_height, target_width) = image.shape[:2], target.shape[:2]
    sizes = f"{pair.target}: {target_width}x{target_height}, but its image is {width}x{height}"
    if target.ndim == 3 and image.shape != target.shape:
        found.problems.append(f"{sizes}; a sharp image must match its blurred one pixel for pixel")
    elif not of_like_shape(image.shape, target.shape):
        found.problems.append(f"{sizes}; check that they belong together and that neither is rotated")
    elif (height, width) != (target_height, target_width):
        found.warnings.append(f"{sizes}; the pair is kept and scored at the target's size")
    if not target.any():
        found.warnings.append(f"{pair.target}: is empty; the pair is kept")
    return found
