"""Nested prediction sets: what each holds at a level, how much of the truth it leaves out, and how large it is."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from denseuq.data.images import Size
from denseuq.data.target import Target
from denseuq.metrics.weighted_f import distance_from
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes

SMALLEST_DEVIATION = 1e-6
# The margin control moves by one logit at this share of the image's diagonal from the outline.
MARGIN_UNIT = 0.001


class Curves(NamedTuple):
    """Of one image, at each level."""

    loss: np.ndarray
    size: np.ndarray


class Sets(ABC):
    """One rule that makes sets. Its levels run from the largest set, which leaves out nothing, to the smallest."""

    levels: ClassVar[np.ndarray]
    coarse_levels: ClassVar[np.ndarray]  # few enough for a study to store
    level_name: ClassVar[str]
    # For the promise: "the set leaves out at most 10% of ...", and the size of a set.
    left_out: ClassVar[str]
    size_in_words: ClassVar[str]
    caption: ClassVar[str] = ""  # of its pictures

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def size_of_everything(self) -> float:
        return math.inf

    def suits(self, planes: Planes) -> bool:
        return True

    def curves(self, planes: Planes, target: Target, levels: np.ndarray) -> Curves | None:
        """The mean over the annotators, on the pixels that each labelled. None if there are no such pixels."""
        if not target.labelled.any():
            return None
        each = [self.curves_of_one(planes, *annotator.only(), levels) for annotator in target.each()]
        return Curves(*np.mean(each, 0))

    @abstractmethod
    def curves_of_one(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Curves: ...

    @abstractmethod
    def at(self, planes: Planes, level: float) -> dict[str, np.ndarray]:
        """`covered`, or `lower` and `upper`."""

    @abstractmethod
    def described(self, level: float) -> str: ...

    @abstractmethod
    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        """As uint8, by their titles."""


def _thresholds(lowest: float, highest: float, step: float) -> np.ndarray:
    """Evenly spaced logits, since a confident network's probabilities crowd towards 0 and 1."""
    between = 1 / (1 + np.exp(-np.arange(lowest, highest + step / 2, step)))
    return np.unique(np.array([0, *between, 1, 2], np.float32))


class Thresholded(Sets):
    """All that has a probability at or above a threshold."""

    levels, coarse_levels, level_name = _thresholds(-40, 17, 0.005), _thresholds(-18, 12, 0.5), "threshold"

    @abstractmethod
    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        """In float32, with any classes last."""

    @abstractmethod
    def of_the_truth(self, probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Those that the set should hold. Both have a row for each labelled pixel."""

    @property
    def size_of_everything(self) -> float:
        return self.task.channels

    def curves_of_one(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Curves:
        known = self.probabilities(planes, labelled.shape)[labelled]
        true = self.of_the_truth(known, values[labelled])
        left_out, all_left_out = (np.searchsorted(np.sort(p, None), levels) for p in (true, known))
        return Curves(left_out / max(true.size, 1), (known.size - all_left_out) / len(known))

    def at(self, planes: Planes, level: float) -> dict[str, np.ndarray]:
        return {"covered": self.probabilities(planes, planes["mean"].shape[:2]) >= np.float32(level)}


def by_distance(mask: np.ndarray) -> np.ndarray:
    """A probability that knows only the mask. Its sets are the mask, grown or shrunk by an even margin."""
    if mask.all() or not mask.any():
        return mask.astype(np.float32)
    inwards = np.where(mask, distance_from(~mask), -distance_from(mask)) / (MARGIN_UNIT * math.hypot(*mask.shape))
    return scipy.special.expit(np.sign(inwards) * np.sqrt(np.abs(inwards))).astype(np.float32)


class Intervals(Sets):
    """The mean, plus or minus a multiple of the deviation."""

    levels, coarse_levels, level_name = np.geomspace(1e12, 1e-6, 16_000), np.geomspace(1e3, 1e-3, 73), "multiple"

    @abstractmethod
    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Of one shape."""

    def in_its_unit(self, values: np.ndarray) -> np.ndarray:
        return values

    def suits(self, planes: Planes) -> bool:
        return "total" in planes and bool(planes["total"].any())

    def _mean_and_deviation(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.mean_and_variance(planes, size)
        return mean, np.sqrt(variance.clip(SMALLEST_DEVIATION**2))

    def curves_of_one(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Curves:
        mean, deviation = (plane[labelled] for plane in self._mean_and_deviation(planes, labelled.shape))
        needed = np.sort(np.abs(self.in_its_unit(values[labelled]) - mean) / deviation, None)
        outside = needed.size - np.searchsorted(needed, levels.astype(needed.dtype), "right")
        return Curves(outside / needed.size, 2 * levels * deviation.mean(dtype=float))

    def at(self, planes: Planes, level: float) -> dict[str, np.ndarray]:
        mean, deviation = self._mean_and_deviation(planes, planes["mean"].shape[:2])
        return {"lower": mean - np.float32(level) * deviation, "upper": mean + np.float32(level) * deviation}

    def described(self, level: float) -> str:
        return f"The set is the prediction, plus or minus {np.float32(level)!s} times its deviation."

    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{end} bound": self.task.scoring.to_display(sets[end], prediction) for end in ("lower", "upper")}
