"""Features in any layout as (batch, channels, rows, columns)."""

import math

from torch import Tensor

LARGEST_STRIDE = 64
MOST_FURTHER_TOKENS = 8  # class and register tokens, which come before those of the patches


def as_grid(features: Tensor, size: tuple[int, ...]) -> Tensor | None:
    """From tokens, or from a grid with its channels first or last. None if they do not cover an image of `size`."""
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
    """Each with a stride that gives it."""
    strides = sorted(range(1, LARGEST_STRIDE + 1), key=int.bit_count, reverse=True)
    return {
        tuple(max(rounded(side / stride), 1) for side in size): stride
        for stride in strides
        for rounded in (math.floor, math.ceil)
    }
