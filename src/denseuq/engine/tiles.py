"""Cutting a large image into overlapping tiles, of which only the middles are kept."""

from collections.abc import Iterator
from itertools import product

# Left unused at each inner edge of a tile. Tiles start at multiples of 8, so their strides meet the image's.
MARGIN = 80

Window = tuple[slice, slice]


def _spans(length: int, tile: int) -> Iterator[tuple[slice, slice]]:
    """What a tile reads, and what is kept of it."""
    kept = 0
    while kept < length:
        start = max(kept - MARGIN, 0)
        end = length if start + tile >= length else start + tile - MARGIN
        yield slice(start, min(start + tile, length)), slice(kept, end)
        kept = end


def tiles(size: tuple[int, ...], tile: int) -> Iterator[tuple[Window, Window, Window]]:
    """The part of the image to read, the part that it yields, and where that lies within the tile."""
    for rows, columns in product(_spans(size[0], tile), _spans(size[1], tile)):
        top, left = (slice(kept.start - read.start, kept.stop - read.start) for read, kept in (rows, columns))
        yield (rows[0], columns[0]), (rows[1], columns[1]), (top, left)
