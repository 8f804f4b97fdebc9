"""A bilinear enlargement and then a 3x3 convolution, in the other order.

Both are linear. So each of the nine taps can mix the channels on the small grid, at a quarter of the cost, and be
enlarged and shifted afterwards.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

Size = tuple[int, ...]
Mixture = tuple[Tensor, Tensor, Tensor]  # a sparse matrix by rows: its columns, where each row starts, and its values


def _shifted_enlargements(small: int, large: int, align_corners: bool) -> sparse.csr_array:
    """(large, small x 3 taps) along one axis. A tap that falls outside reads zero."""
    enlarge = F.interpolate(torch.eye(small)[None], large, mode="linear", align_corners=align_corners)[0]
    return sparse.csr_array(F.pad(enlarge, (1, 1)).unfold(1, 3, 1).transpose(0, 1).flatten(1).numpy())


@lru_cache(8)
def _mixtures(small: Size, large: Size, align_corners: bool) -> list[Mixture]:
    """From (row, column, tap across, tap down), first across and then down, to the large (row, column)."""
    down, across = (_shifted_enlargements(*sides, align_corners) for sides in zip(small, large, strict=True))
    first = sparse.kron(sparse.eye_array(small[0]), sparse.kron(across, sparse.eye_array(3), "csr"), "csr")
    order = np.arange(first.shape[0]).reshape(small[0], large[1], 3).transpose(0, 2, 1).ravel()
    steps = [first[order], sparse.kron(down, sparse.eye_array(large[1]), "csr")]
    return [
        (
            torch.tensor(s.indices, dtype=torch.int32),
            torch.tensor(s.indptr[:-1], dtype=torch.int32),
            torch.tensor(s.data).float(),
        )
        for s in steps
    ]


def _mixed(rows: Tensor, mixtures: Sequence[Mixture]) -> Tensor:
    for columns, starts, values in mixtures:
        rows = F.embedding_bag(columns, rows, starts, mode="sum", per_sample_weights=values)
    return rows


def transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) -> (inputs, tap across, tap down, outputs)."""
    return weight.permute(1, 3, 2, 0).contiguous()


def convolve(batch: Tensor, kernel: Tensor, bias: Tensor | None, large: Size, align_corners: bool) -> Tensor:
    """(batch, height, width, inputs) -> (batch, *large, outputs)."""
    result = batch.new_empty(len(batch), large[0] * large[1], kernel.shape[-1])
    for image, place in zip(batch, result, strict=True):
        taps = (image.flatten(0, 1) @ kernel.flatten(1)).view(-1, kernel.shape[-1])
        torch.add(
            _mixed(taps, _mixtures(image.shape[:2], large, align_corners)),
            0 if bias is None else bias,
            out=place,
        )
    return result.unflatten(1, large)
