"""A bilinear enlargement and then a 3x3 convolution can be done in the other order, since both are linear.

Each of the nine taps mixes the channels on the small grid, at a quarter of the cost, and is enlarged and shifted
afterwards. The wide tensor at the large size is then never made.
"""

from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.networks.layers import resized

TAPS = 3
# With fewer channels, moving the taps costs more than mixing on the small grid saves.
FEWEST_INPUTS = 128


class EnlargingConv(nn.Conv2d):
    """This 3x3 convolution first enlarges its input to a given size."""

    def __init__(self, inputs: int, outputs: int, *, align_corners: bool) -> None:
        super().__init__(inputs, outputs, TAPS, padding=1)
        self.align_corners = align_corners
        self.mixes_first = inputs >= FEWEST_INPUTS

    def forward(self, values: Tensor, size: tuple[int, ...]) -> Tensor:  # type: ignore[override]
        # In float32, a GPU's tensor cores run a convolution but not a matrix product.
        if not self.mixes_first or (values.is_cuda and values.dtype == torch.float32):
            return super().forward(resized(values, size, align_corners=self.align_corners))
        assert self.bias is not None
        batch, inputs, rows, columns = values.shape
        height, width = size
        kernel = self.weight.permute(3, 1, 2, 0).reshape(TAPS, inputs, -1)  # tap across, input, (tap down, output)
        mixed = torch.bmm(values.permute(3, 0, 2, 1).reshape(1, -1, inputs).expand(TAPS, -1, -1), kernel)
        wide = _enlarge_taps(mixed.view(1, TAPS * columns, -1), columns, width, self.align_corners, False)
        by_row = wide.view(width, batch, rows, TAPS, -1).permute(1, 3, 2, 0, 4).reshape(batch, TAPS * rows, -1)
        whole = _enlarge_taps(by_row, rows, height, self.align_corners, False).view(batch, height, width, -1)
        return (whole + self.bias.to(whole.dtype)).permute(0, 3, 1, 2)


def enlarge_first(model: nn.Module) -> None:
    """Put every such layer of a model back into the plain order, which needs only standard operators."""
    for layer in model.modules():
        if isinstance(layer, EnlargingConv):
            layer.mixes_first = False


# An operator of our own, so that its gradient is a gather too. Torch's scatters, with atomic additions on a GPU.
@torch.library.custom_op("denseuq::enlarge_taps", mutates_args=())
def _enlarge_taps(lines: Tensor, small: int, large: int, align_corners: bool, transposed: bool) -> Tensor:
    """Enlarge each tap's lines, shift them and add them up: (batch, taps x small, values) to (batch, large, values).

    With `transposed`, it applies the transpose of that linear map.
    """
    batch, _, length = lines.shape
    sources, starts, weights = _sparse_map(batch, small, large, align_corners, transposed, lines.dtype, lines.device)
    flat = lines.detach().reshape(-1, length)
    return F.embedding_bag(sources, flat, starts, mode="sum", per_sample_weights=weights).view(batch, -1, length)


@_enlarge_taps.register_fake
def _empty_result(lines: Tensor, small: int, large: int, align_corners: bool, transposed: bool) -> Tensor:
    return lines.new_empty(len(lines), TAPS * small if transposed else large, lines.shape[-1])


def _keep_the_map(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.map = inputs[1:]


def _gradient(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    *sides, transposed = ctx.map
    return _enlarge_taps(gradient, *sides, not transposed), None, None, None, None


_enlarge_taps.register_autograd(_gradient, setup_context=_keep_the_map)


@lru_cache(64)
@torch.inference_mode(False)
def _sparse_map(
    batch: int, small: int, large: int, align_corners: bool, transposed: bool, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the lines that each result reads, where each result's list starts, and the weights of those lines."""
    enlargement = F.interpolate(torch.eye(small, dtype=torch.float64)[None], large, None, "linear", align_corners)[0]
    if dtype == torch.bfloat16:  # which holds these steps exactly, so that two neighbours' weights still sum to 1
        enlargement = (enlargement * 256).round() / 256
    # A tap that falls outside reads zero.
    matrix = F.pad(enlargement, (1, 1)).unfold(1, large, 1).transpose(0, 1).flatten(0, 1)
    if not transposed:
        matrix = matrix.T
    results, sources = matrix.nonzero(as_tuple=True)
    counts = results.bincount(minlength=len(matrix)).repeat(batch)
    of_the_batch = (sources + matrix.shape[1] * torch.arange(batch)[:, None]).flatten()
    weights = matrix[results, sources].repeat(batch)
    return of_the_batch.to(device), (counts.cumsum(0) - counts).to(device), weights.to(device, dtype)
