"""Weighted F (Margolin et al., 2014): errors count by their neighbours and their distance from the object."""

import cv2
import numpy as np

SIGMA, RADIUS = 5, 3
# A window around an object's pixel reaches no further than this from the object.
REACH = RADIUS * 2**0.5 + 0.01
MARGIN = int(REACH)
# (down, across), nearest first. Ties go as in SciPy's distance transform, which the usual toolboxes call.
OFFSETS = np.array(
    sorted(
        (
            (y, x)
            for y in range(-MARGIN, MARGIN + 1)
            for x in range(-MARGIN, MARGIN + 1)
            if 0 < y * y + x * x < REACH**2
        ),
        key=lambda offset: (offset[0] ** 2 + offset[1] ** 2, offset[1], offset[0]),
    )
)


def distance_from(mask: np.ndarray) -> np.ndarray:
    """Exact and Euclidean, to the nearest true pixel."""
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's root is approximate, and its last bit can differ between calls. The square is a whole number.
    return np.sqrt(np.rint(distance * distance))


def _with_nearest_errors(error: np.ndarray, mask: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Each pixel just outside the object takes the error of the nearest one inside."""
    near = np.flatnonzero(np.pad(~mask & (distance < REACH), MARGIN))
    inside, spread = np.pad(mask, MARGIN).ravel(), np.pad(error, MARGIN)
    steps = OFFSETS @ (spread.shape[1], 1)
    spread.flat[near] = spread.flat[near + steps[inside[near[:, None] + steps].argmax(1)]]
    return spread[MARGIN:-MARGIN, MARGIN:-MARGIN]


def weighted_f(prediction: np.ndarray, mask: np.ndarray, labelled: np.ndarray | bool = True) -> float:
    """`prediction` is float32."""
    objects = np.count_nonzero(mask & labelled)
    if not objects:
        return 0.0
    error, distance = np.abs(prediction - mask), distance_from(mask)
    window = (2 * RADIUS + 1,) * 2
    smoothed = cv2.GaussianBlur(
        _with_nearest_errors(error, mask, distance), window, SIGMA, borderType=cv2.BORDER_CONSTANT
    )
    hits = objects - np.minimum(smoothed, error)[mask & labelled].sum(dtype=np.float64)
    # Past this distance the weight is 2 in float32, and the exponential would only underflow slowly.
    weights = 2 - np.exp(np.minimum(distance, 150) * np.float32(-np.log(2) / 5))
    false_alarms = (error * weights * (~mask & labelled)).sum(dtype=np.float64)
    return float(2 * hits / (objects + hits + false_alarms))
