"""Every choice on the latent axis builds on this module. On its own, z is standard normal noise (Eq. 26)."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from denseuq.config.method import Latent
from denseuq.methods.langevin import noise_like
from denseuq.methods.passes import BuildContext, Pass, Terms, TrainingBatch
from denseuq.networks.split_network import Features

Settings = TypeVar("Settings", bound=Latent)
GOLDEN_RATIO = (1 + 5**0.5) / 2


class Fit(ABC):
    """A fit says how well a z explains a batch's targets, with the weights and their dropout mask held fixed.

    `z` is (batch, size), and `zs` is (draws, batch, size).
    """

    @abstractmethod
    def total(self, z: Tensor) -> Tensor:
        """Return the loss of all readouts, summed over the batch."""

    @abstractmethod
    def each(self, zs: Tensor) -> Tensor:
        """Return the loss of the mask alone, as (draws, batch), with no gradient."""

    @abstractmethod
    def mask(self, z: Tensor) -> Tensor:
        """Return the raw output that the task's whole loss trains."""


def pick_draws(zs: Tensor, numbers: Tensor) -> Tensor:
    """Return for each image the draw of that number, from (draws, batch, size)."""
    return zs.take_along_dim(numbers[None, :, None], 0)[0]


def resampled(zs: Tensor, log_weights: Tensor) -> Tensor:
    """Pick a draw for each image, with chances in proportion to their weights, by the Gumbel-max trick."""
    return pick_draws(zs, (log_weights - torch.empty_like(log_weights).exponential_().log()).argmax(0))


def posterior_gain(own: Tensor, blind: Tensor) -> Tensor:
    """Return the share of a prior draw's loss that is removed by a z which has seen the target."""
    return (blind.mean() - own.mean()) / blind.mean().clamp_min(torch.finfo(blind.dtype).tiny)


def stratified_normal(count: int, size: int, generator: torch.Generator) -> Tensor:
    """Return (count, size) points that cover a standard normal evenly, and its first columns best. `count` is over 1.

    Each column takes the middle of each of `count` equally likely intervals once. The columns are then made
    uncorrelated and of unit variance, as far as there are points for that.
    """
    places = torch.rand(count, size, generator=generator, device=generator.device)
    if size > 1:  # golden steps around a circle spread the second column over the first more evenly than chance would
        places[:, 1] = (places[0, 1] + GOLDEN_RATIO * places[:, 0].argsort().argsort()).frac()
    ranks = places.argsort(0).argsort(0)
    points = torch.special.ndtri((ranks + 0.5) / count)
    # A column of ones comes first, so that all the others keep a mean of zero.
    q, r = torch.linalg.qr(torch.cat([torch.ones_like(points[:, :1]), points], 1))
    orthogonal = (q * torch.where(r.diagonal() < 0, -1, 1))[:, 1:]
    points[:, : orthogonal.shape[1]] = orthogonal
    return points / points.square().mean(0).sqrt()


class LatentModel(nn.Module, Generic[Settings]):
    """A latent model chooses z: from the posterior in training, and from the prior in prediction."""

    # For stratified draws: orthogonal rows, from the direction of z that changes a prediction most to the least.
    directions: Tensor
    is_continuous = True

    def __init__(self, settings: Settings, context: BuildContext) -> None:
        super().__init__()
        self.settings = settings
        self.objective = context.objective
        self.has_directions = settings.stratified and self.is_continuous
        if self.has_directions:
            self.register_buffer("directions", torch.eye(settings.size))

    def bind(self, drawn: Pass) -> Pass:
        """Return the pass with a `decode` that takes z. Only a z that does not enter the decoder needs a new one."""
        return drawn

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        """Return one draw of z, as (batch, size), that knows nothing of the target."""
        deepest = features.levels[-1]
        return noise_like(deepest.new_empty(len(deepest), self.settings.size), generator)

    def from_normal(self, features: Features, points: Tensor) -> Tensor:
        """Return the (draws, batch, size) values of z that stand for (draws, size) points of a standard normal."""
        return points[:, None].expand(-1, len(features.levels[-1]), -1)

    def stratified_priors(self, features: Features, count: int, generator: torch.Generator) -> Tensor:
        """Return (count, batch, size) draws that cover the prior evenly, so that a map hardly depends on luck."""
        with torch.autocast(generator.device.type, enabled=False):
            points = stratified_normal(count, self.settings.size, generator) @ self.directions
        return self.from_normal(features, points)

    def priors(self, features: Features, count: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Return `count` equally likely draws, for prediction."""
        if self.settings.stratified and count > 1:
            return iter(self.stratified_priors(features, count, generator))
        return (self.prior(features, generator) for _ in range(count))

    def weighted_priors(self, features: Features, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor | None]]:
        """Return the draws that the maps are made from, each with its probability or None if all are alike."""
        return ((z, None) for z in self.priors(features, self.settings.draws, generator))

    def typical(self, features: Features) -> Tensor:
        """Return the middle of the prior."""
        return features.levels[-1].new_zeros(len(features.levels[-1]), self.settings.size)

    @abstractmethod
    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """Return the z to train with, and the terms that come of choosing it."""

    def adversarial_loss(self, output: Tensor, features: Features, batch: TrainingBatch, fit: Fit) -> Terms:
        """Return any terms that depend on the raw output for that z."""
        return {}
