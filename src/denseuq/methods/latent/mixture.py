"""A mixture gives a few whole answers with their probabilities, after Gao et al. (2023). A one-hot z picks one.

The answer that fits a target best learns from it, and a gate learns how often each is the best.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import Mixture
from denseuq.methods.latent.base import Fit, posterior_gain
from denseuq.methods.latent.ssn import OnePassLatent
from denseuq.methods.passes import BuildContext, Terms, TrainingBatch
from denseuq.networks.layers import global_pool
from denseuq.networks.split_network import Features

WIDTH = 64
GATE_WEIGHT = 0.1
# At first this share of the targets goes to a random component, so that none is left behind. It falls to 0.
EXPLORATION = 0.1
EXPLORED_BY = 0.5


class Latent(OnePassLatent[Mixture]):
    is_continuous = False

    def __init__(self, settings: Mixture, context: BuildContext) -> None:
        super().__init__(settings, context)
        self.hidden = nn.Sequential(nn.Conv2d(context.channels[-1], WIDTH, 1), nn.SiLU())
        self.gate = nn.Linear(2 * WIDTH, settings.size)

    def log_probabilities(self, features: Features) -> Tensor:
        """Return the gate's log-probabilities, as (batch, components)."""
        return self.gate(global_pool(self.hidden(features.levels[-1]))).float().log_softmax(1)

    def _one_hot(self, numbers: Tensor) -> Tensor:
        return F.one_hot(numbers, self.settings.size).float()

    def _at_quantiles(self, features: Features, quantiles: Tensor) -> Tensor:
        """Return the components at (batch, draws) quantiles of the gate's distribution, as (draws, batch, size)."""
        below = self.log_probabilities(features).exp().cumsum(1)[:, None, :-1] <= quantiles[..., None]
        return self._one_hot(below.sum(2).T)

    def prior(self, features: Features, generator: torch.Generator | None) -> Tensor:
        deepest = features.levels[-1]
        rows = 1 if generator else len(deepest)
        return self._at_quantiles(features, torch.rand(rows, 1, generator=generator, device=deepest.device))[0]

    def stratified_priors(self, features: Features, count: int, generator: torch.Generator) -> Tensor:
        """Return draws in which each component comes up as often as its probability says, to within one."""
        order = torch.randperm(count, generator=generator, device=generator.device)
        return self._at_quantiles(
            features, (order[None] + torch.rand((), generator=generator, device=generator.device)) / count
        )

    def weighted_priors(self, features: Features, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor | None]]:
        return zip(self._every_component(features), self.log_probabilities(features).double().exp().T, strict=True)

    def _every_component(self, features: Features) -> Tensor:
        """Return the z of every component for every image, as (components, batch, size)."""
        deepest = features.levels[-1]
        return torch.eye(self.settings.size, device=deepest.device)[:, None].expand(-1, len(deepest), -1)

    def typical(self, features: Features) -> Tensor:
        return self._one_hot(self.log_probabilities(features).argmax(1))

    def posterior(self, features: Features, batch: TrainingBatch, fit: Fit) -> tuple[Tensor, Terms]:
        """Return the component that fits each target best, and the loss that teaches the gate to name it."""
        losses = fit.each(self._every_component(features)).T
        log_probabilities = self.log_probabilities(features)
        least, best = losses.min(1)
        has_labels = batch.target.labelled.amax((1, 2, 3))
        surprise = (F.nll_loss(log_probabilities, best, reduction="none") * has_labels).mean()
        explores = torch.rand_like(least) < EXPLORATION * (1 - batch.progress / EXPLORED_BY)
        chosen = torch.where(explores, torch.randint_like(best, self.settings.size), best)
        blind = (log_probabilities.detach().exp() * losses).sum(1)
        return self._one_hot(chosen), {"loss": GATE_WEIGHT * surprise, "posterior_gain": posterior_gain(least, blind)}
