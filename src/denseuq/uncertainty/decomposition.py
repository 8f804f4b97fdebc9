"""Folding draws into moments, one at a time, in float64."""

import math
from collections.abc import Iterable
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor

from denseuq.errors import InputError, unknown
from denseuq.uncertainty.draws import Draw, Measure
from denseuq.uncertainty.maps import Maps, Moments, planes_of


def entropy(p: Tensor) -> Tensor:
    """H(p) of a Bernoulli variable, in bits."""
    return (torch.special.entr(p) + torch.special.entr(1 - p)) / math.log(2)


class _Mean:
    """A running mean that equal values leave exactly as it is."""

    def __init__(self) -> None:
        self.count = 0
        self.value = torch.zeros(())

    def add(self, value: Tensor) -> None:
        self.count += 1
        self.value = value if self.count == 1 else torch.lerp(self.value, value, 1 / self.count)


class _Axis:
    """The mean of the draws along one axis, and their spread about it."""

    def __init__(self, measure: Measure) -> None:
        self.measure = measure
        self.mean, self.term = _Mean(), _Mean()

    def add(self, value: Tensor) -> None:
        before = self.mean.value if self.mean.count else value
        self.mean.add(value)
        if self.measure == "entropy":
            self.term.add(entropy(value))
        else:  # Welford's update
            self.term.add((value - before) * (value - self.mean.value))

    def spread(self) -> Tensor:
        """H(mean p) - mean H(p), or the population variance."""
        if self.mean.count == 1:
            return torch.zeros_like(self.mean.value)
        if self.measure == "entropy":
            return (entropy(self.mean.value) - self.term.value).clamp_min(0)
        return self.term.value


def accumulate_moments(weight_draws: Iterable[Iterable[Draw]], measure: Measure) -> Moments[Tensor]:
    """Consume the latent draws of each weight draw in turn. Memory does not grow with their number."""
    weights, within_draws, between_latents, head = _Axis(measure), _Mean(), _Mean(), _Mean()
    for latent_draws in weight_draws:
        latents, noise = _Axis(measure), _Mean()
        for value, variance, level in latent_draws:
            latents.add(value.double())
            if level is not None:
                head.add(level.double())
            if measure == "variance":
                noise.add(torch.zeros_like(latents.mean.value) if variance is None else variance.double())
        weights.add(latents.mean.value)
        within_draws.add(latents.term.value if measure == "entropy" else noise.value)
        between_latents.add(latents.spread())
    noise_map = head.value if head.count else None
    return Moments(weights.mean.value, within_draws.value, between_latents.value, weights.spread(), noise_map)


def decompose(samples: Any, measure: Measure = "entropy", noise: Any = None) -> Maps[Any]:
    """Split the uncertainty of `samples`, shaped (weight draws, latent draws, ...), into its parts.

    For `measure="entropy"` the samples are probabilities of the foreground. For `"variance"` they are
    predicted means, and `noise` holds the predicted variances, in any shape that broadcasts to them.
    Tensors give tensors and anything else NumPy arrays, in float64 for float64 input and else in float32.
    """
    if measure not in get_args(Measure):
        raise unknown("measure", str(measure), get_args(Measure))
    values = _as_tensor(samples, "samples")
    if values.ndim < 2 or 0 in values.shape[:2]:
        raise InputError(
            f"samples must be shaped (weight draws, latent draws, ...), not {tuple(values.shape)}; "
            "for dropout or ensemble draws alone, pass samples[:, None]"
        )
    if measure == "entropy" and ((values < 0) | (values > 1)).any():
        raise InputError("samples must be probabilities between 0 and 1; apply a sigmoid to logits first")
    variances = None if noise is None else _checked_noise(noise, values, measure)
    draws = (
        (Draw(value, None if variances is None else variances[w, z]) for z, value in enumerate(row))
        for w, row in enumerate(values)
    )
    dtype = torch.float64 if values.dtype == torch.float64 else torch.float32
    planes = [plane.to(dtype, copy=True) for plane in planes_of(accumulate_moments(draws, measure).decompose()).values()]
    return Maps(*(planes if isinstance(samples, Tensor) else [plane.numpy() for plane in planes]))


def _as_tensor(values: Any, name: str) -> Tensor:
    # torch shares memory only with arrays that are writeable and have no negative strides.
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.require(values, None, ("C", "W")))
    if not tensor.isfinite().all():
        raise InputError(f"{name} holds NaN or infinite values")
    return tensor


def _checked_noise(noise: Any, values: Tensor, measure: Measure) -> Tensor:
    if measure != "variance":
        raise InputError('noise applies only to measure="variance"')
    variances = _as_tensor(noise, "noise").to(values.device)
    if (variances < 0).any():
        raise InputError("noise must hold variances, which are not negative; exponentiate log-variances first")
    try:
        return variances.broadcast_to(values.shape)
    except RuntimeError:
        raise InputError(
            f"noise, shaped {tuple(variances.shape)}, does not fit samples shaped {tuple(values.shape)}"
        ) from None
