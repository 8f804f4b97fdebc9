"""A set's images of more than 8 bits share one window, so that they keep their contrast and stay comparable."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.contents import is_whole
from denseuq.data.findings import Findings
from denseuq.data.pixels import is_deep, read_pixels
from denseuq.data.sources import survey

USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
OUTLYING = 0.001  # the share of an image's pixels, at either end, that may be hot or dead


class Extent(NamedTuple):
    lowest: float
    low: float  # without outlying pixels
    high: float
    highest: float
    whole: bool


def shared_window(images: Sequence[Path]) -> Window | None:
    """Return a usual range if the images fill half of it, or else the range that they fill. 8-bit images have None."""
    # Whoever reads the images names those that cannot be read.
    extents = [extent for extent in survey(images, _extent, Findings()) if extent]
    if not extents:
        return None
    lowest = min(extent.lowest for extent in extents)
    low = min(extent.low for extent in extents)
    high = max(extent.high for extent in extents)
    highest = max(extent.highest for extent in extents)
    white = next((white for white in USUAL_WHITES if lowest >= 0 and highest <= white), None)
    if white and (high - low >= white / 2 or (white == 255 and all(extent.whole for extent in extents))):
        return 0, white
    if low < high:
        return low, high
    return lowest, highest if lowest < highest else lowest + 1


def _extent(path: Path) -> Extent | None:
    """Return the range of a file's values, or None if it has 8 bits or is not finite."""
    values = read_pixels(path).values if is_deep(path) else None
    if values is None or not np.isfinite(values).all():
        return None
    ends = np.quantile(values, (0, OUTLYING, 1 - OUTLYING, 1), method="nearest")
    # Rounded, so that the window which is printed is the one that is used.
    lowest, low, high, highest = (float(f"{end:.7g}") for end in ends)
    return Extent(lowest, low, high, highest, is_whole(values))
