"""Cutting a large image into overlapping tiles, of which only the middles are kept."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

# Left unused at each inner edge of a tile. Tiles start at multiples of 8, so their strides meet the image's.
MARGIN = 80
# Whole tiles leave this share of their side unused instead.
WHOLE_MARGIN = 1 / 8

Window = tuple[slice, slice]


def _spans(length: int, tile: int, whole: bool) -> Iterator[tuple[slice, slice]]:
    """Yield what each tile along one axis reads, and what is kept of it."""
    kept = 0
    margin = round(tile * WHOLE_MARGIN) if whole else MARGIN
    while kept < length:
        start = max(min(kept - margin, length - tile) if whole else kept - margin, 0)
        end = length if start + tile >= length else start + tile - margin
        yield slice(start, min(start + tile, length)), slice(kept, end)
        kept = end


def tiles(size: tuple[int, ...], tile: int, whole: bool = False) -> Iterator[tuple[Window, Window, Window]]:
    """Yield for each tile the part of the image to read, the part to keep, and where that lies in the tile.

    With `whole`, the last tile of a row or a column moves back and is not cut short.
    """
    for rows, columns in product(_spans(size[0], tile, whole), _spans(size[1], tile, whole)):
        top, left = (slice(kept.start - read.start, kept.stop - read.start) for read, kept in (rows, columns))
        yield (rows[0], columns[0]), (rows[1], columns[1]), (top, left)


def at_least(image: Tensor, side: int) -> Tensor:
    """Return the image, mirrored until it fills a tile if it is smaller, as for a patch in training."""
    for axis in -2, -1:
        if (length := image.shape[axis]) < side:
            places = torch.arange(side, device=image.device) % (2 * length)
            image = image.index_select(axis, torch.minimum(places, 2 * length - 1 - places))
    return image
