"""Small blocks that several networks use."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Part = TypeVar("Part", bound=nn.Module)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # the mean and the deviation of each colour
# Of the four levels of the small U-Net, as multiples of the first.
UNET_WIDTHS = (1, 1.5, 2, 3)


class ModuleList(nn.ModuleList, Generic[Part]):
    """torch's own, with the type of its members."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Part: ...  # type: ignore[override]

        def __iter__(self) -> Iterator[Part]: ...


def convolution(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resized(values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
    """To an exact size, never by a factor, so that odd sides meet at every skip connection."""
    if values.shape[-2:] == tuple(size[-2:]):
        return values
    return F.interpolate(values, size[-2:], mode="bilinear", align_corners=align_corners)


class Conv3x3(nn.Conv2d):
    """`networks.shortcuts` has a faster one, which takes its place for prediction."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=bias)

    def of_resized(self, values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
        return self(resized(values, size, align_corners=align_corners))


def normalised(image: Tensor) -> Tensor:
    """(batch, 3, height, width) in [0, 1], standardised with ImageNet's statistics."""
    # As whole rows of channels-last pixels: broadcasting over three values at a time is ten times slower.
    statistics = image.new_tensor(IMAGENET)
    mean, deviation = statistics[:, None, None].repeat(1, 1, image.shape[-1], 1).permute(0, 3, 1, 2)
    return (image - mean).div_(deviation)


def shrunk(values: Tensor, size: tuple[int, ...]) -> Tensor:
    """A level of an image pyramid: smoothed, so that it does not alias."""
    if values.shape[-2:] == tuple(size[-2:]):
        return values
    return F.interpolate(values, size[-2:], mode="bilinear", antialias=True)


def pooled(hidden: Tensor) -> Tensor:
    """(batch, 2 x channels): the mean, and the maximum, which lets one small object be heard."""
    return torch.cat([hidden.mean((2, 3)), hidden.amax((2, 3))], 1)


def summed(levels: Sequence[Tensor]) -> Tensor:
    """At the size of the first, which is the finest."""
    return reduce(lambda total, level: resized(total, level.shape) + level, reversed(levels))
