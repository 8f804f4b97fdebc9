"""This module finds outlines, and each pixel's distance from them, in an image or in a volume."""

import cv2
import numpy as np

from denseuq.planes import in_parts, pixelwise

# In a volume, a voxel that is farther away counts as this far. An exact search would take longer than all scores.
FARTHEST = 64


def outline_of(classes: np.ndarray) -> np.ndarray:
    """Return the pixels that have a neighbour of another class along any axis."""
    outline = np.zeros(classes.shape, bool)
    for axis in range(len(classes.shape)):
        along = np.moveaxis(classes, axis, 0)
        marked = np.moveaxis(outline, axis, 0)
        differs = along[1:] != along[:-1]
        marked[1:] |= differs
        marked[:-1] |= differs
    return outline


def distance_from(mask: np.ndarray) -> np.ndarray:
    """Return each pixel's Euclidean distance to the nearest true pixel, which in a volume is at most `FARTHEST`."""
    if len(mask.shape) == 2:
        squares = _squared_distances(mask)
        return np.sqrt(squares, out=squares)
    squares = pixelwise(_within_slices, mask)
    by_rows = squares.swapaxes(0, 1)
    list(in_parts(lambda rows: _add_other_slices(squares[:, rows]), by_rows))
    return pixelwise(lambda part: np.sqrt(part, dtype=np.float32), squares)


def _squared_distances(mask: np.ndarray) -> np.ndarray:
    distance = cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's root is approximate, and its last bit can differ between calls. The square is a whole number.
    return np.rint(np.square(distance, out=distance), out=distance)


def _within_slices(masks: np.ndarray) -> np.ndarray:
    """Return each voxel's squared distance to the nearest true one in its own slice."""
    squares = np.full(masks.shape, FARTHEST**2, np.uint16)
    for own, mask in zip(squares, masks, strict=True):
        if mask.any():
            own[:] = np.minimum(_squared_distances(mask), FARTHEST**2)
    return squares


def _add_other_slices(squares: np.ndarray) -> None:
    """Lower each squared distance within a slice, in place, wherever another slice has a nearer true voxel."""
    within = squares.copy()
    nearest = squares.copy()
    reach = min(len(squares), FARTHEST) if within.min() < FARTHEST**2 else 0
    for step in range(1, reach):
        within += np.uint16(2 * step - 1)  # these add up to the step's square
        np.minimum(nearest[step:], within[:-step], out=nearest[step:])
        np.minimum(nearest[:-step], within[step:], out=nearest[:-step])
    squares[:] = nearest
