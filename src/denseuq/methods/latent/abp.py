"""In alternating back-propagation (Eq. 26-30), each training image keeps a z, which Langevin steps move.

A saturated output gives no gradient towards another mask, so a chain starts from one of several `candidates`, drawn by
their likelihood. One of them is the image's last z.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from denseuq.config.method import Abp, Chained
from denseuq.methods.langevin import langevin
from denseuq.methods.latent.base import Fit, LatentModel, posterior_gain, resampled
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.networks.split_network import Features


class Latent(LatentModel[Abp]):
    chains: Tensor

    def __init__(self, settings: Abp, context: BuildContext) -> None:
        super().__init__(settings, context)
        self.register_buffer("chains", torch.randn(context.images, settings.size))

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        fresh = [self.prior(features, None) for _ in range(self.settings.candidates - 1)]
        candidates = torch.stack([self.chains[batch.indices], *fresh])
        z, drift = run_chain(candidates, lambda z: z.square().sum() / 2, fit, self.settings)
        self.chains[batch.indices] = z
        return z, chain_diagnostics(z, drift, self.prior(features, None), fit)


def run_chain(
    candidates: Tensor, prior_energy: Callable[[Tensor], Tensor], fit: Fit, settings: Chained
) -> tuple[Tensor, Tensor]:
    """Run the posterior chain (Eq. 29) from one of (candidates, batch, size) starts. Return its end and its drift.

    A few steps cannot cross from one whole reading of an image to another, since a sure output has no gradient. Drawing
    the start by the likelihood of its mask can.
    """

    def energy(z: Tensor) -> Tensor:
        """Return -log p(y, z | x), whose gradient is Eq. 30 with `evidence` for 1 / sigma^2."""
        return settings.evidence * fit.total(z) + prior_energy(z)

    start = candidates[0] if len(candidates) == 1 else resampled(candidates, -settings.evidence * fit.each(candidates))
    return langevin(start, energy, settings.steps, settings.step_size)


def chain_diagnostics(z: Tensor, drift: Tensor, from_the_prior: Tensor, fit: Fit) -> Terms:
    """Return the figures that show whether a chain has found a better z than the prior gives."""
    own, blind = fit.each(torch.stack([z, from_the_prior]))
    return {"posterior_gain": posterior_gain(own, blind), "langevin_drift": drift, "z_scale": z.square().mean().sqrt()}
