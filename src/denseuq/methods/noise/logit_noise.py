"""Kendall and Gal's sampled-logit loss: a head learns the variance of Gaussian noise on the output."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.methods.noise.base import NoiseHead, PixelLoss


class Noise(NoiseHead):
    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            """-log of the mean likelihood, which is not the mean of the losses."""
            noise = torch.randn(self.settings.samples, *output.shape, device=output.device)
            losses = plain(output + F.softplus(raw) * noise, target.expand_as(noise))
            return math.log(len(noise)) - torch.logsumexp(-losses, 0)

        return loss

    def level(self, raw: Tensor) -> Tensor:
        return F.softplus(raw).square()

    def output_variance(self, raw: Tensor) -> Tensor:
        return self.level(raw)
