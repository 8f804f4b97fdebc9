"""A segmentation says how large each class is, how far off that may be, and which Dice to expect. It needs no truth."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from denseuq.data.units import PixelSize
from denseuq.planes import summed_rows
from denseuq.uncertainty.components import Box
from denseuq.uncertainty.rounding import rounded, rounded_probabilities

STEPS = 1000  # of the threshold
SPECK = 1e-3  # of an image. In a volume, a speck is as small along each axis
NO_CLASS = -1


class Measurement(NamedTuple):
    """This is what the probabilities say of one class in one case. Its first three fields are in the case's unit."""

    size: float
    surplus: float  # how much of the predicted class is expected to be false
    shortfall: float  # how much of the true class is expected to lie outside it
    expected_dice: float


@dataclass(frozen=True)
class Segmentation:
    """A segmentation is one case's predicted classes with their probabilities. A mask's object is class 1."""

    predicted: np.ndarray  # class numbers
    probabilities: np.ndarray | None  # with any classes last, or None if only the classes are known
    classes: tuple[int, ...]  # those that are measured, which leaves out the background
    doubt: np.ndarray | None = None  # a mask's epistemic map
    counted: np.ndarray | None = None  # the pixels that have data and a label, unless all do
    pixel: PixelSize = PixelSize()  # noqa: RUF009

    def within(self, counted: np.ndarray | None) -> Self:
        """Return the segmentation in which only these pixels count."""
        return self if counted is None or counted.all() else replace(self, counted=counted)

    @cached_property
    def labels(self) -> np.ndarray:
        """Return the predicted classes, with no class at the pixels that do not count."""
        return self.masked(self.predicted)

    def masked(self, classes: np.ndarray) -> np.ndarray:
        """Return any map of classes, with no class at the pixels that do not count."""
        return classes if self.counted is None else np.where(self.counted, classes, np.int16(NO_CLASS))

    @property
    def extent(self) -> float:
        """Return the size of the whole case."""
        return self.pixel.total(self.counted) if self.counted is not None else self.predicted.size * self.pixel.mean

    def probability_of(self, number: int, box: Box = ()) -> np.ndarray:
        """Return one class's probability in a box, with 0 at the pixels that do not count."""
        if self.probabilities is None:
            return (self.labels[box] == number).astype(np.float32)
        p = self.probabilities[box]
        p = p if self._is_a_mask else p[..., number]
        return p if self.counted is None else p * self.counted[box]

    @property
    def _is_a_mask(self) -> bool:
        return self.probabilities is not None and self.probabilities.shape == self.predicted.shape

    @cached_property
    def measurements(self) -> dict[int, Measurement]:
        """Return the measurement of each class, by its number."""
        pixels = self.predicted.size if self.counted is None else np.count_nonzero(self.counted)
        speck = pixels * SPECK ** (len(self.predicted.shape) / 2)
        levels = np.arange(STEPS + 1) / STEPS
        found = {}
        for number, (outside, inside) in zip(self.classes, self._level_counts(), strict=True):
            is_uniform = not isinstance(self.pixel.size, np.ndarray)
            size = int(inside.sum()) * self.pixel.mean if is_uniform else self.pixel.total(self.labels == number)
            surplus = float(inside @ (1 - levels)) * self.pixel.mean
            shortfall = float(outside @ levels) * self.pixel.mean
            found[number] = Measurement(size, surplus, shortfall, _expected_dice(outside, inside, speck))
        return found

    @property
    def is_hard(self) -> bool:
        """Return whether all probabilities are 0 or 1, as in a saved mask, so that they say nothing of the errors."""
        return not any(one.surplus or one.shortfall for one in self.measurements.values())

    @property
    def expected_dice(self) -> float:
        """Return the mean expected Dice of the predicted classes or, if there is none, the lowest of all classes."""
        each = self.measurements.values()
        predicted = [one.expected_dice for one in each if one.size]
        return float(np.mean(predicted)) if predicted else min((one.expected_dice for one in each), default=1.0)

    def _level_counts(self) -> np.ndarray:
        """Count each class's pixels by their rounded probability, as (classes, outside or inside, levels)."""
        planes = {"p": self.probabilities, "doubt": self.doubt, "counted": self.counted, "labels": self.labels}
        rows = {name: plane.reshape(self.predicted.size, -1) for name, plane in planes.items() if plane is not None}

        def counts_of(*parts: np.ndarray) -> np.ndarray:
            part = dict(zip(rows, parts, strict=True))
            counts = np.zeros((len(self.classes), 2 * (STEPS + 1)), np.int64)
            for of_class, number in zip(counts, self.classes, strict=True):
                inside = part["labels"][:, 0] == number
                p = part["p"][:, 0 if self._is_a_mask else number] if "p" in part else inside
                doubt = part["doubt"][:, 0] if "doubt" in part else None
                # Most pixels stay at level 0 however they are rounded, and those need no counting.
                possible = (p if doubt is None else p + doubt) > 0.4 / STEPS
                chosen = inside | (possible & part["counted"][:, 0] if "counted" in part else possible)
                levels = _levels(p[chosen], None if doubt is None else doubt[chosen], inside[chosen])
                levels += inside[chosen] * np.int16(STEPS + 1)
                of_class += np.bincount(levels, minlength=len(of_class))
            return counts.reshape(-1, 2, STEPS + 1)

        return summed_rows(counts_of, *rows.values())


def _levels(p: np.ndarray, doubt: np.ndarray | None, inside: np.ndarray) -> np.ndarray:
    """Return each pixel's probability in steps. It takes only the digits that are stored, so a file gives the same."""
    p = rounded_probabilities(p.astype(np.float32, copy=False))
    if doubt is not None:  # a network is surer than it should be where its weight draws differ
        doubt = rounded(doubt.astype(np.float32, copy=False))
        p = np.where(inside, p - doubt, p + doubt)
    return np.rint(p.clip(0, 1) * np.float32(STEPS)).astype(np.int16)


def _expected_dice(outside: np.ndarray, inside: np.ndarray, speck: float) -> float:
    """Return the mean Dice of a mask with the pixels whose probability exceeds a threshold drawn evenly from 0 to 1.

    Each pixel is then foreground as often as its probability says, and a doubtful object is there or not as a whole.
    An empty mask is right unless more than a speck exceeds the threshold.
    """
    hits, others = (counts.sum() - counts.cumsum()[:-1] for counts in (inside, outside))
    if not inside.any():
        return float(np.mean(others <= speck))
    return float(np.mean(2 * hits / (hits + others + inside.sum())))


class Outcome(NamedTuple):
    """This is what one annotator's truth says of one class in one case."""

    size: float
    dice: float


def outcomes(segmentation: Segmentation, true: np.ndarray) -> dict[int, Outcome]:
    """Return the true size and the Dice of each class that is true or predicted somewhere."""
    true = segmentation.masked(true)
    found = {}
    for number in segmentation.classes:
        is_true = true == number
        is_predicted = segmentation.labels == number
        if both := np.count_nonzero(is_true) + np.count_nonzero(is_predicted):
            dice = 2 * np.count_nonzero(is_true & is_predicted) / both
            found[number] = Outcome(segmentation.pixel.total(is_true), dice)
    return found
