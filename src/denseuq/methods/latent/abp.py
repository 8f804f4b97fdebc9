"""Alternating back-propagation (Eq. 26-30): each training image keeps a z, which Langevin steps move."""

import torch
from torch import Tensor

from denseuq.config.method import Abp
from denseuq.methods.latent.base import Fit, LatentModel
from denseuq.methods.latent.chains import chain_diagnostics, run_chain
from denseuq.methods.passes import Context, Terms, TrainingBatch
from denseuq.networks.split_network import Features


class Latent(LatentModel[Abp]):
    chains: Tensor

    def __init__(self, settings: Abp, context: Context) -> None:
        super().__init__(settings, context)
        self.register_buffer("chains", torch.randn(context.images, settings.size))

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        fresh = [self.prior(features, None) for _ in range(self.settings.candidates - 1)]
        candidates = torch.stack([self.chains[batch.indices], *fresh])
        z, drift = run_chain(candidates, lambda z: z.square().sum() / 2, fit, self.settings)
        self.chains[batch.indices] = z
        return z, chain_diagnostics(z, drift, self.prior(features, None), fit)
