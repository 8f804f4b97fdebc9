"""This module finds the connected parts of a mask, in an image or in a volume."""

from collections.abc import Iterable

import cv2
import numpy as np
import scipy

Box = tuple[slice, ...]


def box_around(mask: np.ndarray) -> Box:
    """Return the smallest box that holds every true pixel of a mask. That of an empty mask is empty."""
    if len(mask.shape) == 1:
        places = np.flatnonzero(mask)
        return (slice(int(places[0]), int(places[-1]) + 1) if len(places) else slice(0, 0),)
    (first,) = box_around(np.asarray(mask.any(tuple(range(1, len(mask.shape))))))
    return first, *box_around(np.asarray(mask[first].any(0)))


def box_within(inner: Iterable[slice], outer: Box) -> Box:
    """Return a box as it lies within a larger one."""
    return tuple(slice(own.start - side.start, own.stop - side.start) for own, side in zip(inner, outer, strict=True))


def components_of(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Return each pixel's component, numbered from 1, and their count. Pixels that touch at a corner are joined."""
    if not mask.any():
        return np.zeros(mask.shape, np.int32), 0
    if len(mask.shape) == 2:
        count, numbers = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8))
        return numbers, count - 1
    return scipy.ndimage.label(mask, np.ones((3,) * len(mask.shape)))
