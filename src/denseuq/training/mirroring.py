"""Some labels tell one side from the other, as two kidneys do. A training must not mirror those.

A mirror image swaps labels such as a left and a right kidney. If a class keeps to one side of the image, or of a class
of like size, a training mirrors no image and says so, and `tta` leaves out the mirror image too. Labels that tell up
from down likewise switch off `training.augment.turn`. Either takes about ten images to show. A wrapped module has no
targets to look at, so give it `mirror=False`.
"""

import logging
import math
from collections.abc import Iterable

import numpy as np
import scipy

from denseuq.config.run import RunSettings
from denseuq.data.prepared import subset
from denseuq.engine.batches import Dataset
from denseuq.tasks.registry import task_of

ACROSS, DOWN, DEEP = -1, -2, -3  # the axes of an image or a volume
LEAST_OFFSET = 0.05  # as a share of the image's side; a class that lies nearer to another is on neither side of it
LEAST_SHARE = 0.9  # of the images in which a class keeps to its side
BY_CHANCE = 0.01  # the most often that labels without sides are taken for some
LARGEST_RATIO = 3  # between the areas of two classes that may be each other's mirror image
MOST_VOXELS = 2**21
log = logging.getLogger(__name__)
IMAGES, VOLUMES = 200, 30


def has_sides(labellings: Iterable[tuple[np.ndarray, np.ndarray]], classes: int, axis: int) -> bool:
    """Return whether a class keeps to one side of the image, or of a class of like size, along this axis.

    Each labelling is an image's class numbers and its labelled pixels.
    """
    measured = [_centres_and_areas(numbers, labelled, classes, axis) for numbers, labelled in labellings]
    centres, areas = np.moveaxis(np.array(measured), 1, 0)
    present = np.flatnonzero(areas.any(0))
    centres = centres[:, present]
    usual_areas = areas[:, present].sum(0) / np.count_nonzero(areas[:, present], 0)
    offsets = [centres - 0.5]
    for first, area in enumerate(usual_areas):
        is_alike = (usual_areas < LARGEST_RATIO * area) & (area < LARGEST_RATIO * usual_areas)
        offsets.append(centres[:, [first]] - centres[:, :first][:, is_alike[:first]])
    return _any_keeps_its_sign(np.concatenate(offsets, 1))


def _centres_and_areas(numbers: np.ndarray, labelled: np.ndarray, classes: int, axis: int) -> np.ndarray:
    """Return each class's centre along the axis, which is NaN if it is absent, and its share of the image."""
    if labelled.ndim == 3:  # the places of all of a volume's voxels would not fit in memory
        step = math.ceil((labelled.size / MOST_VOXELS) ** (1 / 3))
        numbers, labelled = (array[::step, ::step, ::step] for array in (numbers, labelled))
    places = (np.nonzero(labelled)[axis] + 0.5) / labelled.shape[axis]
    counts = np.bincount(numbers[labelled], minlength=classes)
    with np.errstate(invalid="ignore"):
        return np.array([np.bincount(numbers[labelled], places, classes) / counts, counts / labelled.size])


def _any_keeps_its_sign(offsets: np.ndarray) -> bool:
    """Return whether a column of (images, comparisons) has one sign too often for chance. NaN does not count."""
    counts = np.isfinite(offsets).sum(0)
    most = np.maximum((offsets > LEAST_OFFSET).sum(0), (offsets < -LEAST_OFFSET).sum(0))
    chances = 2 * scipy.special.bdtrc(most - 1, counts, 0.5) * np.count_nonzero(counts)
    return bool(((most >= LEAST_SHARE * counts) & (chances < BY_CHANCE)).any())


def without_swapped_sides(settings: RunSettings, data: Dataset, indices: list[int]) -> tuple[RunSettings, bool]:
    """Return the settings without any augmentation that would swap labels, and whether those tell left from right."""
    task = task_of(settings.task, settings.labels)
    augment = settings.training.augment
    if task.likelihood == "gaussian":
        return settings, False
    some = subset(data.prepared.names, indices, VOLUMES if data.holds_volumes else IMAGES, "sides")

    def are_sided(axis: int) -> bool:
        targets = (data.target(index).each()[0].only() for index in some)
        labellings = ((data.targets.classes_of(values), labelled) for values, labelled in targets)
        return has_sides(labellings, max(task.channels, 2), axis)

    tell_left_from_right = are_sided(ACROSS)
    if tell_left_from_right and (augment.flip or augment.turn):
        log.info(
            "the targets tell left from right, so the images are not mirrored, whatever training.augment.flip says"
        )
        augment = augment.model_copy(update={"flip": False, "turn": False})
    elif augment.turn and any(map(are_sided, [DOWN, DEEP] if data.holds_volumes else [DOWN])):
        log.info("the targets tell up from down, so the images are not turned, whatever training.augment.turn says")
        augment = augment.model_copy(update={"turn": False})
    return settings.with_training(augment=augment), tell_left_from_right
