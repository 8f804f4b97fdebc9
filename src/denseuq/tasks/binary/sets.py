"""Sets of pixels that hold most of the object."""

import numpy as np

from denseuq.data.images import Size, resize
from denseuq.errors import InputError
from denseuq.tasks.sets import Level, Thresholded, by_distance, written
from denseuq.uncertainty.maps import Planes, prediction_in

# As shares of the image: an object for which the adaptive threshold is the plain one, and the least that counts.
USUAL_AREA, SMALLEST_AREA = 0.1, 0.01
# For a pixel that is in neither, only in the mask, only in the set, and in both.
COLOURS = np.array([(0, 0, 0), (90, 130, 200), (245, 150, 40), (255, 255, 255)], np.uint8)


class MaskSets(Thresholded):
    left_out, size_in_words = "an image's object", "{:.1%} of the image"
    which_images = " with an object"
    caption = "The set is the white mask and its orange margin. Blue marks any part of the mask outside it."

    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        mean = planes["mean"]
        if mean.ndim != len(size) or not 0 <= mean.min() <= mean.max() <= 1:
            raise InputError("`mean` must be (height, width) probabilities between 0 and 1")
        return resize(mean.astype(np.float32, copy=False), size).clip(0, 1)

    def truth_of(self, values: np.ndarray, part: int) -> np.ndarray:
        return values > 128

    def described(self, level: Level) -> str:
        return f"The set is all pixels with a probability of at least {written(level)}."

    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        return {"mask and margin": COLOURS[2 * sets["covered"].view(np.uint8) + (prediction > 0.5)]}


class AdaptiveMaskSets(MaskSets):
    """A pixel is a larger share of a small object, so including it saves more loss for the same cost in size."""

    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        p = super().probabilities(planes, size)
        area = np.float32((planes["mean"].mean(dtype=float) + SMALLEST_AREA) / USUAL_AREA)
        return p / (p + (1 - p) * area)

    def described(self, level: Level) -> str:
        return (
            f"The set is all pixels at or above a threshold, which is {written(level)} where the predicted "
            f"object covers {USUAL_AREA - SMALLEST_AREA:.0%} of the image, and lower for a smaller one."
        )


class MaskMargins(MaskSets):
    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        return by_distance(resize(prediction_in(planes), size) > 0.5)


RULES = {"threshold": MaskSets, "adaptive": AdaptiveMaskSets, "margin": MaskMargins}
