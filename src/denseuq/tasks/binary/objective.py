"""The structure loss of F3Net (Wei et al.), which section 4.2 adopts."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.uncertainty.draws import Draw, Measure

OUTPUT_CHANNELS = 1
MEASURE: Measure = "entropy"
LOSS_SCALE = LANGEVIN_UNIT = 1.0
TARGET_KIND = "mask"
EDGE_WINDOW = 31


def target_tensor(stored: Tensor) -> Tensor:
    return stored[:, None].float() / 255


def edge_weights(mask: Tensor) -> Tensor:
    """w = 1 + 5 |box31(m) - m|, the box zero-padded. Running sums make its cost independent of the window."""
    box = F.pad(mask, (EDGE_WINDOW // 2 + 1, EDGE_WINDOW // 2) * 2)
    for axis in (-1, -2):
        running, length = box.cumsum_(axis), mask.shape[axis]
        box = (running.narrow(axis, EDGE_WINDOW, length) - running.narrow(axis, 0, length)).div_(EDGE_WINDOW)
    return box.sub_(mask).abs_().mul_(5).add_(1)


def to_target(output: Tensor) -> Tensor:
    return torch.sigmoid(output)


def pictured(target: Tensor) -> Tensor:
    return target


def pixel_loss(output: Tensor, target: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(output, target, reduction="none")


def loss(
    logits: Tensor,
    target: Tensor,
    pixel_loss: Callable[[Tensor, Tensor], Tensor] = pixel_loss,
    structure_weight: float = 1,
) -> Tensor:
    """Weighted cross-entropy plus weighted IoU, of (batch, 1, height, width)."""
    weights, pixels = edge_weights(target), (1, 2, 3)
    cross_entropy = (weights * pixel_loss(logits, target)).sum(pixels) / weights.sum(pixels)
    weighted = weights * torch.sigmoid(logits)
    intersection = (weighted * target).sum(pixels)
    union = weighted.sum(pixels) + (weights * target).sum(pixels) - intersection
    return (cross_entropy + structure_weight * (1 - (intersection + 1) / (union + 1))).mean()


def prediction(output: Tensor, variance: Tensor | None = None) -> Draw:
    # In float32, every logit above 17 would give exactly 1.
    logits = output.double()
    if variance is not None:  # the probit approximation to the mean of a sigmoid under Gaussian noise
        logits = logits / (1 + math.pi / 8 * variance).sqrt()
    return Draw(torch.sigmoid(logits[:, 0]))
