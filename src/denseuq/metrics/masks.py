"""This module scores an 8-bit map against a binary mask, as the salient-object literature does.

For `sod` and `cod`, the prediction is first rounded to 8 bits and stretched to run from 0 to 1, as in their benchmarks.
The paper's "mean F-measure" may be `mean_f` or `adaptive_f`. Volumes have no `max_f`, `s_measure`, `mean_e` or
`weighted_f`.
"""

import cv2
import numpy as np

from denseuq.metrics.statistics import ImageStatistics
from denseuq.metrics.weighted_f import weighted_f
from denseuq.planes import occurrences

EPSILON = np.spacing(1.0)
BETA_SQUARED = 0.3
LEVELS = np.arange(256)
MEANS = ("mean_f", "adaptive_f", "mae", "s_measure", "mean_e", "weighted_f")


def accuracy(grey: np.ndarray, mask: np.ndarray, labelled: np.ndarray | None = None) -> ImageStatistics:
    """Score a (height, width) uint8 map against a bool mask. `f_curve` is F at each of the 256 thresholds."""
    labelled = np.ones_like(mask) if labelled is None else labelled
    if not labelled.any():
        return {"f_curve": np.zeros(256, np.float32), **dict.fromkeys(MEANS, 0.0)}
    values = _level_values(grey)
    quadrants = _quadrant_histograms(grey, mask & labelled, labelled)
    background, foreground = quadrants.sum(0)
    pixels = quadrants.sum()
    objects = foreground.sum()

    hits, false_alarms = _above_each_threshold(values, foreground, background)
    curve = _f_measure(hits, false_alarms, objects)
    return {
        "mae": (foreground @ (1 - values) + background @ values) / pixels,
        "f_curve": curve.astype(np.float32),
        "mean_f": curve.mean(),
        "adaptive_f": _adaptive_f(values, foreground, background),
        "s_measure": _s_measure(quadrants, values),
        "mean_e": _e_measure(hits, false_alarms, objects, pixels).mean(),
        "weighted_f": weighted_f(cv2.LUT(grey, values.astype(np.float32)), mask, labelled),
    }


def brief_accuracy(grey: np.ndarray, mask: np.ndarray) -> ImageStatistics:
    """Return only the paper's two scores: MAE, and F in both of its readings."""
    if not mask.size:
        return {"mean_f": 0.0, "adaptive_f": 0.0, "mae": 0.0}
    values = _level_values(grey)
    # The object's levels are moved up by 256, so that one count gives the histograms of both classes.
    background, foreground = occurrences(grey + mask * np.uint16(256), 512).reshape(2, 256)
    hits, false_alarms = _above_each_threshold(values, foreground, background)
    curve = _f_measure(hits, false_alarms, foreground.sum())
    return {
        "mean_f": curve.mean(),
        "adaptive_f": _adaptive_f(values, foreground, background),
        "mae": (foreground @ (1 - values) + background @ values) / mask.size,
    }


def _adaptive_f(values: np.ndarray, foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return F at a threshold of twice the map's mean."""
    pixels = foreground + background
    above = values >= min(2 * (pixels @ values) / pixels.sum(), 1)
    return _f_measure(foreground @ above, background @ above, foreground.sum())


def _above_each_threshold(values: np.ndarray, *histograms: np.ndarray) -> list[np.ndarray]:
    """Return, for each histogram of grey levels, how many pixels reach each of the 256 thresholds."""
    step = (values * 255).astype(np.uint8)
    return [np.bincount(step, counts, 256)[::-1].cumsum()[::-1] for counts in histograms]


def _level_values(grey: np.ndarray) -> np.ndarray:
    """Return the value of each grey level once the map is stretched to span 0 to 1, as the benchmarks do."""
    values = LEVELS / 255
    low, high = values[grey.min()], values[grey.max()]
    return values if low == high else ((values - low) / (high - low)).clip(0, 1)


def _quadrant_histograms(grey: np.ndarray, mask: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Return pixel counts shaped (quadrant, class, level). The quadrants meet at the mask's centroid."""
    row, column = (
        int(np.round(np.average(np.arange(len(line)), weights=line) if line.any() else 0)) + 1
        for line in (mask.sum(1), mask.sum(0))
    )
    # The object's levels are moved up by 256, and unlabelled pixels beyond the 512 codes that are counted.
    codes = grey + mask * np.uint16(256) + ~labelled * np.uint16(512)
    parts = (codes[:row, :column], codes[:row, column:], codes[row:, :column], codes[row:, column:])
    return np.stack([occurrences(part, 512).reshape(2, 256) for part in parts])


def _f_measure(hits: np.ndarray, false_alarms: np.ndarray, objects: int) -> np.ndarray:
    return (1 + BETA_SQUARED) * hits / np.maximum(BETA_SQUARED * objects + hits + false_alarms, EPSILON)


def _e_measure(hits: np.ndarray, false_alarms: np.ndarray, objects: int, pixels: int) -> np.ndarray:
    """Return the enhanced alignment (Fan et al., 2018) at each threshold."""
    selected = hits + false_alarms
    if objects in (0, pixels):
        agreement = selected if objects else pixels - selected
    else:
        agreement = np.zeros(256)
        rejected = pixels - objects - false_alarms
        for count, predicted, true in (hits, 1, 1), (false_alarms, 1, 0), (objects - hits, 0, 1), (rejected, 0, 0):
            a, b = predicted - selected / pixels, true - objects / pixels
            agreement += count * (2 * a * b / (a**2 + b**2 + EPSILON) + 1) ** 2 / 4
    return agreement / max(pixels - 1, 1)


def _mean_and_variance(counts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    mean = (counts / counts.sum()) @ values
    return mean, counts @ (values - mean) ** 2 / max(counts.sum() - 1, 1)


def _s_measure(quadrants: np.ndarray, values: np.ndarray) -> float:
    """Return the structure measure (Fan et al., 2017), which is object and region similarity in equal parts."""
    background, foreground = quadrants.sum(0)
    pixels = quadrants.sum()
    if not foreground.any() or not background.any():
        return (foreground @ values + background @ (1 - values)) / pixels
    objects = 0.0
    for counts, scores in (foreground, values), (background, 1 - values):
        mean, variance = _mean_and_variance(counts, scores)
        objects += counts.sum() / pixels * 2 * mean / (mean**2 + 1 + np.sqrt(variance) + EPSILON)
    regions = sum(part.sum() / pixels * _similarity(part, values) for part in quadrants if part.any())
    return max(0.0, (objects + regions) / 2)


def _similarity(histogram: np.ndarray, values: np.ndarray) -> float:
    x, x_variance = _mean_and_variance(histogram.sum(0), values)
    y, y_variance = _mean_and_variance(histogram.sum(1), np.array([0.0, 1.0]))
    covariance = np.array([-y, 1 - y]) @ histogram @ (values - x) / max(histogram.sum() - 1, 1)
    agreement = 4 * x * y * covariance
    spread = (x**2 + y**2) * (x_variance + y_variance)
    return agreement / (spread + EPSILON) if agreement else float(spread == 0)
