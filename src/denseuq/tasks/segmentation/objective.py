"""The structure loss of F3Net (Wei et al.), which section 4.2 adopts."""

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.uncertainty.draws import Draw, Measure

OUTPUT_CHANNELS = 1
MEASURE: Measure = "entropy"
EDGE_WINDOW = 31


def target_tensor(stored: Tensor) -> Tensor:
    return stored[:, None].float() / 255


def edge_weights(mask: Tensor) -> Tensor:
    """w = 1 + 5 |box31(m) - m|, the box zero-padded. Running sums make its cost independent of the window."""
    box = F.pad(mask, (EDGE_WINDOW // 2 + 1, EDGE_WINDOW // 2) * 2)
    for axis in (-1, -2):
        running, length = box.cumsum(axis), mask.shape[axis]
        box = (running.narrow(axis, EDGE_WINDOW, length) - running.narrow(axis, 0, length)) / EDGE_WINDOW
    return 1 + 5 * (box - mask).abs()


def loss(outputs: list[Tensor], target: Tensor) -> Tensor:
    """Weighted cross-entropy plus weighted IoU, summed over the outputs; each is (batch, 1, height, width)."""
    weights, pixels = edge_weights(target), (1, 2, 3)
    total = target.new_zeros(())
    for logits in outputs:
        per_pixel = F.binary_cross_entropy_with_logits(logits, target, reduction="none")
        cross_entropy = (weights * per_pixel).sum(pixels) / weights.sum(pixels)
        weighted = weights * torch.sigmoid(logits)
        intersection = (weighted * target).sum(pixels)
        union = weighted.sum(pixels) + (weights * target).sum(pixels) - intersection
        total = total + (cross_entropy + 1 - (intersection + 1) / (union + 1)).mean()
    return total


def prediction(outputs: list[Tensor]) -> Draw:
    # In float32, every logit above 17 would give exactly 1.
    return torch.sigmoid(outputs[0][:, 0].double()), None
