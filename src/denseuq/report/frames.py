"""A frame says which pixels of a case the viewer shows, and which way up."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from denseuq.data.geometry import Geometry, VolumeGeometry
from denseuq.data.images import Size, resize

PLANES = ("axial", "coronal", "sagittal")  # across the axes that run upwards, backwards and leftwards
MOST_PIXELS = 2**21  # of an image, or of one slice
PIXELS_IN_A_CHUNK = 2**20  # the slices that a page loads at once
LONGEST_SIDE = 2**14  # of a picture that every browser can draw
THICKER = 1.5  # times the finest spacing, from which on the slices are shown as they were scanned


def middles(old: int, new: int) -> np.ndarray:
    """Return which of `old` pixels along a side lies at the middle of each of `new` ones."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


@dataclass(frozen=True)
class Frame:
    """A frame turns a case's stored arrays upright, and picks the pixels that the viewer shows.

    All tuples but `size` have an entry for any slices, for the rows and for the columns, in that order.
    """

    size: Size  # of the stored case
    axes: tuple[int, ...]  # the stored axis that each runs along
    is_reversed: tuple[bool, ...]
    shape: Size  # as it is shown
    aspect: float  # the true width over the true height
    plane: str = ""

    @classmethod
    def of(cls, size: Size, geometry: Geometry | None = None, most_pixels: int = MOST_PIXELS) -> Self:
        """Return the frame of a case. A volume stands upright, and all else stays as it is stored."""
        axes = list(range(len(size)))
        is_reversed = [False] * len(size)
        spacing = geometry.spacing[::-1] if isinstance(geometry, VolumeGeometry) else (1,) * len(size)
        plane = ""
        if isinstance(geometry, VolumeGeometry) and len(size) == 3:
            steps = geometry.upright_spacing
            across = int(np.argmax(steps)) if max(steps) >= THICKER * min(steps) else 0
            sides = [size[axis] for axis in geometry.upright_axes]
            across = sides.index(1) if 1 in sides else across
            places = [across, *(place for place in range(3) if place != across)]
            axes = [geometry.upright_axes[place] for place in places]
            is_reversed = [place in geometry.reversed_axes for place in places]
            is_reversed[1] ^= across > 0  # the head is at the top
            plane = PLANES[across]
        *slices, height, width = (size[axis] for axis in axes)
        aspect = width * spacing[axes[-1]] / (height * spacing[axes[-2]])
        factor = min(1, math.sqrt(most_pixels / (height * width)), LONGEST_SIDE / max(height, width))
        shape = (*slices, *(max(1, int(side * factor)) for side in (height, width)))
        return cls(size, tuple(axes), tuple(is_reversed), shape, aspect, plane)

    @property
    def slices(self) -> int:
        return math.prod(self.shape[:-2])

    @property
    def slices_in_a_chunk(self) -> int:
        height, width = self.shape[-2:]
        return max(1, min(PIXELS_IN_A_CHUNK // (height * width), LONGEST_SIDE // height))

    @property
    def chunks(self) -> list[slice]:
        step = self.slices_in_a_chunk
        return [slice(start, start + step) for start in range(0, self.slices, step)]

    def cut(self, values: np.ndarray, chunk: slice = slice(None)) -> np.ndarray:
        """Return the shown values of an array of any size, as (slices, rows, columns) and then any channels.

        Each is the nearest stored value and no blend, so that what the viewer reads out is in the file.
        """
        turned = self._turned(values)[chunk]
        for axis, shown in zip((1, 2), self.shape[-2:], strict=True):
            if (stored := turned.shape[axis]) != shown:
                turned = turned.take(middles(stored, shown), axis)
        return turned

    def cut_picture(self, pixels: np.ndarray, chunk: slice) -> np.ndarray:
        """Return a picture's slices one below the other. They are resized smoothly, since no value is read there."""
        turned = self._turned(pixels)[chunk]
        return np.concatenate([resize(np.ascontiguousarray(one), self.shape[-2:]) for one in turned])

    def _turned(self, values: np.ndarray) -> np.ndarray:
        turned = np.moveaxis(values, self.axes, range(len(self.axes)))
        turned = turned[tuple(slice(None, None, -1 if reverse else 1) for reverse in self.is_reversed)]
        return turned if len(self.axes) == 3 else turned[None]

    def shares_of(self, box: tuple[slice, ...], size: Size) -> list[list[float]]:
        """Return where a box in an array of this size starts and ends, as shares of the slices, rows and columns."""
        shares = [] if len(size) == 3 else [[0.0, 1.0]]
        for axis, reverse in zip(self.axes, self.is_reversed, strict=True):
            start = box[axis].start / size[axis]
            stop = box[axis].stop / size[axis]
            shares.append([1 - stop, 1 - start] if reverse else [start, stop])
        return shares

    def heaviest_slice(self, weights: np.ndarray) -> int:
        """Return the shown slice whose weights have the largest sum, or the middle one if all are 0."""
        sums = self._turned(weights).sum((1, 2)) if self.slices > 1 else np.zeros(1)
        return int(sums.argmax()) if sums.any() else self.slices // 2

    def plain(self) -> dict[str, Any]:
        """Return the frame as viewer.js reads it."""
        names = "zyx"[-len(self.size) :]
        stored = zip(self.axes, self.is_reversed, strict=True)
        return {
            "shape": [self.slices, *self.shape[-2:]],
            "axes": [{"name": names[axis], "size": self.size[axis], "isReversed": turn} for axis, turn in stored],
            "aspect": round(self.aspect, 5),
            "plane": self.plane,
            "slicesInAChunk": self.slices_in_a_chunk,
        }
