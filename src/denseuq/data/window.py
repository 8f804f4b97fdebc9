"""One window for all of a set's images of more than 8 bits, so that they keep their contrast and stay comparable."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.findings import Findings
from denseuq.data.pixels import is_deep, read_pixels
from denseuq.data.survey import survey

USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
OUTLYING = 0.001  # the share of an image's pixels, at either end, that may be hot or dead


class Extent(NamedTuple):
    lowest: float
    low: float  # without outlying pixels
    high: float
    highest: float
    whole: bool


def settled_window(images: Sequence[Path]) -> Window | None:
    """A usual range if the images fill half of it, and else what they do fill. None if all have 8 bits."""
    if not (extent := _extent_of(images)):
        return None
    usual = _usual(extent)
    if usual and (extent.high - extent.low >= usual[1] / 2 or (usual[1] == 255 and extent.whole)):
        return usual
    if extent.low < extent.high:
        return extent.low, extent.high
    return extent.lowest, extent.highest if extent.lowest < extent.highest else extent.lowest + 1


def described(window: Window) -> str:
    return f"{window[0]:.10g} is black and {window[1]:.10g} is white"


def _usual(extent: Extent) -> Window | None:
    return next(((0, white) for white in USUAL_WHITES if extent.lowest >= 0 and extent.highest <= white), None)


def _extent_of(images: Sequence[Path]) -> Extent | None:
    # Whoever reads the images names those that cannot be read.
    extents = [extent for extent in survey(images, _extent, Findings()) if extent]
    if not extents:
        return None
    lowest, low, high, highest, whole = zip(*extents, strict=True)
    return Extent(min(lowest), min(low), max(high), max(highest), all(whole))


def _extent(path: Path) -> Extent | None:
    if not is_deep(path) or not np.isfinite(values := read_pixels(path).values).all():
        return None
    ends = np.quantile(values, (0, OUTLYING, 1 - OUTLYING, 1), method="nearest")
    # Rounded, so that the window which is printed is the one that is used.
    lowest, low, high, highest = (float(f"{end:.7g}") for end in ends)
    return Extent(lowest, low, high, highest, values.dtype.kind != "f" or np.array_equal(values, np.rint(values)))
