"""The energy-based prior, p(z) ~ exp(-E(z)) N(z; 0, I), is learnt from prior and posterior chains (Eq. 29, 33)."""

import torch
from torch import Tensor, nn

from denseuq.config.method import EnergyPrior
from denseuq.methods.critic import Auxiliary, energy_losses
from denseuq.methods.langevin import langevin
from denseuq.methods.latent.abp import chain_diagnostics, run_chain
from denseuq.methods.latent.base import Fit, LatentModel
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.networks.split_network import Features

WIDTH = 100
CHAINS_PER_DRAW = 63


class Energy(Auxiliary):
    def __init__(self, size: int) -> None:
        super().__init__()
        layers = nn.Linear(size, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)
        self.layers = nn.Sequential(*layers)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z).float()


class Latent(LatentModel[EnergyPrior]):
    def __init__(self, settings: EnergyPrior, context: BuildContext) -> None:
        super().__init__(settings, context)
        self.energy = Energy(settings.size)

    def _chains(self, start: Tensor, generator: torch.Generator | None = None, shared: bool = True) -> Tensor:
        """Run a chain under the prior from each row of `start`, and return their ends."""
        settings = self.settings
        steps = settings.prior_steps or settings.steps
        step_size = settings.prior_step_size or settings.step_size
        return langevin(start, self._prior_energy, steps, step_size, generator, shared)[0]

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        return self._chains(super().prior(features, generator), generator)

    def stratified_priors(self, features: Features, count: int, generator: torch.Generator) -> Tensor:
        """Run many chains, sort their ends along the main direction, and return the middle one of each stretch."""
        start = torch.randn(count * CHAINS_PER_DRAW, self.settings.size, generator=generator, device=generator.device)
        ends = self._chains(start, generator, shared=False)
        along = (ends * self.directions[0]).sum(1)
        middles = along.argsort()[CHAINS_PER_DRAW // 2 :: CHAINS_PER_DRAW].sort().values
        # The middles lie closer together than all the chains do.
        offsets = along[middles] - along.mean()
        widening = offsets * (along.std(correction=0) / offsets.square().mean().sqrt() - 1)
        return self.from_normal(features, ends[middles] + widening[:, None] * self.directions[0])

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """Return the end of a posterior chain, and the loss that lowers the energy there and raises it on the prior."""
        settings = self.settings
        starts = torch.randn(settings.candidates * len(batch.indices), settings.size, device=batch.indices.device)
        if settings.candidates > 1:  # their likelihood is the right weight only for draws from the prior
            starts = self._chains(starts)
        z, drift = run_chain(starts.unflatten(0, (settings.candidates, -1)), self._prior_energy, fit, settings)
        from_the_prior = self.prior(features, None)
        terms = energy_losses(self.energy(z), self.energy(from_the_prior))
        return z, terms | chain_diagnostics(z, drift, from_the_prior, fit)

    def _prior_energy(self, z: Tensor) -> Tensor:
        """Return -log p(z) up to a constant, summed over the rows."""
        return self.energy(z).sum() + z.square().sum() / 2
