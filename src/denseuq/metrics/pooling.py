"""This module pools a map into one score for each image, and measures how well such scores tell images apart."""

from collections.abc import Mapping

import numpy as np
import scipy

from denseuq.data.images import resize
from denseuq.metrics.agreement import spearman
from denseuq.metrics.statistics import ImageStatistics

PREFIX = "pooled."
# The name of an image's own novelty, among the pooled maps.
WHOLE_IMAGE = "novelty_image"
# `peak` is the highest mean over a window of an eighth of each side.
GRID, WINDOW = 32, 4
# Fewer images than this would pick a score by chance.
FEWEST_TO_CHOOSE_BY = 20


def pooled(maps: Mapping[str, np.ndarray], extents: Mapping[str, float]) -> dict[str, float]:
    """Return each map's pooled scores, named `<map>_<pooling>`.

    A mean grows with the object, so each of `extents` also gives the mean per unit of it.
    """
    scores = {}
    for name, plane in maps.items():
        mean = float(plane.mean(dtype=np.float64))
        scores[f"{name}_mean"] = mean
        coarse = resize(plane, (GRID,) * len(plane.shape))
        local_means = scipy.ndimage.uniform_filter(coarse, WINDOW, mode="constant")
        scores[f"{name}_peak"] = float(local_means.max())
        scores |= {f"{name}_per_{unit}": mean / extent for unit, extent in extents.items()}
    return scores


def as_statistics(scores: Mapping[str, float]) -> ImageStatistics:
    return {PREFIX + name: np.float32(value) for name, value in scores.items()}


def image_scores(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the pooled scores among per-image statistics, without those of a map that is zero throughout."""
    return {key.removeprefix(PREFIX): c for key, c in columns.items() if key.startswith(PREFIX) and c.any()}


def best_score(columns: Mapping[str, np.ndarray], accuracy: np.ndarray) -> str | None:
    """Return the pooled score that falls most steadily as accuracy rises, or None if none varies or images are few."""
    found = {name: spearman(c, accuracy) for name, c in image_scores(columns).items() if not name.startswith("control")}
    defined = {name: value for name, value in found.items() if value is not None}
    return min(defined, key=defined.__getitem__) if defined and len(accuracy) >= FEWEST_TO_CHOOSE_BY else None


def detection_auroc(
    familiar: np.ndarray, shifted: np.ndarray, familiar_weights: np.ndarray, shifted_weights: np.ndarray
) -> np.ndarray:
    """Return the chance that a shifted image scores above a familiar one, for each row of the images' weights.

    Scores:
        detection_auroc_<map>_<pooling>: Under `shift`, the chance that a shifted image scores above a familiar one. A
            map is pooled by its `mean`, by its `peak`, or by its mean `per_area` or `per_outline` of the predicted
            object, and novelty also has one number for the `image`. The control is the object's size, or the
            prediction's mean steepness.
            Higher is better.
    """
    order = np.argsort(familiar)
    running = np.pad(familiar_weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    below = running[:, familiar[order].searchsorted(shifted, "left")]
    not_above = running[:, familiar[order].searchsorted(shifted, "right")]
    return (shifted_weights * (below + not_above)).sum(1) / (2 * familiar_weights.sum(1) * shifted_weights.sum(1))
