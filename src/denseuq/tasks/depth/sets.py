"""An interval of depth at each pixel."""

import numpy as np

from denseuq.data.images import Size, resize
from denseuq.tasks.depth.scoring import NEAREST
from denseuq.tasks.sets import Intervals, Level, written
from denseuq.uncertainty.maps import Planes


class DepthIntervals(Intervals):
    left_out, size_in_words = "an image's true depths", "a width of {:.3g} m"

    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return resize(planes["mean"], size), resize(planes["total"], size)


class UniformDepthIntervals(DepthIntervals):
    """For predictions without a variance. A depth is wrong by a ratio."""

    def suits(self, planes: Planes) -> bool:
        return True

    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        mean = resize(planes["mean"], size)
        return mean, np.square(mean.clip(NEAREST))

    def described(self, level: Level) -> str:
        return f"With no `total` variance, the set is each depth, plus or minus {written(level)} times itself."


RULES = {"deviation": DepthIntervals, "uniform": UniformDepthIntervals}
