"""Some labels tell one side from the other, as a left and a right kidney do. A mirror would swap them."""

from collections.abc import Iterable

import numpy as np
import scipy

ACROSS, DOWN = 1, 0  # the axes of an image
LEAST_OFFSET = 0.05  # as a share of the image's side; a class that lies nearer to another is on neither side of it
LEAST_SHARE = 0.9  # of the images in which a class keeps to its side
BY_CHANCE = 0.01  # the most often that labels without sides are taken for some
LARGEST_RATIO = 3  # between the areas of two classes that may be each other's mirror image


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
