"""What a choice on the latent axis has to provide. On its own, z is standard normal noise (Eq. 26)."""

from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from denseuq.config.method import Latent
from denseuq.methods.langevin import noise_like
from denseuq.methods.passes import Context, Terms, TrainingBatch
from denseuq.networks.seam import Features

# z -> the task's loss, summed over the batch, with the weights and their dropout mask held fixed.
Nll = Callable[[Tensor], Tensor]
Settings = TypeVar("Settings", bound=Latent)


class LatentModel(nn.Module, Generic[Settings]):
    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__()
        self.settings, self.objective = settings, context.objective

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        """One draw of z, (batch, size), that knows nothing of the target."""
        deepest = features.levels[-1]
        return noise_like(deepest.new_empty(len(deepest), self.settings.size), generator)

    def typical(self, features: Features) -> Tensor:
        """The middle of the prior."""
        return features.levels[-1].new_zeros(len(features.levels[-1]), self.settings.size)

    def posterior(self, features: Features, batch: TrainingBatch, nll: Nll) -> tuple[Tensor, Terms]:
        """The z to train with, and the terms that come of choosing it."""
        return self.prior(features, None), {}

    def adversarial_loss(self, output: Tensor, batch: TrainingBatch) -> Terms:
        """Terms that depend on the raw output."""
        return {}
