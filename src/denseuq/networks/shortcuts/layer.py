"""A convolution that takes a shortcut inside `fixed_weights()`, where that is faster, and is else the usual one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.networks.layers import resized

# With fewer channels or pixels the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_PIXELS = 128, 400

PerImage = Callable[[Tensor], Tensor]  # a linear map of one (height, width, channels) image
_kernels: ContextVar[dict[Any, Tensor] | None] = ContextVar("kernels", default=None)


@contextmanager
def fixed_weights() -> Iterator[None]:
    """No weight changes inside, and none needs a gradient. Inputs still get theirs."""
    token = _kernels.set({})
    try:
        yield
    finally:
        _kernels.reset(token)


def _each(function: PerImage, batch: Tensor) -> Tensor:
    """One image at a time, so that the intermediate arrays stay in the cache."""
    images = [function(image) for image in batch.detach().permute(0, 2, 3, 1)]
    return (images[0].contiguous()[None] if len(images) == 1 else torch.stack(images)).permute(0, 3, 1, 2)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, batch: Tensor, bias: Tensor | None, function: PerImage, adjoint: PerImage) -> Tensor:
        context.adjoint, result = adjoint, _each(function, batch)
        # Detached, since autograd forbids changing a view in place, as a ReLU would.
        return (result if bias is None else result.add_(bias[:, None, None])).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _each(context.adjoint, gradient), None, None, None


class Conv3x3(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, dilation: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=bias)
        self._kept: dict[Any, Tensor] = {}

    def forward(self, values: Tensor) -> Tensor:
        if not self._takes_shortcut(values) or self.out_channels < FEWEST_CHANNELS:
            return super().forward(values)
        from denseuq.networks.shortcuts.winograd import convolve, transformed

        kernel = self._kernel("winograd", transformed)

        def adjoint(gradient: Tensor) -> Tensor:
            return convolve(gradient, kernel(True))

        return _Linear.apply(values, self._bias(), lambda image: convolve(image, kernel(False)), adjoint)

    def of_resized(self, values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
        if not self._takes_shortcut(values) or size[0] * size[1] < 3 * values[0, 0].numel():
            return self(resized(values, size, align_corners=align_corners))
        from denseuq.networks.shortcuts.enlarging import adjoint, convolve, transformed

        kernel, small = self._kernel("enlarging", transformed)(False), values.shape[-2:]
        return _Linear.apply(
            values,
            self._bias(),
            lambda image: convolve(image, kernel, size, align_corners),
            lambda gradient: adjoint(gradient, kernel, small, align_corners),
        )

    def _bias(self) -> Tensor | None:
        return None if self.bias is None else self.bias.detach()

    def _takes_shortcut(self, values: Tensor) -> bool:
        in_float32 = values.is_cpu and values.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        large = self.in_channels >= FEWEST_CHANNELS and values[0, 0].numel() >= FEWEST_PIXELS
        return _kernels.get() is not None and in_float32 and large and self.dilation == (1, 1)

    def _kernel(self, name: str, transform: PerImage) -> Callable[[bool], Tensor]:
        """backwards -> the transformed weights. Those of a layer that is not being trained are kept for good."""
        known, weight = _kernels.get() if self.weight.requires_grad else self._kept, self.weight.detach()
        assert known is not None

        def kernel(backwards: bool) -> Tensor:
            if (key := (name, backwards, weight.data_ptr(), weight._version)) not in known:
                known[key] = transform(weight.flip(2, 3).transpose(0, 1) if backwards else weight)
            return known[key]

        return kernel
