"""Depth has the L1, gradient and SSIM loss on inverse depth (Alhashim and Wonka), which section 4.2 adopts.

A raw output is the logarithm of the depth, so that every draw is positive. Missing targets enter no term.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.networks.layers import resized
from denseuq.tasks.objective import PixelLoss, RegressionObjective, TargetBatch
from denseuq.uncertainty.decomposition import Draw

CENTRE = 3.0  # metres, at an output of zero
LARGEST_OUTPUT = 7  # from 3 mm to 3 km
# The loss compares 10 m / depth, with nearer targets taken as 0.1 m, and so spans 100.
UNIT_DEPTH = 10.0
NEAREST = 0.1
RANGE = 100
L1_WEIGHT = 0.1
SSIM_WINDOW = 11
SSIM_SIGMA = 1.5


def _metres(output: Tensor) -> Tensor:
    """Return the depth of a raw output. An output beyond the bound keeps its gradient, so that it can come back."""
    return CENTRE * (output.detach().clamp(-LARGEST_OUTPUT, LARGEST_OUTPUT) + (output - output.detach())).exp()


def _inverses(output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """Return the predicted and the true inverse depth."""
    return UNIT_DEPTH / _metres(output), UNIT_DEPTH / target.clamp_min(NEAREST)


def _filled(sums: Tensor, weights: Tensor) -> Tensor:
    """Return sums / weights, and fill each pixel that has no weight from ever coarser neighbourhoods."""
    means = sums / weights.clamp_min(1e-12)
    if max(sums.shape[-2:]) == 1:
        return means
    half = (sums.shape[-2] + 1) // 2, (sums.shape[-1] + 1) // 2
    coarse = _filled(F.adaptive_avg_pool2d(sums, half), F.adaptive_avg_pool2d(weights, half))
    return torch.where(weights > 0, means, resized(coarse, sums.shape))


def _smoothed(planes: Tensor) -> Tensor:
    """Sum under a Gaussian window. With every plane as a channel of one image, a CPU is several times faster."""
    taps = (-(torch.arange(SSIM_WINDOW, device=planes.device) - SSIM_WINDOW // 2).square() / (2 * SSIM_SIGMA**2)).exp()
    stacked = planes.reshape(1, -1, *planes.shape[-2:]).contiguous(memory_format=torch.channels_last)
    count = stacked.shape[1]
    across = F.conv2d(stacked, taps.expand(count, 1, 1, -1), padding="same", groups=count)
    down = F.conv2d(across, taps[:, None].expand(count, 1, -1, 1), padding="same", groups=count)
    return down.contiguous().view_as(planes)


def dissimilarity(x: Tensor, y: Tensor, known: Tensor) -> Tensor:
    """Return (1 - SSIM) / 2 at each pixel, from the known pixels of its window."""
    with torch.autocast(x.device.type, enabled=False):
        weight, y_mean, y_square = _smoothed(torch.stack([torch.ones_like(y), y, y * y]) * known)
        weight = weight.clamp_min(1e-6)
        y_mean = y_mean / weight
        y_square = y_square / weight
        x_mean, x_square, product = _smoothed(torch.stack([x, x * x, x * y]) * known) / weight
    means = x_mean.square() + y_mean.square()
    cross = x_mean * y_mean
    luminance = (2 * cross + (0.01 * RANGE) ** 2) / (means + (0.01 * RANGE) ** 2)
    structure = (2 * (product - cross) + (0.03 * RANGE) ** 2) / (x_square + y_square - means + (0.03 * RANGE) ** 2)
    return (1 - luminance * structure) / 2


class InverseDepthLoss(RegressionObjective):
    resampling = "nearest"
    loss_scale = 0.3
    langevin_unit = 0.04
    typical_error = 0.15
    pixel_weight = 0.33

    def target_values(self, stored: Tensor) -> Tensor:
        return stored[:, None].float()

    def to_output(self, values: Tensor) -> Tensor:
        return (values.clamp_min(NEAREST) / CENTRE).log()

    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor:
        predicted, true = _inverses(output, values)
        return L1_WEIGHT * (predicted - true).abs()

    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        known = target.labelled
        predicted, true = _inverses(output, target.values)
        structure = target.mean_of(dissimilarity(predicted, true, known))
        for axis in (-1, -2):
            steps = output.shape[axis] - 1
            both_known = known.narrow(axis, 0, steps) * known.narrow(axis, 1, steps)
            errors = (predicted - true).diff(dim=axis).abs()
            structure = structure + (errors * both_known).sum() / both_known.sum().clamp_min(1)
        return target.mean_of(pixel_loss(output, target.values)) + training.structure_weight * structure

    def output_picture(self, output: Tensor) -> Tensor:
        return torch.sigmoid(output)

    def target_picture(self, target: TargetBatch) -> Tensor:
        """Return the picture with its gaps filled, since a laser's depths are too sparse to judge by themselves."""
        return self.output_picture(_filled(self.to_output(target.values) * target.labelled, target.labelled))

    def blank_unlabelled(self, target: TargetBatch, picture: Tensor) -> Tensor:
        return picture

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """Return metres and square metres. To first order, noise on the logarithm is that share of the depth."""
        metres = _metres(output[:, 0].double())
        return Draw(metres, None if variance is None else metres.square() * variance[:, 0])

    def raw_module_output(self, output: Tensor) -> Tensor:
        """Return the log depth. Depths that are too near or negative keep their gradient, so that they can rise."""
        return ((output.detach().clamp_min(NEAREST) + (output - output.detach())) / CENTRE).log()

    def module_prediction(self, output: Tensor, variance: Tensor | None) -> Draw:
        return Draw(output[:, 0], None if variance is None else variance[:, 0])
