"""How well a map tells the pixels of unknown objects from all others."""

import numpy as np

from denseuq.metrics.ranking import average_precision, false_positive_rate, fine_histogram, ranking_auroc
from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.uncertainty.maps import Planes

PREFIX = "unknown."
RECALL = 0.95


def unknown_sums(maps: Planes, unknown: np.ndarray, labelled: np.ndarray) -> ImageStatistics:
    """The controls see no image: one is constant, and the other knows that photographers centre their subject."""
    down, across = (np.linspace(-1, 1, side, dtype=np.float32) for side in unknown.shape)
    controls = {"control_constant": np.ones(unknown.shape), "control_centre": 2 - np.hypot(down[:, None], across)}
    found = unknown[labelled]
    return {PREFIX + name: fine_histogram(plane[labelled], found, found) for name, plane in {**maps, **controls}.items()}


def unknown_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = {}
    for key in (key for key in sums if key.startswith(PREFIX)):
        name, (count, unknown, _) = key.removeprefix(PREFIX), np.moveaxis(sums[key], -2, 0)
        scores[f"unknown_auroc_{name}"] = ranking_auroc(count, unknown)
        scores[f"unknown_ap_{name}"] = average_precision(count, unknown)
        scores[f"unknown_fpr_{name}"] = false_positive_rate(count, unknown, RECALL)
    return scores
