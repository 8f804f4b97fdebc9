"""A 3x3 convolution by Winograd's minimal filtering (Lavin and Gray).

A block of 4x4 outputs takes 36 products in place of 144, and one of 6x6 takes 64 in place of 324.
"""

import math
from functools import cache

import torch
from torch import Tensor

# By the side of a block. Points near 1 in size keep the rounding small.
POINTS = {4: (0, 1, -1, 0.5, -2), 6: (0, 1, -1, 0.5, -2, -0.5, 2)}
# Larger blocks need more of them before they pay.
PIXELS_FOR_LARGE_BLOCKS = 6000
BLOCKS_AT_ONCE = 512


def block_side(pixels: int) -> int:
    return 6 if pixels >= PIXELS_FOR_LARGE_BLOCKS else 4


@cache
def _transforms(side: int) -> list[Tensor]:
    """Of the kernel, the input and the output, each on both axes at once."""

    def evaluation(terms: int) -> Tensor:
        """A polynomial's values at the points and at infinity, from its coefficients."""
        finite = torch.tensor(POINTS[side], dtype=torch.float64)[:, None] ** torch.arange(terms)
        return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])

    matrices = evaluation(3), evaluation(side + 2).inverse().T.contiguous(), evaluation(side).T.contiguous()
    return [torch.kron(matrix, matrix).float() for matrix in matrices]


def transformed(weight: Tensor, side: int) -> Tensor:
    """(outputs, inputs, 3, 3) -> (products, inputs, outputs)."""
    outputs, inputs = weight.shape[:2]
    return (_transforms(side)[0] @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)


def convolve(batch: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """(batch, height, width, inputs) -> (batch, height, width, outputs), padded with zeros."""
    (images, height, width, inputs), (count, _, outputs) = batch.shape, kernel.shape
    side = math.isqrt(count) - 2
    _, into, back = _transforms(side)
    rows, columns = math.ceil(height / side), math.ceil(width / side)
    windows = (
        _framed(batch, side * rows, side * columns).unfold(1, side + 2, side).unfold(2, side + 2, side).movedim(3, -1)
    )
    result = batch.new_empty(images, rows, side, columns, side, outputs)
    # Small images share a product, which reads the kernel once. Large ones go in strips, which stay in the cache.
    together, strips = max(BLOCKS_AT_ONCE // (rows * columns), 1), math.ceil(rows * columns / BLOCKS_AT_ONCE)
    sources, places = (
        [s for group in whole.split(together) for s in group.chunk(strips, 1)] for whole in (windows, result)
    )
    for source, place in zip(sources, places, strict=True):
        blocks = source.reshape(-1, count, inputs)
        products = torch.bmm(torch.bmm(into.expand(len(blocks), -1, -1), blocks).transpose(0, 1), kernel)
        if bias is not None:  # the product at the point (1, 1) enters every output with a weight of 1
            products[side + 3] += bias
        found = (back @ products.view(count, -1)).view(side, side, *source.shape[:3], outputs)
        place.copy_(found.permute(2, 3, 0, 4, 1, 5))
    return result.view(images, side * rows, side * columns, outputs)[:, :height, :width]


def _framed(batch: Tensor, height: int, width: int) -> Tensor:
    """Filled up to that size, and with a border of one more zero."""
    framed = batch.new_empty(len(batch), height + 2, width + 2, batch.shape[3])
    bottom, right = batch.shape[1] + 1, batch.shape[2] + 1
    framed[:, 0] = framed[:, bottom:] = framed[:, :, 0] = framed[:, :, right:] = 0
    framed[:, 1:bottom, 1:right] = batch
    return framed
