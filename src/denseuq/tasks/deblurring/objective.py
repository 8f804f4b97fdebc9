"""Deblurring has the losses of DeepDeblur and MPRNet, on colours from 0 to 1. `training.pixel_loss` names one."""

from collections.abc import Iterable

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.networks.layers import constant_like, shrunk
from denseuq.tasks.objective import PixelLoss, RegressionObjective, TargetBatch
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Moments, planes_of

TYPICAL_ERROR = 0.04
FAINT_ERROR = 0.01
EPSILON = 1e-3
BLUR_TAPS = (0.05, 0.25, 0.4, 0.25, 0.05)


def l1(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).abs()


def mse(output: Tensor, target: Tensor) -> Tensor:
    """Return the squared error, scaled to the slope of `l1` at a typical error so that other terms weigh the same."""
    return (output - target).square() / (2 * TYPICAL_ERROR)


def psnr(output: Tensor, target: Tensor) -> Tensor:
    """Return at each pixel the logarithm of its image's squared error, with the slope of `mse` at a typical error.

    Under `mse` the most blurred patches decide all, and a network learns to spoil those that are nearly sharp.
    """
    squares = (output - target).square()
    logarithm = (squares.mean((-3, -2, -1), keepdim=True) / FAINT_ERROR**2).log1p()
    return (logarithm * (TYPICAL_ERROR**2 + FAINT_ERROR**2) / (2 * TYPICAL_ERROR)).expand_as(squares)


def charbonnier(output: Tensor, target: Tensor) -> Tensor:
    return ((output - target).square() + EPSILON**2).sqrt()


PIXEL_LOSSES = {"l1": l1, "mse": mse, "psnr": psnr, "charbonnier": charbonnier}


def _blurred(image: Tensor) -> Tensor:
    taps = constant_like(image, BLUR_TAPS)
    return F.conv2d(F.pad(image, (2, 2, 2, 2), mode="replicate"), taps.outer(taps).expand(3, 1, 5, 5), groups=3)


def laplacian(image: Tensor) -> Tensor:
    """Return the finest level of a Laplacian pyramid, which is what halving and doubling the image loses."""
    kept = torch.zeros_like(image[:1, :1])
    kept[..., ::2, ::2] = 4
    with torch.autocast(image.device.type, enabled=False):
        return image - _blurred(_blurred(image) * kept)


class RestorationLoss(RegressionObjective):
    resampling = "image"
    loss_scale = 0.2
    langevin_unit = 0.01
    typical_error = TYPICAL_ERROR
    pixel_weight = 1.0

    def target_values(self, stored: Tensor) -> Tensor:
        return stored.permute(0, 3, 1, 2).float() / 255

    def to_output(self, values: Tensor) -> Tensor:
        return values

    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor:
        return l1(output, values)

    def chosen_pixel_loss(self, training: Training) -> PixelLoss:
        return PIXEL_LOSSES[training.pixel_loss] if training.pixel_loss else self.pixel_loss

    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        """Compare an output with the target at the output's size. The structural term is MPRNet's edge loss."""
        sharp = shrunk(target.values, output.shape)
        total = pixel_loss(output, sharp).mean()
        if training.structure_weight:
            total = total + training.structure_weight * charbonnier(laplacian(output), laplacian(sharp)).mean()
        return total

    def output_picture(self, output: Tensor) -> Tensor:
        return output

    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """Return the image with its colours last. The three share one variance."""
        return self.module_prediction(output.clamp(0, 1), variance)

    def module_prediction(self, output: Tensor, variance: Tensor | None) -> Draw:
        return Draw(output.movedim(1, 3), None if variance is None else variance.movedim(1, 3))

    def moments(self, weight_draws: Iterable[Iterable[Draw]]) -> Moments[Tensor]:
        mean, *spreads = planes_of(super().moments(weight_draws)).values()
        return Moments(mean, *(spread.mean(3) for spread in spreads))
