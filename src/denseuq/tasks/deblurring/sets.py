"""An interval for each colour of each pixel. As in scoring, a pixel's colours share one variance."""

import numpy as np

from denseuq.data.images import Size
from denseuq.tasks.deblurring.scoring import check_colours
from denseuq.tasks.sets import Intervals, Level, written
from denseuq.uncertainty.maps import Planes


class ColourIntervals(Intervals):
    left_out, size_in_words = "an image's true colour values", "a width of {:.3g}, where colours run from 0 to 1"

    @property
    def size_of_everything(self) -> float:
        return 2  # an interval around black must reach white

    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        check_colours(mean := planes["mean"], (*size, 3))
        return mean, np.broadcast_to(np.atleast_3d(planes["total"]).mean(2, keepdims=True), mean.shape)

    def in_its_unit(self, values: np.ndarray) -> np.ndarray:
        return values / np.float32(255)


class UniformColourIntervals(ColourIntervals):
    """For predictions without a variance."""

    def suits(self, planes: Planes) -> bool:
        return True

    def mean_and_variance(self, planes: Planes, size: Size) -> tuple[np.ndarray, np.ndarray]:
        return super().mean_and_variance({"mean": planes["mean"], "total": np.ones((1, 1), np.float32)}, size)

    def described(self, level: Level) -> str:
        return f"With no `total` variance, the set is each colour, plus or minus {written(level)}."


RULES = {"deviation": ColourIntervals, "uniform": UniformColourIntervals}
