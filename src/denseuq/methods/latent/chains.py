"""The posterior chain that ABP and the energy prior share (Eq. 29-30)."""

from collections.abc import Callable

import torch
from torch import Tensor

from denseuq.config.method import Chained
from denseuq.methods.langevin import langevin
from denseuq.methods.latent.base import Fit, gain, resampled
from denseuq.methods.passes import Terms


def run_chain(
    candidates: Tensor, prior_energy: Callable[[Tensor], Tensor], fit: Fit, settings: Chained
) -> tuple[Tensor, Tensor]:
    """The end point and the drift, from one of (candidates, batch, size) starts.

    A few steps cannot cross from one whole reading of an image to another, since a sure output has no gradient.
    Drawing the start by the likelihood of its mask can.
    """

    def energy(z: Tensor) -> Tensor:
        """-log p(y, z | x), whose gradient is Eq. 30 with `evidence` for 1 / sigma^2."""
        return settings.evidence * fit.total(z) + prior_energy(z)

    start = candidates[0] if len(candidates) == 1 else resampled(candidates, -settings.evidence * fit.each(candidates))
    return langevin(start, energy, settings.steps, settings.step_size)


def chain_diagnostics(z: Tensor, drift: Tensor, from_the_prior: Tensor, fit: Fit) -> Terms:
    own, blind = fit.each(torch.stack([z, from_the_prior]))
    return {"posterior_gain": gain(own, blind), "langevin_drift": drift, "z_scale": z.square().mean().sqrt()}
