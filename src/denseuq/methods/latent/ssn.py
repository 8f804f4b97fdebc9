"""The stochastic segmentation network (Monteiro et al., 2020): an image's logits are one Gaussian of low rank."""

import math

import torch
from torch import Tensor

from denseuq.config.method import Ssn
from denseuq.methods.latent.base import Fit, resampled
from denseuq.methods.latent.one_pass import OnePassLatent
from denseuq.methods.passes import Terms, TrainingBatch
from denseuq.networks.split_network import Features


class Latent(OnePassLatent[Ssn]):
    @property
    def gain(self) -> float:
        """All factors together start as strong as one. Stronger ones stay behind as noise on sure pixels."""
        return super().gain / math.sqrt(self.settings.size)

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """One sample, drawn by its likelihood. On average its mask has the gradient of their log mean likelihood."""
        zs = torch.randn(self.settings.samples, len(batch.indices), self.settings.size, device=batch.indices.device)
        return resampled(zs, -self.settings.evidence * fit.each(zs)), {}
