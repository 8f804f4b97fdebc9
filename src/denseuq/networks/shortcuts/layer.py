"""Faster convolutions for a model whose weights will no longer change. They differ only in their rounding."""

import torch
from torch import Tensor, nn

from denseuq.networks.layers import Conv3x3
from denseuq.networks.shortcuts import enlarging, winograd

# With fewer channels or pixels the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_PIXELS = 128, 240


def swap_in_shortcuts(model: nn.Module) -> None:
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is Conv3x3 and layer.in_channels >= FEWEST_CHANNELS and layer.dilation == (1, 1):
                setattr(parent, name, FastConv3x3(layer))


class FastConv3x3(Conv3x3):
    def __init__(self, plain: Conv3x3) -> None:
        with torch.device("meta"):
            super().__init__(plain.in_channels, plain.out_channels)
        self.weight, self.bias = plain.weight, plain.bias
        self._kernels: dict[int | str, Tensor] = {}

    def forward(self, values: Tensor) -> Tensor:
        if not _gains(values) or self.out_channels < FEWEST_CHANNELS:
            return super().forward(values)
        side = winograd.block_side(values[0, 0].numel())
        if side not in self._kernels:
            self._kernels[side] = winograd.transformed(self.weight, side)
        return winograd.convolve(values.movedim(1, -1), self._kernels[side], self.bias).movedim(-1, 1)

    def of_resized(self, values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
        if not _gains(values) or size[0] * size[1] < 3 * values[0, 0].numel():
            return super().of_resized(values, size, align_corners=align_corners)
        if "enlarging" not in self._kernels:
            self._kernels["enlarging"] = enlarging.transformed(self.weight)
        kernel = self._kernels["enlarging"]
        return enlarging.convolve(values.movedim(1, -1), kernel, self.bias, size, align_corners).movedim(-1, 1)


def _gains(values: Tensor) -> bool:
    in_float32 = values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return in_float32 and not torch.is_grad_enabled() and values[:, 0].numel() >= FEWEST_PIXELS
