"""This module finds the area or the volume of a pixel, in a physical unit where the file has one."""

import math
from typing import NamedTuple

import numpy as np

from denseuq.data.geometry import Geometry, RasterGeometry, VolumeGeometry
from denseuq.data.images import Size

PIXELS = "pixels"
EARTH_CENTRED = "EPSG:4978"  # x, y and z in metres
MEASURED_ROWS = 257


class PixelSize(NamedTuple):
    """A pixel's size is one number for a whole case, or on a map one for each row."""

    unit: str = PIXELS
    size: float | np.ndarray = 1.0

    @property
    def mean(self) -> float:
        return float(np.mean(self.size))

    def total(self, mask: np.ndarray) -> float:
        """Return the size of a mask's true pixels."""
        if isinstance(self.size, np.ndarray):
            return float(np.count_nonzero(mask, 1) @ self.size)
        return np.count_nonzero(mask) * self.size


def pixel_size(geometry: Geometry | None, size: Size) -> PixelSize:
    """Return the size of a pixel, where the case of this geometry is held in an array of this size."""
    if isinstance(geometry, VolumeGeometry):
        # A flat X-ray that states no spacing is read with one of 1.
        if len(geometry.size) == 2 and set(geometry.spacing) == {1}:
            return PixelSize()
        resizing = math.prod(geometry.size) / math.prod(size)
        return PixelSize(f"mm{len(geometry.size)}", abs(float(np.linalg.det(geometry.steps))) * resizing)
    return _on_the_ground(geometry, size) if geometry and geometry.crs and geometry.transform else PixelSize()


def _on_the_ground(geometry: RasterGeometry, size: Size) -> PixelSize:
    """Return the true area of a pixel in the middle of each row. A projection's own metres may be far from that."""
    from rasterio._err import CPLE_BaseError
    from rasterio.crs import CRS
    from rasterio.warp import transform

    crs = CRS.from_wkt(geometry.crs)
    if not (crs.is_projected or crs.is_geographic):
        return PixelSize()
    steps = geometry.steps * np.divide(geometry.size, size)[::-1]
    rows = np.linspace(0, size[0] - 1, min(size[0], MEASURED_ROWS))
    centres = np.stack([np.full(len(rows), size[1] / 2), rows + 0.5])

    def in_space(offset: tuple[float, float]) -> np.ndarray:
        x, y = steps @ (centres + np.reshape(offset, (2, 1))) + np.reshape(geometry.origin, (2, 1))
        return np.transpose(transform(crs, EARTH_CENTRED, x, y, np.zeros(len(rows))))

    try:
        across = in_space((0.5, 0)) - in_space((-0.5, 0))
        down = in_space((0, 0.5)) - in_space((0, -0.5))
    except CPLE_BaseError:  # some of it does not lie on the earth
        return PixelSize()
    areas = np.linalg.norm(np.cross(across, down), axis=1)
    return PixelSize("m2", np.interp(np.arange(size[0]), rows, areas)) if np.isfinite(areas).all() else PixelSize()
