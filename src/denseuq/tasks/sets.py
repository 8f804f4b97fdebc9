"""Nested prediction sets: what each holds at a level, how much of the truth it leaves out, and how large it is."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import scipy

from denseuq.data.images import Size
from denseuq.data.target import Target
from denseuq.metrics.distances import distance_from
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes
from denseuq.uncertainty.rounding import safe_thresholds

SMALLEST_DEVIATION = 1e-6
# The margin control moves by one logit at this share of the image's diagonal from the outline.
MARGIN_UNIT = 0.001

Level = float | tuple[float, ...]  # one for all parts, or one for each


class Curves(NamedTuple):
    """One image's loss and set size, each shaped (parts, levels).

    A part is what has a promise and a level of its own: each class, or else the whole truth.
    """

    loss: np.ndarray  # NaN for a part that the image does not hold, and so cannot lose
    size: np.ndarray  # the parts' sizes add up to the set's

    @property
    def holds(self) -> np.ndarray:
        """Return whether the image holds each part."""
        return ~np.isnan(self.loss[:, 0])


class Counts(NamedTuple):
    """What one annotator's truth loses at each level."""

    true: np.ndarray  # (parts,) values
    left_out: np.ndarray  # (parts, levels) of those
    size: np.ndarray  # (parts, levels)


