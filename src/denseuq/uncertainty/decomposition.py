"""A model's draws are added up into moments, one at a time, in float64."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from denseuq.errors import InputError
from denseuq.uncertainty.maps import Likelihood, Moments

TINY = torch.finfo(torch.float64).tiny


class Draw(NamedTuple):
    value: Tensor  # a probability or a mean: (batch, height, width), with a last axis if it has classes or colours
    variance: Tensor | None = None  # of the noise around a mean
    noise: Tensor | None = None  # a noise head's own map, which is only averaged
    mask: Tensor | None = None  # the probabilities of a mask readout, which are only averaged too
    weight: Tensor | None = None  # (batch,): its probability among the latent draws, if they are not equally likely


def as_planes(value: Tensor) -> Tensor:
    """Return a draw's value shaped (batch, channels, height, width), like a target."""
    return value.reshape(*value.shape[:3], -1).permute(0, 3, 1, 2)


def entropy(p: Tensor, likelihood: Likelihood = "bernoulli") -> Tensor:
    """Return the entropy in bits. Categorical probabilities have their classes last."""
    if likelihood == "categorical":
        return p.clamp_min(TINY).log2_().mul_(p).sum(-1).abs_()
    return (_entropy_term(p) + _entropy_term(1 - p)) / math.log(2)


def _entropy_term(p: Tensor) -> Tensor:
    """Return -p log p, as `torch.special.entr` does, which is slower and which torch 2.11 cannot export."""
    return -p * p.clamp_min(torch.finfo(p.dtype).tiny).log()


class _Mean:
    """A running mean that equal values leave exactly as it is. A weight has one number for each image."""

    def __init__(self) -> None:
        self.count = 0
        self.value = self._weights = torch.zeros(())

    def add(self, value: Tensor, weight: Tensor | None = None) -> None:
        self.count += 1
        if weight is None:
            self.value = value if self.count == 1 else torch.lerp(self.value, value, 1 / self.count)
            return
        self._weights = self._weights + weight
        share = (weight / self._weights.clamp_min(TINY)).to(value.dtype).view(-1, *[1] * len(value.shape[1:]))
        self.value = value if self.count == 1 else torch.lerp(self.value, value, share)


class _Entropies:
    """The draws along one axis: their mean, and H(mean p) - mean H(p)."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
        self.mean = _Mean()
        self.within = _Mean()

    def add(self, p: Tensor, bits: Tensor | None = None, weight: Tensor | None = None) -> None:
        if self.mean.count and p.shape != self.mean.value.shape:
            raise InputError(f"the draws differ in their classes: {self.mean.value.shape[-1]} and {p.shape[-1]}")
        self.mean.add(p, weight)
        self.within.add(entropy(p, self.likelihood) if bits is None else bits, weight)

    def of_the_mean(self) -> Tensor:
        return self.within.value if self.mean.count == 1 else entropy(self.mean.value, self.likelihood)


class _Variances:
    """The draws along one axis: their mean, and their population variance by Welford's update."""

    def __init__(self) -> None:
        self.mean = _Mean()
        self.variance = _Mean()

    def add(self, value: Tensor, weight: Tensor | None = None) -> None:
        before = self.mean.value if self.mean.count else value
        self.mean.add(value, weight)
        self.variance.add((value - before) * (value - self.mean.value), weight)


def accumulate_moments(weight_draws: Iterable[Iterable[Draw]], likelihood: Likelihood) -> Moments[Tensor]:
    """Consume the latent draws of each weight draw in turn. Memory does not grow with their number."""
    head = _Mean()
    mask = _Mean()

    def averaging_the_rest(draw: Draw) -> Draw:
        if draw.noise is not None:
            head.add(draw.noise.double(), draw.weight)
        if draw.mask is not None:
            mask.add(draw.mask, draw.weight)
        return draw

    noted = (map(averaging_the_rest, latent_draws) for latent_draws in weight_draws)
    planes = _variances(noted) if likelihood == "gaussian" else _entropies(noted, likelihood)
    return Moments(*planes, head.value if head.count else None, mask.value if mask.count else None)


def _entropies(weight_draws: Iterable[Iterable[Draw]], likelihood: Likelihood) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    weights = _Entropies(likelihood)
    within_draws = _Mean()
    between_latents = _Mean()
    for latent_draws in weight_draws:
        latents = _Entropies(likelihood)
        for draw in latent_draws:
            latents.add(draw.value.double(), weight=draw.weight)
        bits = latents.of_the_mean()
        weights.add(latents.mean.value, bits)
        within_draws.add(latents.within.value)
        between_latents.add((bits - latents.within.value).clamp_min(0))
    between_weights = (weights.of_the_mean() - weights.within.value).clamp_min(0)
    return weights.mean.value, within_draws.value, between_latents.value, between_weights


def _variances(weight_draws: Iterable[Iterable[Draw]]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    weights = _Variances()
    within_draws = _Mean()
    between_latents = _Mean()
    for latent_draws in weight_draws:
        latents = _Variances()
        noise = _Mean()
        for draw in latent_draws:
            latents.add(draw.value.double(), draw.weight)
            variance = torch.zeros_like(latents.mean.value) if draw.variance is None else draw.variance.double()
            noise.add(variance, draw.weight)
        weights.add(latents.mean.value)
        within_draws.add(noise.value)
        between_latents.add(latents.variance.value)
    return weights.mean.value, within_draws.value, between_latents.value, weights.variance.value
