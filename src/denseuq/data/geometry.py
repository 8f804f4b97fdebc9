"""A geometry says where the pixels of a volume or a raster lie, in a scanner or on the earth.

An image, its target and a prediction must lie on one grid, to within {LARGEST_SHIFT} of a pixel, since nothing is
resampled. A target that has no geometry, such as a PNG, must have its raster's size. If a NIfTI file has two different
placements, the one that SimpleITK takes is compared, and its outputs keep both.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import permutations, product
from typing import Any

import numpy as np

# Two grids are the same if no corner of one lies further than this many pixels from the other's. Files round them.
LARGEST_SHIFT = 0.1


@dataclass(frozen=True)
class VolumeGeometry:
    """The size is in an array's order (z, y, x), and all else in SimpleITK's (x, y, z)."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]  # a matrix, row by row, whose columns are the axes
    # These two are only written back: a NIfTI file's qform and sform, and the place in space of a flat DICOM image.
    forms: tuple[float, ...] | None = field(default=None, compare=False)
    slab: "VolumeGeometry | None" = field(default=None, compare=False)

    def plain(self) -> dict[str, Any]:
        return {"kind": "volume", **asdict(self)}

    @property
    def steps(self) -> np.ndarray:
        """Return the matrix whose columns are the steps in space along x, y and z."""
        return np.reshape(self.direction, (len(self.size), -1)) * self.spacing

    @property
    def upright_axes(self) -> tuple[int, ...]:
        """Return the array's axes in the order that comes nearest to upwards, backwards and leftwards."""
        cosines = np.abs(self._cosines)
        return max(permutations(range(len(self.size))), key=lambda axes: np.trace(cosines[:, axes]))

    @property
    def upright_spacing(self) -> tuple[float, ...]:
        return tuple(self.spacing[::-1][axis] for axis in self.upright_axes)

    def upright(self, values: np.ndarray) -> np.ndarray:
        """Return a view of values, whose first axes are the volume's, as if it had been stored in the usual way."""
        turned = np.moveaxis(values, self.upright_axes, range(len(self.size)))
        return np.flip(turned, self.reversed_axes)

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """Return a view that undoes `upright`."""
        return np.moveaxis(np.flip(values, self.reversed_axes), range(len(self.size)), self.upright_axes)

    @property
    def _cosines(self) -> np.ndarray:
        return np.reshape(self.direction, (len(self.size), -1))[::-1, ::-1]

    @property
    def reversed_axes(self) -> tuple[int, ...]:
        """Return the places among `upright_axes` of those that are stored the other way round."""
        return tuple(place for place, axis in enumerate(self.upright_axes) if self._cosines[place, axis] < 0)


@dataclass(frozen=True)
class RasterGeometry:
    """A raster without a transform or control points has only a size, as a microscope's has."""

    size: tuple[int, ...]
    crs: str | None = None  # as WKT
    transform: tuple[float, ...] | None = None  # the first two rows of the matrix from (column, row, 1) to (x, y)
    control_points: tuple[tuple[float, ...], ...] = ()  # each is row, column, x, y and z

    def plain(self) -> dict[str, Any]:
        return {"kind": "raster", **asdict(self)}

    @property
    def is_placed(self) -> bool:
        return bool(self.transform or self.control_points)

    @property
    def steps(self) -> np.ndarray:
        """Return the matrix whose columns are the steps on the map along a row and down a column."""
        return np.reshape(self.transform or (1, 0, 0, 0, 1, 0), (2, 3))[:, :2]

    @property
    def origin(self) -> tuple[float, ...]:
        return self.transform[2::3] if self.transform else (0, 0)


Geometry = VolumeGeometry | RasterGeometry


def geometry_from(plain: Mapping[str, Any]) -> Geometry:
    """Return the geometry that `plain` gave these values for."""

    def frozen(value: Any) -> Any:
        if isinstance(value, dict):
            return geometry_from(value | {"kind": "volume"})
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    kind = {"volume": VolumeGeometry, "raster": RasterGeometry}[plain["kind"]]
    return kind(**{key: frozen(value) for key, value in plain.items() if key != "kind"})


def upright(values: np.ndarray, geometry: Geometry | None) -> np.ndarray:
    """Return a volume's values in the usual orientation, and any others as they are."""
    return geometry.upright(values) if isinstance(geometry, VolumeGeometry) else values


def grid_difference(first: Geometry | None, second: Geometry | None) -> str | None:
    """Return how two grids differ, or None if they do not, or if one of them does not say where it lies."""
    points = [each.control_points for each in (first, second) if isinstance(each, RasterGeometry)]
    if (
        len(points) == 2
        and all(points)
        and (len(points[0]) != len(points[1]) or not np.allclose(points[0], points[1], rtol=1e-9))
    ):
        return "different control points"
    if not (_has_a_grid(first) and _has_a_grid(second)):
        return None
    assert first and second
    if first.size != second.size:
        return f"sizes {_listed(first.size[::-1], 'x')} and {_listed(second.size[::-1], 'x')}"
    if type(first) is not type(second):
        return "one is a scan and the other a map"
    if isinstance(first, RasterGeometry) and isinstance(second, RasterGeometry) and _differ(first.crs, second.crs):
        return "different projections"
    corners = np.array(list(product(*((0, side) for side in first.size[::-1])))).T
    offset = np.subtract(second.origin, first.origin)[:, None]
    shifts = np.linalg.pinv(first.steps) @ (offset + (second.steps - first.steps) @ corners)
    if np.abs(shifts).max() <= LARGEST_SHIFT:
        return None
    spacings = [np.linalg.norm(geometry.steps, axis=0) for geometry in (first, second)]
    if not np.allclose(spacings[0], spacings[1], rtol=1e-4, atol=0):
        return f"spacings {_listed(spacings[0], 'x')} and {_listed(spacings[1], 'x')}"
    if not np.allclose(first.steps / spacings[0], second.steps / spacings[1], atol=1e-4):
        return "different directions of the axes"
    return f"origins ({_listed(first.origin, ', ')}) and ({_listed(second.origin, ', ')})"


def _has_a_grid(geometry: Geometry | None) -> bool:
    return isinstance(geometry, VolumeGeometry) or bool(geometry and geometry.transform)


def _differ(first: str | None, second: str | None) -> bool:
    """Return whether two projections differ, which their texts alone do not tell."""
    if not first or not second or first == second:
        return False
    from rasterio.crs import CRS

    return bool(CRS.from_wkt(first) != CRS.from_wkt(second))


def _listed(numbers: Any, separator: str) -> str:
    return separator.join(f"{number:.10g}" for number in np.round(numbers, 7))
