"""Random crops, rotations and colour changes of a whole batch, on its device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Augment


def augmented(image: Tensor, target: Tensor, settings: Augment) -> tuple[Tensor, Tensor]:
    """Both are (batch, channels, height, width). Flips happen on reading, where cached features can follow."""
    if settings.crop or settings.rotate:
        grid = _random_grid(image, settings)
        image, target = (F.grid_sample(x, grid, padding_mode="border", align_corners=False) for x in (image, target))
    if settings.colour:
        brightness, contrast, saturation = 1 + settings.colour * _uniform(image, 3)[..., None, None, None]
        image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
        image = torch.lerp(image.mean((1, 2, 3), keepdim=True), image, contrast)
        image = (image * brightness).clamp(0, 1)
    return image.contiguous(memory_format=torch.channels_last), target


def _uniform(image: Tensor, count: int) -> Tensor:
    """(count, batch) between -1 and 1."""
    return torch.rand(count, len(image), device=image.device) * 2 - 1


def _random_grid(image: Tensor, settings: Augment) -> Tensor:
    cut, turn, across, down = _uniform(image, 4)
    scale, angle = 1 - settings.crop * cut.abs(), turn * math.radians(settings.rotate)
    cos, sin, aspect = scale * angle.cos(), scale * angle.sin(), image.shape[-2] / image.shape[-1]
    affine = torch.stack([cos, -sin * aspect, across * (1 - scale), sin / aspect, cos, down * (1 - scale)], 1)
    return F.affine_grid(affine.view(-1, 2, 3), list(image.shape), align_corners=False)
