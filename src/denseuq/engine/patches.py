"""This module cuts what one training example shows out of an image, a raster or a volume."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from denseuq.config.recipe import NetworkSettings
from denseuq.data.images import Size, resize_channels
from denseuq.data.intensities import GREY
from denseuq.engine.slices import neighbours_of
from denseuq.tasks.targets import Targets

# This share of a scan's patches is centred on an object, since most others show none.
ON_OBJECTS = 1 / 3
GOLDEN = (5**0.5 - 1) / 2


class View(NamedTuple):
    """A view says how one image is read. Each number runs from 0 to 1."""

    flipped: bool = False
    place: Sequence[float] = (0.5, 0.5)  # how far down and across its patch lies
    annotator: float = 0  # how far down the list of its annotators the chosen one stands
    axis: float = 0  # how far down the list of a volume's axes the one stands along which it is cut
    depth: float = 0.5  # how far along that axis
    focus: float = 1  # below `ON_OBJECTS`, how far down the list of a scan's objects its centre stands

    @classmethod
    def plain(cls, index: int) -> Self:
        """Return the view of an image that nothing is drawn for. The slices of many such are spread evenly."""
        return cls(depth=(index * GOLDEN + 0.5) % 1)


def mirrored_patch(array: np.ndarray, patch: Size, place: Sequence[float]) -> np.ndarray:
    """Return the patch at `place`, which runs from 0 to 1 down and across. A smaller image is mirrored to fill it."""
    part = array[*map(_span, array.shape, patch, place)]
    return np.pad(part, _lacking(part, patch), "symmetric")


def patch_of_scan(
    image: np.ndarray,
    stored: Mapping[str, np.ndarray],
    objects: np.ndarray,
    view: View,
    patch: Size | None,
    network: NetworkSettings,
    targets: Targets,
) -> list[np.ndarray]:
    """Return a patch or a slice of a scan, its target's values and its labelled pixels, and read no more than those.

    `stored` holds the arrays of the target, and `objects` the places of some of its objects' pixels.
    """
    scans = network.scans
    assert scans
    is_focused = view.focus < ON_OBJECTS and len(objects)
    centre = objects[int(view.focus / ON_OBJECTS * len(objects))].tolist() if is_focused else None
    arrays = {"image": image, **stored}
    if view.flipped:  # from side to side, whichever way a volume is then cut
        arrays = {name: np.flip(array, scans.axes - 1) for name, array in arrays.items()}
        centre = centre and [*centre[:-1], image.shape[scans.axes - 1] - 1 - centre[-1]]
    image = arrays.pop("image")[None]
    shown = [0]
    if scans.sliced_axes:
        axis = scans.sliced_axes[int(view.axis * len(scans.sliced_axes))]
        image = np.moveaxis(image[0], axis, 0)
        place = centre.pop(axis) if centre else int(view.depth * len(image))
        shown = neighbours_of([place], scans.neighbours, len(image))[0].tolist()
        arrays = {name: np.moveaxis(array, axis, 0)[place] for name, array in arrays.items()}
    size = image.shape[1:3]
    is_resized = bool(network.size and network.size != size)
    window = _window(size, None if is_resized else patch, view.place, centre)
    planes = np.moveaxis(image[:, *window][shown], 0, 3)
    planes = planes.reshape(*planes.shape[:2], -1)
    target = targets.unpack({name: array[window] for name, array in arrays.items()})
    if network.size and is_resized:
        planes = resize_channels(planes.astype(np.float32), network.size).astype(np.float16)
        target = targets.resize(target, network.size)
    parts = [planes, *target.only()]
    if not patch:
        return parts
    parts = [part[*map(_span, part.shape, patch, view.place)] for part in parts]
    fills = GREY, 0, False
    return [np.pad(part, _lacking(part, patch), constant_values=fill) for part, fill in zip(parts, fills, strict=True)]


def _window(size: Size, patch: Size | None, place: Sequence[float], centre: Sequence[int] | None) -> tuple[slice, ...]:
    """Return a patch's rows and columns. Any `centre` lies in its middle half, as far as the image allows."""
    if not patch:
        return slice(None), slice(None)
    if not centre:
        return tuple(map(_span, size, patch, place))
    starts = np.subtract(centre, np.multiply(patch, 0.25 + 0.5 * np.array(place))).astype(int)
    starts = starts.clip(0, np.subtract(size, patch).clip(0))
    return tuple(slice(start, start + side) for start, side in zip(starts.tolist(), patch, strict=True))


def _span(length: int, side: int, place: float) -> slice:
    start = int(place * (max(length - side, 0) + 1))
    return slice(start, start + side)


def _lacking(part: np.ndarray, patch: Size) -> list[tuple[int, int]]:
    return [(0, patch[0] - part.shape[0]), (0, patch[1] - part.shape[1]), *((0, 0) for _ in part.shape[2:])]
