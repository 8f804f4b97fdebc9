"""A convolution that takes a shortcut inside `fixed_weights()`, where that is faster, and is else the usual one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.networks.layers import resized

# With fewer channels or pixels the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_PIXELS = 128, 240

Map = Callable[[Tensor], Tensor]
_kernels: ContextVar[dict[Any, Tensor] | None] = ContextVar("kernels", default=None)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """No weight changes inside, and none needs a gradient. Inputs still get theirs."""
    token = _kernels.set({})
    try:
        yield
    finally:
        _kernels.reset(token)


class _Affine(torch.autograd.Function):
    """`function` and its `adjoint` take and give their channels last."""

    @staticmethod
    def forward(context: Any, batch: Tensor, function: Map, adjoint: Map) -> Tensor:
        context.adjoint = adjoint
        # Detached, since autograd forbids changing a view in place, as a ReLU would.
        return function(batch.movedim(1, -1)).movedim(-1, 1).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.adjoint(gradient.movedim(1, -1)).movedim(-1, 1), None, None


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, dilation: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=bias)
        self._kept: dict[Any, Tensor] = {}

    def forward(self, values: Tensor) -> Tensor:
        if not self._takes_shortcut(values) or self.out_channels < FEWEST_CHANNELS:
            return super().forward(values)
        from denseuq.networks.shortcuts.winograd import block_side, convolve, transformed

        side = block_side(values[0, 0].numel())
        kernel = self._kernel(f"winograd {side}", lambda weight: transformed(weight, side))

        return _Affine.apply(
            values,
            lambda batch: convolve(batch, kernel(False), self.bias),
            lambda gradient: convolve(gradient, kernel(True)),
        )

    def of_resized(self, values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
        if not self._takes_shortcut(values) or size[0] * size[1] < 3 * values[0, 0].numel():
            return self(resized(values, size, align_corners=align_corners))
        from denseuq.networks.shortcuts.enlarging import adjoint, convolve, transformed

        kernel, small = self._kernel("enlarging", transformed)(False), values.shape[-2:]
        return _Affine.apply(
            values,
            lambda batch: convolve(batch, kernel, self.bias, size, align_corners),
            lambda gradient: adjoint(gradient, kernel, small, align_corners),
        )

    def _takes_shortcut(self, values: Tensor) -> bool:
        in_float32 = values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        large = self.in_channels >= FEWEST_CHANNELS and values[:, 0].numel() >= FEWEST_PIXELS
        return _kernels.get() is not None and in_float32 and large and self.dilation == (1, 1)

    def _kernel(self, name: str, transform: Map) -> Callable[[bool], Tensor]:
        """backwards -> the transformed weights. Those of a layer that is not being trained are kept for good."""
        known, weight = _kernels.get() if self.weight.requires_grad else self._kept, self.weight.detach()
        assert known is not None

        def kernel(backwards: bool) -> Tensor:
            if (key := (name, backwards, weight.data_ptr(), weight._version)) not in known:
                known[key] = transform(weight.flip(2, 3).transpose(0, 1) if backwards else weight)
            return known[key]

        return kernel
