"""This module measures the accuracy of one depth map, as Eigen et al. define it."""

import numpy as np

from denseuq.planes import summed

RATIO = 1.25
NAMES = ("delta1", "delta2", "delta3", "abs_rel", "rmse", "silog")


def ratio(predicted: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.maximum(predicted / true, true / predicted)


def accuracy(predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Score the valid pixels' depths, in metres. With no such pixel `scored` is 0, and no mean counts the image."""
    if not true.size:
        return dict.fromkeys(("scored", *NAMES), 0.0)
    # Taken off each logarithm, so that their variance does not drown in a large mean.
    first = np.log(float(predicted.flat[0]) / float(true.flat[0]))

    def sums_of(*parts: np.ndarray) -> np.ndarray:
        depth, truth = (part.astype(np.float64) for part in parts)
        ratios = ratio(depth, truth)
        error = depth - truth
        logs = np.log(depth / truth) - first
        within = [np.count_nonzero(ratios < RATIO**power) for power in (1, 2, 3)]
        relative = np.abs(error) / truth
        return np.array([*within, relative.sum(), np.square(error).sum(), logs.sum(), np.square(logs).sum()])

    *shares, square, log, log_square = summed(sums_of, predicted, true) / true.size
    silog = 100 * np.sqrt(max(log_square - log**2, 0))
    return {"scored": 1.0, **dict(zip(NAMES, (*shares, np.sqrt(square), silog), strict=True))}
