"""A set of classes at each pixel."""

import numpy as np

from denseuq.data.images import Size, resize, resize_channels
from denseuq.tasks.multiclass.classes import check_probabilities, class_names
from denseuq.tasks.sets import Level, Thresholded, by_distance, written
from denseuq.uncertainty.maps import Planes, prediction_in

MOST_LISTED = 20
# For a set of no class, of one, of two, and of more.
COLOURS = np.array([(90, 130, 200), (0, 0, 0), (245, 150, 40), (255, 255, 255)], np.uint8)


class ClassSets(Thresholded):
    left_out, size_in_words = "each class in an image that holds it", "{:.2f} classes per pixel"
    caption = "The set holds one class where it is black, two where orange, more where white, and none where blue."

    @property
    def parts(self) -> int:
        return self.task.channels

    def promised_parts(self) -> dict[int, str]:
        return class_names(self.task)

    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        mean = planes["mean"]
        classes = self.task.channels
        if mean.ndim == len(size) and mean.dtype.kind != "f":  # class numbers, from a picture
            numbers = resize(mean.astype(np.int32), size, nearest=True)
            return (numbers[..., None] == np.arange(classes)).astype(np.float32)
        check_probabilities(mean, classes, len(size))
        return resize_channels(mean.astype(np.float32, copy=False), size)

    def truth_of(self, values: np.ndarray, part: int) -> np.ndarray:
        return values == part

    def described(self, level: Level) -> str:
        if not isinstance(level, tuple):
            return f"A pixel's set is all classes with a probability of at least {written(level)}."
        each = [f"{written(level[number])} for {name}" for number, name in self.promised_parts().items()]
        more = ", and as `thresholds` says for the others" if len(each) > MOST_LISTED else ""
        return f"A pixel's set is the classes with a probability of at least {', '.join(each[:MOST_LISTED])}{more}."

    def pictures(self, sets: Planes, prediction: np.ndarray) -> dict[str, np.ndarray]:
        return {"classes in the set": COLOURS[sets["covered"].sum(-1).clip(0, len(COLOURS) - 1)]}


class ClassMargins(ClassSets):
    def probabilities(self, planes: Planes, size: Size) -> np.ndarray:
        predicted = resize(self.task.scoring.to_image(prediction_in(planes)).astype(np.int32), size, nearest=True)
        return np.stack([by_distance(predicted == number) for number in range(self.task.channels)], -1)


RULES = {"threshold": ClassSets, "margin": ClassMargins}
