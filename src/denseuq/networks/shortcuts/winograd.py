"""A 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray): 36 products for 16 outputs, in place of 144."""

import math

import torch
from torch import Tensor

OUT, IN = 4, 6
# With a half in place of the usual 2 among these points, the rounding error is a few times smaller.
POINTS = (0, 1, -1, 0.5, -2)


def _evaluation(terms: int) -> Tensor:
    """(IN, terms): a polynomial's values at the points and at infinity, from its coefficients."""
    finite = torch.tensor(POINTS, dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([finite, torch.eye(terms, dtype=torch.float64)[-1:]])


def _on_both_axes(matrix: Tensor) -> Tensor:
    return torch.kron(matrix.contiguous(), matrix.contiguous()).float()


_KERNEL, _INPUT, _OUTPUT = map(_on_both_axes, (_evaluation(3), _evaluation(IN).inverse().T, _evaluation(OUT).T))


def transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (36, inputs, outputs)."""
    outputs, inputs = weight.shape[:2]
    return (_KERNEL @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)


def convolve(image: Tensor, kernel: Tensor) -> Tensor:
    """(height, width, inputs) -> (height, width, outputs), padded with zeros."""
    (height, width, inputs), outputs = image.shape, kernel.shape[-1]
    rows, columns = math.ceil(height / OUT), math.ceil(width / OUT)
    framed = torch.constant_pad_nd(image, (0, 0, 1, OUT * columns + 1 - width, 1, OUT * rows + 1 - height))
    tiles = framed.unfold(0, IN, OUT).unfold(1, IN, OUT).permute(3, 4, 0, 1, 2).reshape(IN * IN, -1)
    products = torch.bmm((_INPUT @ tiles).view(IN * IN, -1, inputs), kernel)
    blocks = (_OUTPUT @ products.view(IN * IN, -1)).view(OUT, OUT, rows, columns, outputs)
    return blocks.permute(2, 0, 3, 1, 4).reshape(OUT * rows, OUT * columns, outputs)[:height, :width]
