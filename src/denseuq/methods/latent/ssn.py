"""In the stochastic segmentation network (Monteiro et al., 2020), an image's logits are one low-rank Gaussian.

Here and in `mixture`, z weighs several outputs of one pass, so the memory grows with the classes times `size`. Unlike
the published network, ours has no diagonal covariance.
"""

import math
from dataclasses import replace

import torch
from torch import Tensor

from denseuq.config.method import Ssn
from denseuq.methods.latent.base import Fit, LatentModel, Settings, resampled
from denseuq.methods.passes import Pass, Terms, TrainingBatch
from denseuq.networks.split_network import Features


class OnePassLatent(LatentModel[Settings]):
    """This z weighs further outputs of one decoder pass, so that a draw costs only a matrix product.

    The network gives a centre, and an offset from it for each number of z.
    """

    @property
    def gain(self) -> float:
        """Return the factor on the offsets."""
        return self.objective.langevin_unit

    def bind(self, drawn: Pass) -> Pass:
        whole, *early = drawn.decode(None)
        parts = whole.float().unflatten(1, (1 + self.settings.size, -1))
        shape = parts.shape[2:]
        centre = parts[:, 0].flatten(1)
        offsets = parts[:, 1:].flatten(2)

        def decode(z: Tensor | None) -> list[Tensor]:
            assert z is not None
            weights = self.gain * z.float().unflatten(0, (-1, len(whole))).transpose(0, 1)
            with torch.autocast(z.device.type, enabled=False):
                outputs = torch.baddbmm(centre[:, None], weights, offsets)
            return [outputs.transpose(0, 1).reshape(-1, *shape), *early]

        return replace(drawn, decode=decode)


class Latent(OnePassLatent[Ssn]):
    @property
    def gain(self) -> float:
        """Make all offsets together start as strong as one. Stronger ones stay behind as noise on sure pixels."""
        return super().gain / math.sqrt(self.settings.size)

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """Draw one sample by its likelihood. On average, its mask has the gradient of the log mean likelihood."""
        zs = torch.randn(self.settings.samples, len(batch.indices), self.settings.size, device=batch.indices.device)
        return resampled(zs, -self.settings.evidence * fit.each(zs)), {}
