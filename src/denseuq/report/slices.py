"""A volume is shown by its most uncertain slice in each of three planes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from denseuq.data.geometry import VolumeGeometry
from denseuq.report.canvas import CELL
from denseuq.uncertainty.maps import Maps, planes_of, sets_of

PLANES = ("axial", "coronal", "sagittal")  # across the axes that run upwards, backwards and leftwards
UNPLACED = ("across z", "across y", "across x")


class View(NamedTuple):
    """A view is a flat picture of a case: all of an image, or one slice of a volume."""

    title: str
    image: np.ndarray | None
    maps: Maps[np.ndarray]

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
    geometry = origin.geometry or VolumeGeometry(maps.total.shape, (1, 1, 1), (0, 0, 0), tuple(np.eye(3).flat))
    axis = geometry.upright_axes[plane]
    others = tuple(other for other in range(3) if other != axis)
    number = int(maps.total.sum(others, where=True if origin.valid is None else origin.valid).argmax())
    size = np.delete(np.take(maps.total.shape, geometry.upright_axes), plane)
    extents = size * np.delete(geometry.upright_spacing, plane)
    shown = np.rint(extents / extents.max() * max(CELL, *size)).clip(1).astype(int)
    rows, columns = (((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(size, shown, strict=True))
    if plane and origin.geometry:  # the head is at the top
        rows = rows[::-1]

    def cut(values: np.ndarray) -> np.ndarray:
        slab = values[(slice(None),) * axis + (slice(number, number + 1),)]
        return geometry.upright(slab).squeeze(plane)[rows[:, None], columns]

    flat = replace(maps, **{name: cut(values) for name, values in (planes_of(maps) | sets_of(maps)).items()})
    valid = None if origin.valid is None else cut(origin.valid)
    title = f"{(PLANES if origin.geometry else UNPLACED)[plane]}, {number + 1} of {maps.total.shape[axis]}"
    flat_origin = replace(origin, geometry=None, valid=valid, axes=2)
    return View(title, None if image is None else cut(image), flat.with_origin(flat_origin))
