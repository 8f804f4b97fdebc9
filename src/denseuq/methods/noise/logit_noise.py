"""In Kendall and Gal's sampled-logit loss, a head learns the variance of Gaussian noise on the output.

This is Eq. 22. For classes it learns one variance for each pixel, where they learn one for each class. It is that of
the difference between any two logits, so two classes give the same maps as a mask.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import LogitNoise
from denseuq.methods.noise.base import NoiseHead
from denseuq.tasks.objective import Objective, PixelLoss


class Noise(NoiseHead):
    """The variance is that of the difference between two classes' logits, which a mask's one logit already is."""

    def __init__(self, settings: LogitNoise, objective: Objective) -> None:
        self.settings = settings
        self.objective = objective
        self._per_logit = math.sqrt(0.5) if objective.likelihood == "categorical" else 1

    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        def loss(output: Tensor, values: Tensor) -> Tensor:
            """Return -log of the mean likelihood, which is not the mean of the losses."""
            noise = torch.randn(self.settings.samples, *output.shape, device=output.device)
            losses = plain(torch.addcmul(output, self._per_logit * F.softplus(raw), noise), values)
            return math.log(len(noise)) - torch.logsumexp(-losses, 0)

        return loss

    def level(self, raw: Tensor) -> Tensor:
        return F.softplus(raw).square()

    def output_variance(self, raw: Tensor) -> Tensor:
        return self.level(raw)
