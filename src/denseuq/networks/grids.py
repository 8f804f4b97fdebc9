"""This module brings features in any layout to (batch, channels, rows, columns)."""

import math

from torch import Tensor

LARGEST_STRIDE = 64
MOST_FURTHER_TOKENS = 8  # class and register tokens, which come before those of the patches


def as_grid(features: Tensor, size: tuple[int, ...]) -> Tensor | None:
    """Return tokens, or a grid with its channels first or last, as a grid. Return None if they cover no such image."""
    grids = _grids(size)
    match features.shape:
        case _, _, rows, columns if (rows, columns) in grids:
            return features
        case _, rows, columns, _ if (rows, columns) in grids:
            return features.movedim(3, 1)
        case _, _, _, _:
            return features
        case _, tokens, _:
            fitting = [grid for grid in grids if 0 <= tokens - math.prod(grid) <= MOST_FURTHER_TOKENS]
            # Powers of two come first, and then the stride that leaves the fewest tokens over.
            grid = min(fitting, key=lambda grid: (grids[grid].bit_count() > 1, -math.prod(grid)), default=None)
            return None if grid is None else features[:, tokens - math.prod(grid) :].mT.unflatten(2, grid)
    return None


def _grids(size: tuple[int, ...]) -> dict[tuple[int, ...], int]:
    """Return each (rows, columns) that a stride makes of an image of this size, with a stride that gives it."""
    strides = sorted(range(1, LARGEST_STRIDE + 1), key=int.bit_count, reverse=True)
    return {
        tuple(max(rounded(side / stride), 1) for side in size): stride
        for stride in strides
        for rounded in (math.floor, math.ceil)
    }
