"""A set of classes at each pixel."""

import numpy as np

from denseuq.data.images import Size, resize, resize_channels
from denseuq.tasks.multiclass.probabilities import check_probabilities
from denseuq.tasks.sets import Thresholded, by_distance
from denseuq.uncertainty.maps import Planes, prediction_in

# For a set of no class, of one, of two, and of more.
COLOURS = np.array([(90, 130, 200), (0, 0, 0), (245, 150, 40), (255, 255, 255)], np.uint8)


class ClassSets(Thresholded):
    left_out, size_in_words = "the true classes of an image's pixels", "{:.2f} classes per pixel"
    caption = "The set holds one class where it is black, two where orange, more where white, and none where blue."

    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        mean, classes = planes["mean"], self.task.channels
        if mean.ndim == 2 and mean.dtype.kind != "f":  # class numbers, from a picture
            numbers = resize(mean.astype(np.int32), size, nearest=True)
            return (numbers[..., None] == np.arange(classes)).astype(np.float32)
        check_probabilities(mean, classes)
        return resize_channels(mean.astype(np.float32, copy=False), size).clip(0, 1)

    def of_the_truth(self, probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
        return probabilities[np.arange(len(values)), values]

    def described(self, level: float) -> str:
        return f"A pixel's set is all classes with a probability of at least {np.float32(level)!s}."

    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        return {"classes in the set": COLOURS[sets["covered"].sum(2).clip(0, len(COLOURS) - 1)]}


class ClassMargins(ClassSets):
    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        predicted = resize(self.task.scoring.to_image(prediction_in(planes)).astype(np.int32), size, nearest=True)
        return np.stack([by_distance(predicted == number) for number in range(self.task.channels)], 2)


RULES = {"threshold": ClassSets, "margin": ClassMargins}
