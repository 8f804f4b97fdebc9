"""PAvPU counts regions (section 4.1), which are given as a map of region numbers."""

import math

import numpy as np

from denseuq.config.study import Patches
from denseuq.data.images import Size, resize

# Superpixels of a larger picture are found on a copy of this size: at a few hundred regions, little is lost.
LONGEST_SLIC_SIDE = 512


def squares(size: Size, side: int) -> np.ndarray:
    """Return the number of the square, or in a volume the cube, that each pixel lies in."""
    counts = [math.ceil(length / side) for length in size]
    numbers = np.arange(math.prod(counts), dtype=np.min_scalar_type(math.prod(counts))).reshape(counts)
    for axis in reversed(range(len(size))):
        numbers = numbers.take(np.arange(size[axis]) // side, axis)
    return numbers


def regions(image: np.ndarray | None, size: Size, settings: Patches) -> np.ndarray:
    """Return each pixel's region. Without an image, or in a volume, superpixels give way to their starting grid."""
    if settings.square:
        return squares(size, settings.square)
    if image is None or len(size) > 2:
        return squares(size, max(1, round((math.prod(size) / settings.superpixels) ** (1 / len(size)))))
    from skimage.segmentation import slic

    scale = min(1, LONGEST_SLIC_SIDE / max(size))
    small = resize(image, (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))))
    labels = slic(small, n_segments=settings.superpixels, compactness=10, sigma=1, start_label=0)
    return resize(labels.astype(np.uint8 if labels.max() < 256 else np.int32), size, nearest=True)
