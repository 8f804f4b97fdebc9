"""Several networks share these small blocks."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Part = TypeVar("Part", bound=nn.Module)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))  # the mean and the deviation of each colour
# The widths of the small U-Net's four levels, as multiples of the first.
UNET_WIDTHS = (1, 1.5, 2, 3)
LARGEST_STRIDE = 64
MOST_FURTHER_TOKENS = 8  # class and register tokens, which come before those of the patches


class ModuleList(nn.ModuleList, Generic[Part]):
    """This is torch's own list of modules, with the type of its members."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Part: ...  # type: ignore[override]

        def __iter__(self) -> Iterator[Part]: ...


def conv_bn_relu(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def resized(values: Tensor, size: tuple[int, ...], *, align_corners: bool = False) -> Tensor:
    """Resize bilinearly to an exact size, never by a factor, so that odd sides meet at every skip connection."""
    if values.shape[-2:] == tuple(size[-2:]):
        return values
    return interpolated(values, size=size[-2:], mode="bilinear", align_corners=align_corners)


def interpolated(values: Tensor, **options: Any) -> Tensor:
    """Call `F.interpolate` in the values' own type. CUDA's autocast would make it float32, and every sum after it."""
    if not values.is_cuda:
        return F.interpolate(values, **options)
    with torch.autocast("cuda", enabled=False):
        return F.interpolate(values, **options)


def constant_like(like: Tensor, numbers: Sequence[Any]) -> Tensor:
    """Return the numbers with the type and the device of a tensor. `new_tensor` would wait until a GPU is idle."""
    return torch.tensor(numbers, dtype=like.dtype).to(like.device, non_blocking=True)


def padded(image: Tensor, multiple: int) -> Tensor:
    """Pad the bottom and the right. Repeating the edge works on a side of one pixel, as reflecting does not."""
    return F.pad(image, (0, -image.shape[-1] % multiple, 0, -image.shape[-2] % multiple), mode="replicate")


def padded_to(values: Tensor, size: Sequence[int], value: float) -> Tensor:
    """Pad the end of each axis in space with a value, up to this size."""
    lacking = [side - length for side, length in zip(size, values.shape[2:], strict=True)]
    return F.pad(values, [amount for each in reversed(lacking) for amount in (0, each)], value=value)


def cropped(values: Tensor, size: tuple[int, ...]) -> Tensor:
    return values[..., : size[0], : size[1]]


def halved(size: tuple[int, ...]) -> tuple[int, ...]:
    """Return the (height, width) that a stride of 2 leaves."""
    return tuple((side + 1) // 2 for side in size[-2:])


def colour_shares(like: Tensor, channels: int) -> Tensor:
    """Return each channel's share of each of three colours. A colour is the mean of a third of the channels."""
    return F.adaptive_avg_pool1d(torch.eye(channels, dtype=like.dtype, device=like.device), 3).T


def normalised(image: Tensor) -> Tensor:
    """Standardise (batch, 3, height, width) images in [0, 1] with ImageNet's statistics.

    Any other number of channels is first mixed to three colours.
    """
    if image.shape[1] != 3:
        image = F.conv2d(image, colour_shares(image, image.shape[1])[..., None, None]).to(image.dtype)
    # As whole rows of channels-last pixels: broadcasting over three values at a time is ten times slower.
    statistics = constant_like(image, IMAGENET)
    mean, deviation = statistics[:, None, None].repeat(1, 1, image.shape[-1], 1).permute(0, 3, 1, 2)
    return (image - mean).div_(deviation)


def shrunk(values: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resize with smoothing, as for a level of an image pyramid, so that nothing aliases."""
    if values.shape[-2:] == tuple(size[-2:]):
        return values
    return F.interpolate(values, size[-2:], mode="bilinear", antialias=True)


def global_pool(hidden: Tensor) -> Tensor:
    """Return each channel's mean and then its maximum, which lets a small object be heard: (batch, 2 x channels)."""
    return torch.cat([hidden.mean((2, 3)), hidden.amax((2, 3))], 1)


def levels_of(stages: Iterable[nn.Module], values: Tensor) -> list[Tensor]:
    """Run the stages one after another, and return the output of each."""
    levels = [values]
    for stage in stages:
        levels.append(stage(levels[-1]))
    return levels[1:]


def sum_levels(levels: Sequence[Tensor]) -> Tensor:
    """Return the sum of the levels at the size of the first, which is the finest."""
    return reduce(lambda total, level: resized(total, level.shape) + level, reversed(levels))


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
