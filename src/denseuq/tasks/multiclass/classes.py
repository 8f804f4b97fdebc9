"""This module gives the names and colours of a task's classes, and checks their probabilities."""

from colorsys import hsv_to_rgb

import numpy as np

from denseuq.errors import InputError
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SIDES, sums_to_one

# Tableau's ten, and two more. Further hues follow at the golden angle. Black is kept for pixels without a label.
FIRST_COLOURS = "4e79a7 f28e2b e15759 76b7b2 59a14f edc948 b07aa1 ff9da7 9c755f bab0ac 5e3c99 f7f7f7"
GOLDEN_TURN = 0.381966


def class_names(task: Task) -> dict[int, str]:
    """Return each class's name by its number. An ignored number, such as ADE20K's 0, is no class."""
    names = task.labels.class_names or [f"class {number}" for number in range(task.channels)]
    ignored = () if task.labels.class_mapping else task.labels.ignored
    return {number: name for number, name in enumerate(names) if number not in ignored}


def palette(task: Task) -> np.ndarray:
    """Return the colour of each class, as (classes, 3) uint8."""
    if task.labels.class_colours:
        return np.array(task.labels.class_colours, np.uint8)
    count = task.channels
    first = [tuple(bytes.fromhex(colour)) for colour in FIRST_COLOURS.split()]
    more = [255 * np.array(hsv_to_rgb(n * GOLDEN_TURN % 1, 0.9 - n % 3 / 4, 0.95 - n % 2 / 3)) for n in range(count)]
    return np.array([*first, *more][:count]).astype(np.uint8)


def check_probabilities(mean: np.ndarray, classes: int, axes: int) -> None:
    """Raise unless `mean` has that many spatial axes, and then a probability for each class."""
    if mean.shape[axes:] != (classes,):
        raise InputError(f"`mean` must be probabilities shaped ({SIDES[axes]}, {classes}), not {mean.shape}")
    if not (mean.min() >= 0 and sums_to_one(mean, -1)):
        raise InputError("`mean` must be probabilities that sum to 1 over the classes; apply a softmax to logits")