class Sets(ABC):
    """One rule that makes sets. Its levels run from the largest set, which leaves out nothing, to the smallest."""

    levels: ClassVar[np.ndarray]
    coarse_levels: ClassVar[np.ndarray]  # few enough for a study to store
    level_name: ClassVar[str]
    # For the promise: "the set leaves out at most 10% of ...", and the size of a set.
    left_out: ClassVar[str]
    size_in_words: ClassVar[str]
    which_images: ClassVar[str] = ""  # for the promise, if it is not about all of them
    caption: ClassVar[str] = ""  # of its pictures

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def size_of_everything(self) -> float:
        return math.inf

    @property
    def parts(self) -> int:
        return 1

    def promised_parts(self) -> dict[int, str]:
        """Return the name of each part that the truth can hold, by its number."""
        return {0: ""}

    def suits(self, planes: Planes) -> bool:
        return True

    def curves(self, planes: Planes, target: Target, levels: np.ndarray, *, pooled: bool = False) -> Curves | None:
        """Return the mean over the annotators, on the pixels that each labelled, or None if there are no such pixels.

        `levels` may have a row for each part. With `pooled`, all parts share one loss, which is 0 if there is no truth.
        """
        if not target.labelled.any():
            return None
        levels = np.broadcast_to(levels, (self.parts, levels.shape[-1]))
        each = [self.counts(planes, *annotator.only(), levels) for annotator in target.each()]
        true, left_out, size = map(np.array, zip(*each, strict=True))
        if pooled:
            true = true.sum(1, keepdims=True).clip(1)
            left_out = left_out.sum(1, keepdims=True)
        shares = left_out / true.clip(1)[..., None]
        with np.errstate(invalid="ignore"):
            return Curves(shares.sum(0) / np.count_nonzero(true, 0)[:, None], size.mean(0))

    @abstractmethod
    def counts(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Counts:
        """Count against one annotator, with a row of levels for each part."""

    @abstractmethod
    def at(self, planes: Planes, level: Level) -> dict[str, np.ndarray]:
        """Return the set as `covered`, or as `lower` and `upper`."""

    @abstractmethod
    def described(self, level: Level) -> str: ...

    @abstractmethod
    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        """Return uint8 pictures of a set, by their titles."""


def written(level: Level) -> str:
    """Return a level with all the digits that it has in float32."""
    return str(np.array(level, np.float32))


def _thresholds(lowest: float, highest: float, step: float) -> np.ndarray:
    """Return thresholds at even steps of the logit, since confident probabilities crowd towards 0 and 1."""
    between = 1 / (1 + np.exp(-np.arange(lowest, highest + step / 2, step)))
    return np.unique(np.array([0, *between, 1, 2], np.float32))


class Thresholded(Sets):
    """Its sets hold all that has a probability at or above a threshold."""

    levels = np.unique(safe_thresholds(_thresholds(-40, 17, 0.005)))  # so a stored prediction has the same sets
    coarse_levels = _thresholds(-18, 12, 0.5)
    level_name = "threshold"

    @abstractmethod
    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        """Return the probabilities at this size, in float32 and with any classes last."""

    @abstractmethod
    def truth_of(self, values: np.ndarray, part: int) -> np.ndarray:
        """Return where a target's values belong to this part."""

    @property
    def size_of_everything(self) -> float:
        return self.task.channels

    def counts(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Counts:
        probabilities = self.probabilities(planes, labelled.shape).reshape(*labelled.shape, -1)
        values = values[labelled]
        true = np.zeros(self.parts)
        left_out = np.zeros(levels.shape)
        size = np.zeros(levels.shape)
        for part, own_levels in enumerate(levels):
            known = probabilities[..., part][labelled]
            of_the_truth = known[self.truth_of(values, part)]
            true[part] = len(of_the_truth)
            left_out[part] = np.searchsorted(np.sort(of_the_truth), own_levels)
            size[part] = 1 - np.searchsorted(np.sort(known), own_levels) / len(known)
        return Counts(true, left_out, size)

    def at(self, planes: Planes, level: Level) -> dict[str, np.ndarray]:
        size = self.task.scoring.size_of(planes["mean"])
        return {"covered": self.probabilities(planes, size) >= np.array(level, np.float32)}


def by_distance(mask: np.ndarray) -> np.ndarray:
    """Return a probability that knows only the mask, so that its sets are the mask grown or shrunk evenly."""
    if mask.all() or not mask.any():
        return mask.astype(np.float32)
    inwards = np.where(mask, distance_from(~mask), -distance_from(mask)) / (MARGIN_UNIT * math.hypot(*mask.shape))
    return scipy.special.expit(np.sign(inwards) * np.sqrt(np.abs(inwards))).astype(np.float32)


class Intervals(Sets):
    """Its sets are the mean, plus or minus a multiple of the deviation."""

    levels = np.geomspace(1e12, 1e-6, 16_000)
    coarse_levels = np.geomspace(1e3, 1e-3, 73)
    level_name = "multiple"

    @abstractmethod
    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance at this size, both in one shape."""

    def in_its_unit(self, values: np.ndarray) -> np.ndarray:
        return values

    def suits(self, planes: Planes) -> bool:
        return "total" in planes and bool(planes["total"].any())

    def _mean_and_deviation(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = self.mean_and_variance(planes, size)
        return mean, np.sqrt(variance.clip(SMALLEST_DEVIATION**2))

    def counts(self, planes: Planes, values: np.ndarray, labelled: np.ndarray, levels: np.ndarray) -> Counts:
        mean, deviation = (plane[labelled] for plane in self._mean_and_deviation(planes, labelled.shape))
        needed = np.sort(np.abs(self.in_its_unit(values[labelled]) - mean) / deviation, None)
        outside = needed.size - np.searchsorted(needed, levels.astype(needed.dtype), "right")
        return Counts(np.array([needed.size]), outside, 2 * levels * deviation.mean(dtype=float))

    def at(self, planes: Planes, level: Level) -> dict[str, np.ndarray]:
        mean, deviation = self._mean_and_deviation(planes, planes["mean"].shape[:2])
        reach = np.array(level, np.float32) * deviation
        return {"lower": mean - reach, "upper": mean + reach}

    def described(self, level: Level) -> str:
        return f"The set is the prediction, plus or minus {written(level)} times its deviation."

    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        return {f"{end} bound": self.task.scoring.to_display(sets[end], prediction) for end in ("lower", "upper")}
