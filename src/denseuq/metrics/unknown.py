"""These scores tell how well a map separates the pixels of unknown objects from all others."""

import numpy as np

from denseuq.metrics.ranking import average_precision, false_positive_rate, fine_histogram, ranking_auroc
from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.metrics.uncertainty_scores import maps_in
from denseuq.uncertainty.maps import Planes

PREFIX = "unknown."
CONTROLS = ("control_constant", "control_centre")
RECALL = 0.95


def unknown_sums(maps: Planes, unknown: np.ndarray, labelled: np.ndarray) -> ImageStatistics:
    """Return the histogram of each map, and of two controls that see no image.

    One control is constant, and the other knows that photographers centre their subject.
    """
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in unknown.shape)
    controls = dict(zip(CONTROLS, (np.ones(unknown.shape), 2 - np.hypot(down[:, None], across)), strict=True))
    found = unknown[labelled]
    judged = {**maps, **controls}
    return {PREFIX + name: fine_histogram(plane[labelled], found, found) for name, plane in judged.items()}


def unknown_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = {}
    for name in (name for name in (*maps_in(sums), *CONTROLS) if PREFIX + name in sums):
        count, unknown, _ = np.moveaxis(sums[PREFIX + name], -2, 0)
        scores[f"unknown_auroc_{name}"] = ranking_auroc(count, unknown)
        scores[f"unknown_ap_{name}"] = average_precision(count, unknown)
        scores[f"unknown_fpr_{name}"] = false_positive_rate(count, unknown, RECALL)
    return scores
