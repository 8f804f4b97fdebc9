"""What a choice on the latent axis has to provide. On its own, z is standard normal noise (Eq. 26)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from denseuq.config.method import Latent
from denseuq.methods.langevin import noise_like
from denseuq.methods.latent.strata import stratified_normal
from denseuq.methods.passes import Context, Pass, Terms, TrainingBatch
from denseuq.networks.split_network import Features

Settings = TypeVar("Settings", bound=Latent)


class Fit(ABC):
    """How well a z explains a batch's targets, with the weights and their dropout mask held fixed.

    `z` is (batch, size), and `zs` is (draws, batch, size).
    """

    @abstractmethod
    def total(self, z: Tensor) -> Tensor:
        """The loss of all readouts, summed over the batch."""

    @abstractmethod
    def each(self, zs: Tensor) -> Tensor:
        """The loss of the mask alone, of each draw for each image, with no gradient."""

    @abstractmethod
    def mask(self, z: Tensor) -> Tensor:
        """The raw output that the task's whole loss trains."""


def picked(zs: Tensor, numbers: Tensor) -> Tensor:
    """For each image, that one of its draws."""
    return zs.take_along_dim(numbers[None, :, None], 0)[0]


def resampled(zs: Tensor, log_weights: Tensor) -> Tensor:
    """For each image, one of its draws, with chances in proportion to their weights: the Gumbel-max trick."""
    return picked(zs, (log_weights - torch.empty_like(log_weights).exponential_().log()).argmax(0))


def gain(own: Tensor, blind: Tensor) -> Tensor:
    """The share of a prior draw's loss that a z which has seen the target is rid of. It is 0 if z says nothing."""
    return (blind.mean() - own.mean()) / blind.mean().clamp_min(torch.finfo(blind.dtype).tiny)


class LatentModel(nn.Module, Generic[Settings]):
    # For stratified draws: orthogonal rows, from the direction of z that changes a prediction most to the least.
    directions: Tensor
    is_continuous = True

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__()
        self.settings, self.objective = settings, context.objective
        self.has_directions = settings.stratified and self.is_continuous
        if self.has_directions:
            self.register_buffer("directions", torch.eye(settings.size))

    def bind(self, drawn: Pass) -> Pass:
        """For a z that does not enter the decoder: the same pass, with a `decode` that takes it."""
        return drawn

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        """One draw of z, (batch, size), that knows nothing of the target."""
        deepest = features.levels[-1]
        return noise_like(deepest.new_empty(len(deepest), self.settings.size), generator)

    def from_normal(self, features: Features, points: Tensor) -> Tensor:
        """The (draws, batch, size) values of z that stand for (draws, size) points of a standard normal."""
        return points[:, None].expand(-1, len(features.levels[-1]), -1)

    def stratified_priors(self, features: Features, count: int, generator: torch.Generator) -> Tensor:
        with torch.autocast(generator.device.type, enabled=False):
            points = stratified_normal(count, self.settings.size, generator) @ self.directions
        return self.from_normal(features, points)

    def priors(self, features: Features, count: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Equally likely draws, for prediction."""
        if self.settings.stratified and count > 1:
            return iter(self.stratified_priors(features, count, generator))
        return (self.prior(features, generator) for _ in range(count))

    def weighted_priors(self, features: Features, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor | None]]:
        """The draws that the maps are made from, each with its probability unless all have the same."""
        return ((z, None) for z in self.priors(features, self.settings.draws, generator))

    def typical(self, features: Features) -> Tensor:
        """The middle of the prior."""
        return features.levels[-1].new_zeros(len(features.levels[-1]), self.settings.size)

    @abstractmethod
    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """The z to train with, and the terms that come of choosing it."""

    def adversarial_loss(self, output: Tensor, features: Features, batch: TrainingBatch, fit: Fit) -> Terms:
        """Terms that depend on the raw output for that z."""
        return {}
