"""An energy-based prior, p(z) ~ exp(-E(z)) N(z; 0, I), learnt from short prior and posterior chains."""

import torch
from torch import Tensor, nn

from denseuq.config.method import EnergyPrior
from denseuq.methods.critic import Auxiliary, contrast
from denseuq.methods.langevin import langevin
from denseuq.methods.latent.base import LatentModel, Nll
from denseuq.methods.passes import Context, Terms, TrainingBatch
from denseuq.networks.seam import Features

WIDTH = 100


class Energy(Auxiliary):
    def __init__(self, size: int) -> None:
        super().__init__()
        layers = nn.Linear(size, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 1)
        self.layers = nn.Sequential(*layers)

    def forward(self, z: Tensor) -> Tensor:
        return self.layers(z).float()


class Latent(LatentModel[EnergyPrior]):
    def __init__(self, settings: EnergyPrior, context: Context) -> None:
        super().__init__(settings, context)
        self.energy = Energy(settings.size)

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        start = super().prior(features, generator)
        return langevin(start, self._prior_energy, self.settings.steps, self.settings.step_size, generator)[0]

    def posterior(self, features: Features, batch: TrainingBatch, nll: Nll) -> tuple[Tensor, Terms]:
        def energy(z: Tensor) -> Tensor:
            return self.settings.evidence * nll(z) + self._prior_energy(z)

        z, drift = langevin(super().prior(features, None), energy, self.settings.steps, self.settings.step_size)
        terms = contrast(self.energy(z), self.energy(self.prior(features, None)))
        return z, terms | {"langevin_drift": drift, "z_scale": z.square().mean().sqrt()}

    def _prior_energy(self, z: Tensor) -> Tensor:
        return self.energy(z).sum() + z.square().sum() / 2
