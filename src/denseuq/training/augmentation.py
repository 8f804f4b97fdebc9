"""Random crops, rotations, blur and colour changes of a whole batch, on its device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Augment
from denseuq.tasks.objective import Resampling, TargetBatch

REACH = 8  # pixels
STROKE_SHARE = 0.3


def augmented(
    image: Tensor, truth: TargetBatch, settings: Augment, kind: Resampling, *, is_scan: bool = False
) -> tuple[Tensor, TargetBatch]:
    """Return a batch after random changes. Flips are not among them, since they happen on reading."""
    target, labelled = truth
    if settings.reblur:
        chosen = _uniform(image, 1).abs().view(-1, 1, 1, 1) < settings.reblur
        image = torch.where(chosen, _shaken(target), image)
    if settings.turn:
        parts = image, target, labelled
        image, target, labelled = _turned(torch.cat(parts, 1)).split([part.shape[1] for part in parts], 1)
    if settings.crop or settings.rotate:
        grid = _random_grid(image, settings)
        image = F.grid_sample(image, grid, padding_mode="border", align_corners=False)
        mode, padding = ("nearest", "zeros") if kind == "nearest" else ("bilinear", "border")
        is_sparse = labelled.mean((1, 2, 3), keepdim=True) < 0.5
        target, share = (F.grid_sample(plane, grid, mode, padding, False) for plane in (target, labelled))
        # A blend with an unlabelled pixel has no label, unless that would erase scribbles.
        labelled = (share > torch.where(is_sparse, STROKE_SHARE, 0.999)).float()
        target = torch.where(is_sparse & (labelled > 0), target / share.clamp_min(STROKE_SHARE), target)
    pictures = [image, target] if kind == "image" else [image]
    if settings.swap_colours and not is_scan:
        order = _uniform(image, 3).T.argsort(1)[..., None, None]
        pictures = [picture.take_along_dim(order, 1) for picture in pictures]
    if settings.colour:
        brightness, contrast, saturation = 1 + settings.colour * _uniform(image, 3)[..., None, None, None]
        grey = image.mean((1, 2, 3), keepdim=True)
        if is_scan:  # its channels are no colours, and it has no black or white
            pictures = [torch.lerp(grey, image, contrast) * brightness]
        else:
            pictures = [torch.lerp(picture.mean(1, keepdim=True), picture, saturation) for picture in pictures]
            pictures = [(torch.lerp(grey, picture, contrast) * brightness).clamp(0, 1) for picture in pictures]
    target = pictures[1] if kind == "image" else target
    return pictures[0].contiguous(memory_format=torch.channels_last), TargetBatch(target, labelled)


def _shaken(sharp: Tensor) -> Tensor:
    """Blur each image as a camera would that moves along a random line, of up to twice REACH."""
    length, angle = _uniform(sharp, 2)[..., None, None]
    path = REACH * length * torch.linspace(-1, 1, 4 * REACH, device=sharp.device)
    offsets = torch.arange(-REACH, REACH + 1, device=sharp.device)[:, None]
    down, across = ((1 - (offsets - path * way(math.pi * angle)).abs()).clamp_min(0) for way in (torch.sin, torch.cos))
    kernels = (down @ across.mT / path.shape[-1]).repeat_interleave(3, 0)[:, None]
    framed = F.pad(sharp, (REACH,) * 4, "reflect").flatten(0, 1)[None].contiguous(memory_format=torch.channels_last)
    return F.conv2d(framed, kernels, groups=len(kernels)).reshape(sharp.shape)


def _turned(planes: Tensor) -> Tensor:
    """Turn images upside down and transpose square ones, at random. With flips, that gives all eight ways."""
    upside_down, transposed = _uniform(planes, 2)[..., None, None, None] > 0
    planes = torch.where(upside_down, planes.flip(-2), planes)
    return torch.where(transposed, planes.mT, planes) if planes.shape[-1] == planes.shape[-2] else planes


def _uniform(image: Tensor, count: int) -> Tensor:
    """Return random numbers from -1 to 1, shaped (count, batch)."""
    return torch.rand(count, len(image), device=image.device) * 2 - 1


def _random_grid(image: Tensor, settings: Augment) -> Tensor:
    cut, turn, across, down = _uniform(image, 4)
    scale = 1 - settings.crop * cut.abs()
    angle = turn * math.radians(settings.rotate)
    cos = scale * angle.cos()
    sin = scale * angle.sin()
    aspect = image.shape[-2] / image.shape[-1]
    affine = torch.stack([cos, -sin * aspect, across * (1 - scale), sin / aspect, cos, down * (1 - scale)], 1)
    return F.affine_grid(affine.view(-1, 2, 3), list(image.shape), align_corners=False)
