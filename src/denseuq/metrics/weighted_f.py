"""In weighted F (Margolin et al., 2014), errors count by their neighbours and their distance from the object."""

from itertools import product

import cv2
import numpy as np

from denseuq.metrics.distances import distance_from
from denseuq.planes import summed

SIGMA, RADIUS = 5, 3
# A window around an object's pixel reaches no further than this from the object.
REACH = RADIUS * 2**0.5 + 0.01
MARGIN = int(REACH)
AT_ONCE = 2**16  # pixels that look for their nearest
# (down, across), nearest first. Ties go as in SciPy's distance transform, which the usual toolboxes call.
_BY_DISTANCE = sorted((y * y + x * x, x, y) for y, x in product(range(-MARGIN, MARGIN + 1), repeat=2))
OFFSETS = np.array([(y, x) for square, x, y in _BY_DISTANCE if 0 < square < REACH**2])


def _with_nearest_errors(error: np.ndarray, mask: np.ndarray, is_near: np.ndarray) -> np.ndarray:
    """Return the errors, with each pixel just outside the object taking that of the nearest one inside."""
    inside = np.pad(mask, MARGIN).ravel()
    spread = np.pad(error, MARGIN)
    steps = OFFSETS @ (spread.shape[1], 1)
    outside = np.flatnonzero(np.pad(is_near & ~mask, MARGIN))
    for near in np.array_split(outside, len(outside) // AT_ONCE + 1):
        spread.flat[near] = spread.flat[near + steps[inside[near[:, None] + steps].argmax(1)]]
    return spread[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _false_alarms(error: np.ndarray, distance: np.ndarray, counted: np.ndarray) -> np.ndarray:
    # Past this distance the weight is 2 in float32, and the exponential would only underflow slowly.
    weights = 2 - np.exp(np.minimum(distance, 150) * np.float32(-np.log(2) / 5))
    return (error * weights * counted).sum(dtype=np.float64)


def _misses(smoothed: np.ndarray, error: np.ndarray, counted: np.ndarray) -> np.ndarray:
    return np.minimum(smoothed, error)[counted].sum(dtype=np.float64)


def weighted_f(prediction: np.ndarray, mask: np.ndarray, labelled: np.ndarray | bool = True) -> float:
    """Return the weighted F of a float32 prediction. To save memory, each plane is deleted once it has served."""
    objects = np.count_nonzero(mask & labelled)
    if not objects:
        return 0.0
    error = prediction - mask
    del prediction
    distance = distance_from(mask)
    false_alarms = summed(_false_alarms, np.abs(error, out=error), distance, ~mask & labelled)
    is_near = distance < REACH
    del distance
    window = (2 * RADIUS + 1,) * 2
    smoothed = _with_nearest_errors(error, mask, is_near)
    smoothed = cv2.GaussianBlur(smoothed, window, SIGMA, borderType=cv2.BORDER_CONSTANT)
    hits = objects - summed(_misses, smoothed, error, mask & labelled)
    return float(2 * hits / (objects + hits + false_alarms))
