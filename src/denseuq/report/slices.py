"""A volume is shown by its most uncertain slice in each of three planes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from denseuq.data.geometry import Geometry, VolumeGeometry
from denseuq.data.images import Size, resize
from denseuq.data.target import Target
from denseuq.report.canvas import CELL, TITLED_CELL, scaled
from denseuq.report.frames import PLANES, middles
from denseuq.uncertainty.maps import Maps, planes_of, sets_of

UNPLACED = ("across z", "across y", "across x")
UNIT_CUBES = (1, 1, 1), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1)  # the spacing, origin and direction of a bare array


class View(NamedTuple):
    """A view is a flat picture of a case: all of an image, or one slice of a volume."""

    title: str
    image: np.ndarray | None
    maps: Maps[np.ndarray]  # whose origin holds any samples
    tallest: int = CELL

    @property
    def size(self) -> Size:
        """Return the size of the view's thumbnails."""
        height, width = self.maps.total.shape
        return scaled((height, width), min(self.tallest / height, CELL / width))

    def picked(self, values: np.ndarray) -> np.ndarray:
        """Return a thumbnail of values that must not be blended, such as classes."""
        if values.shape[:2] == self.size:
            return values
        rows, columns = map(middles, values.shape, self.size)
        return values[rows].take(columns, 1)

    def blended(self, picture: np.ndarray) -> np.ndarray:
        """Return a smooth thumbnail of a picture or a map, which is 0 where there is no data."""
        return resize(self.blanked(picture), self.size)

    def blanked(self, picture: np.ndarray) -> np.ndarray:
        """Return a picture or a map of this view that is 0 where there is no data."""
        valid = self.maps.origin.valid
        return picture if valid is None else (picture.T * valid.T).T


def views_of(image: np.ndarray | None, maps: Maps[np.ndarray]) -> list[View]:
    """Return an image as it is, or three slices of a volume, upright and with their true proportions."""
    if maps.origin.axes == 2:
        return [View("", image, maps)]
    return [_slice(image, maps, plane) for plane in range(len(PLANES))]


def _slice(image: np.ndarray | None, maps: Maps[np.ndarray], plane: int) -> View:
    origin = maps.origin
    title, cut = heaviest_slice(maps.total, origin.geometry, plane, origin.valid, TITLED_CELL)
    flat = replace(maps, **{name: cut(values) for name, values in (planes_of(maps) | sets_of(maps)).items()})
    valid = None if origin.valid is None else cut(origin.valid)
    samples = [np.stack(list(map(cut, answers))) for answers in origin.samples]
    flat_origin = replace(origin, geometry=None, valid=valid, samples=samples, axes=2)
    return View(title, None if image is None else cut(image), flat.with_origin(flat_origin), TITLED_CELL)


def heaviest_slice(
    weights: np.ndarray, geometry: Geometry | None, plane: int = 0, valid: np.ndarray | None = None, tallest: int = CELL
) -> tuple[str, Callable[[np.ndarray], np.ndarray]]:
    """Return the title of a plane's slice with the most weight, and a function that cuts it from any such volume."""
    is_placed = isinstance(geometry, VolumeGeometry)
    grid = geometry if isinstance(geometry, VolumeGeometry) else VolumeGeometry(weights.shape, *UNIT_CUBES)
    axis = grid.upright_axes[plane]
    others = tuple(other for other in range(3) if other != axis)
    number = int(weights.sum(others, where=True if valid is None else valid).argmax())
    size = np.delete(np.take(weights.shape, grid.upright_axes), plane)
    extents = size * np.delete(grid.upright_spacing, plane)
    # It is enlarged to fill a cell, and a larger slice keeps its number of pixels.
    factor = max(min(tallest / extents[0], CELL / extents[1]), size.max() / extents.max())
    shown = np.rint(extents * factor).clip(1).astype(int)
    rows, columns = map(middles, size, shown)
    if plane and is_placed:  # the head is at the top
        rows = rows[::-1]

    def cut(values: np.ndarray) -> np.ndarray:
        slab = values[(slice(None),) * axis + (slice(number, number + 1),)]
        return grid.upright(slab).squeeze(plane)[rows].take(columns, 1)

    return f"{(PLANES if is_placed else UNPLACED)[plane]}, {number + 1} of {weights.shape[axis]}", cut


def with_most_of_the_truth(arrays: dict[str, np.ndarray], target: Target) -> dict[str, np.ndarray]:
    """Return an image's arrays as they are, and of a volume's the one slice that is the same for every model."""
    if len(target.size) == 2:
        return arrays
    _, cut = heaviest_slice(target.values[0] > 0, target.geometry)
    return {name: cut(values) if values.ndim >= 3 else values for name, values in arrays.items() if name != "samples"}
