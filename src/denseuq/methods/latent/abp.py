"""Alternating back-propagation (Eq. 26-30): each training image keeps a z, which Langevin steps move."""

import torch
from torch import Tensor

from denseuq.config.method import Abp
from denseuq.methods.langevin import langevin
from denseuq.methods.latent.base import LatentModel, Nll
from denseuq.methods.passes import Context, Terms, TrainingBatch
from denseuq.networks.seam import Features


class Latent(LatentModel[Abp]):
    chains: Tensor

    def __init__(self, settings: Abp, context: Context) -> None:
        super().__init__(settings, context)
        self.register_buffer("chains", torch.randn(context.images, settings.size))

    def posterior(self, features: Features, batch: TrainingBatch, nll: Nll) -> tuple[Tensor, Terms]:
        def energy(z: Tensor) -> Tensor:
            """-log p(y, z | x), whose gradient is Eq. 30 with `evidence` for 1 / sigma^2."""
            return self.settings.evidence * nll(z) + z.square().sum() / 2

        z, drift = langevin(self.chains[batch.indices], energy, self.settings.steps, self.settings.step_size)
        self.chains[batch.indices] = z
        return z, {"langevin_drift": drift, "z_scale": z.square().mean().sqrt()}
