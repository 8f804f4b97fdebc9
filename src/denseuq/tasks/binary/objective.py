"""Masks are trained with the structure loss of F3Net (Wei et al.), which section 4.2 adopts."""

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.tasks.objective import Objective, PixelLoss, TargetBatch, bounded_logits, smoothing_share, under_noise
from denseuq.uncertainty.decomposition import Draw

EDGE_WINDOW = 31
EDGE_WEIGHT = 5


def _box_mean(values: Tensor) -> Tensor:
    """Return the mean over a zero-padded window. Running sums make its cost independent of the window."""
    box = F.pad(values, (EDGE_WINDOW // 2 + 1, EDGE_WINDOW // 2) * 2)
    for axis in (-1, -2):
        running = box.cumsum_(axis)
        length = values.shape[axis]
        box = (running.narrow(axis, EDGE_WINDOW, length) - running.narrow(axis, 0, length)).div_(EDGE_WINDOW)
    return box


def edge_weights(target: TargetBatch, weight: float | None = None) -> Tensor:
    """Return w = 1 + 5 |box31(m) - m|, or 0 without a label. An unlabelled neighbour counts as like the pixel."""
    mask, labelled = target
    if weight == 0:
        return labelled
    around = _box_mean(mask * labelled).addcmul_(_box_mean(1 - labelled), mask)
    return around.sub_(mask).abs_().mul_(EDGE_WEIGHT if weight is None else weight).add_(1).mul_(labelled)


def _structure_loss(output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
    """Return the weighted cross-entropy plus the weighted IoU loss, for each image."""
    weights = edge_weights(target, training.edge_weight)
    mask = target.values
    pixels = (-3, -2, -1)
    cross_entropy = (weights * pixel_loss(output, mask)).sum(pixels) / weights.sum(pixels).clamp_min(1)
    weighted = weights * torch.sigmoid(output)
    intersection = (weighted * mask).sum(pixels)
    union = weighted.sum(pixels) + (weights * mask).sum(pixels) - intersection
    return cross_entropy + training.structure_weight * (1 - (intersection + 1) / (union + 1))


class StructureLoss(Objective):
    resampling = "bilinear"

    def target_values(self, stored: Tensor) -> Tensor:
        return stored[:, None].float() / 255

    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(output, values.expand_as(output), reduction="none")

    def chosen_pixel_loss(self, training: Training) -> PixelLoss:
        if not (training.label_smoothing or training.guided_smoothing):
            return self.pixel_loss

        def smoothed(output: Tensor, values: Tensor) -> Tensor:
            share = smoothing_share(training, lambda: self.pixel_loss(output, output.sigmoid()), classes=2)
            return self.pixel_loss(output, values + share * (0.5 - values))

        return smoothed

    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        return _structure_loss(output, target, pixel_loss, training).mean()

    def image_losses(self, outputs: Tensor, target: TargetBatch, training: Training) -> Tensor:
        return _structure_loss(outputs, target, self.chosen_pixel_loss(training), training)

    def output_picture(self, output: Tensor) -> Tensor:
        return torch.sigmoid(output)

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        return Draw(torch.sigmoid(under_noise(output, variance)[:, 0]))

    def mask_of(self, output: Tensor) -> Tensor:
        return torch.sigmoid(output[:, 0].float())

    def sample_of(self, output: Tensor) -> Tensor:
        return output[:, 0] > 0

    def checked_module_output(self, output: Tensor) -> Tensor:
        logit = output.diff(dim=1) if output.shape[1] == 2 else output  # background and object
        return bounded_logits(super().checked_module_output(logit))
