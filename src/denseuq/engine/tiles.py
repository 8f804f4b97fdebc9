"""This module cuts a large image into overlapping tiles, and gives each the weights by which they blend."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

# Left unused at each inner edge of a tile. Tiles start at multiples of 8, so their strides meet the image's.
MARGIN = 80
# Whole tiles overlap by twice this share of their side instead. The middle half of that overlap is blended.
WHOLE_MARGIN = 1 / 8

Window = tuple[slice, ...]


class Span(NamedTuple):
    """A span is a tile's part of one axis."""

    read: slice
    kept: slice
    weights: np.ndarray  # of what is kept. Over all tiles they add up to 1


class Tile(NamedTuple):
    spans: tuple[Span, ...]

    @property
    def read(self) -> Window:
        return tuple(span.read for span in self.spans)

    @property
    def kept(self) -> Window:
        return tuple(span.kept for span in self.spans)

    @property
    def inside(self) -> Window:
        """Return where the part that is kept lies within the tile."""
        return tuple(slice(kept.start - read.start, kept.stop - read.start) for read, kept, _ in self.spans)

    @property
    def weights(self) -> np.ndarray:
        return reduce(np.multiply.outer, (span.weights for span in self.spans))


def spans(length: int, side: int, whole: bool, blend: bool = False) -> Iterator[Span]:
    """Yield each tile's span along one axis. With `whole`, the last moves back and is not cut short."""
    cut = 0
    margin = round(side * WHOLE_MARGIN) if whole else MARGIN
    reach = margin // 2 if blend else 0
    rise = ((np.arange(2 * reach) + 0.5) / max(2 * reach, 1)).astype(np.float32)
    while cut < length:
        start = max(min(cut - margin, length - side) if whole else cut - margin, 0)
        next_cut = length if start + side >= length else start + side - margin
        before = rise if cut else rise[:0]
        after = 1 - rise if next_cut < length else rise[:0]
        kept = slice(cut - len(before) // 2, next_cut + len(after) // 2)
        middle = np.ones(kept.stop - kept.start - len(before) - len(after), np.float32)
        yield Span(slice(start, min(start + side, length)), kept, np.concatenate([before, middle, after]))
        cut = next_cut


def tiles(size: Sequence[int], sides: Sequence[int], whole: bool = False, blend: bool = False) -> Iterator[Tile]:
    """Yield the tiles that cover an image or a volume. Without `blend`, each pixel is kept from just one."""
    return map(Tile, product(*(spans(*each, whole, blend) for each in zip(size, sides, strict=True))))
