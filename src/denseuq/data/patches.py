"""PAvPU counts regions (section 4.1), which are given as a map of region numbers."""

import numpy as np

from denseuq.config.study import Patches
from denseuq.data.images import Size, resize

# Superpixels of a larger picture are found on a copy of this size: at a few hundred regions, little is lost.
LONGEST_SLIC_SIDE = 512


def squares(size: Size, side: int) -> np.ndarray:
    rows, columns = (np.arange(length, dtype=np.int32) // side for length in size)
    return rows[:, None] * (columns[-1] + 1) + columns


def regions(image: np.ndarray | None, size: Size, settings: Patches) -> np.ndarray:
    """Return each pixel's region. Without an image, superpixels give way to the grid that they start from."""
    if settings.square:
        return squares(size, settings.square)
    if image is None:
        return squares(size, max(1, round(np.sqrt(size[0] * size[1] / settings.superpixels))))
    from skimage.segmentation import slic

    scale = min(1, LONGEST_SLIC_SIDE / max(size))
    small = resize(image, (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))))
    labels = slic(small, n_segments=settings.superpixels, compactness=10, sigma=1, start_label=0)
    return resize(labels.astype(np.uint8 if labels.max() < 256 else np.int32), size, nearest=True)
