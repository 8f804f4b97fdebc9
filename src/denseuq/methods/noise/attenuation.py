"""In loss attenuation (Eq. 8-12), a head learns a temperature T that discounts the pixels it expects to get wrong."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.config.method import Attenuation
from denseuq.methods.noise.base import NoiseHead
from denseuq.tasks.objective import Objective, PixelLoss

# A free log T would fall for ever on the pixels whose loss is zero.
LARGEST_FREE_LOG = 3


class Noise(NoiseHead):
    def __init__(self, settings: Attenuation, objective: Objective) -> None:
        self.settings = settings
        self.objective = objective

    def log_temperature(self, raw: Tensor) -> Tensor:
        if self.settings.temperature == "paper":
            return F.softplus(raw)  # T = exp(sigma^2), which cannot go below 1
        return LARGEST_FREE_LOG * torch.tanh(raw / LARGEST_FREE_LOG)

    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        log_t = self.log_temperature(raw)
        return lambda output, values: plain(output, values) * (-log_t).exp() + log_t  # Eq. 12

    def level(self, raw: Tensor) -> Tensor:
        """Return the paper's sigma^2, or else a free T, whose best value is the expected cross-entropy, in bits."""
        log_t = self.log_temperature(raw)
        return log_t if self.settings.temperature == "paper" else log_t.exp() / math.log(2)
