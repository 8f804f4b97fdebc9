"""Gaussian noise on a regression output (Eq. 6-7). On such a task every kind of noise head is this one."""

from collections.abc import Iterable

import torch
from torch import Tensor

from denseuq.methods.noise.base import NoiseHead, PixelLoss
from denseuq.methods.passes import Terms
from denseuq.tasks import Regression
from denseuq.uncertainty.draws import Draw, as_planes

# The variance stays within exp(this) of a typical error's square, so that the loss is finite at any residual.
LARGEST_LOG = 8


def negative_log_likelihood(residual: Tensor, log_variance: Tensor) -> Tensor:
    """Eq. 7, with the squared error that it misprints."""
    return (residual.square() * (-log_variance).exp() + log_variance) / 2


class Gaussian(NoiseHead):
    """It reckons in typical errors, so that a head whose output is zero starts near the truth."""

    def __init__(self, objective: Regression) -> None:
        self.objective = objective
        # With this, Eq. 7 pulls on the mean as hard as the term that it replaces.
        self.loss_weight = objective.PIXEL_WEIGHT * objective.TYPICAL_ERROR

    def level(self, raw: Tensor) -> Tensor:
        return _bounded(raw).exp()

    def output_variance(self, raw: Tensor) -> Tensor:
        return self.level(raw) * self.objective.TYPICAL_ERROR**2

    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        return lambda output, target: self.loss_weight * self._nll(raw, output, target)[0]

    def fit_to_residual(self, raw: Tensor, output: Tensor, target: Tensor) -> Terms:
        """For a method without a noise head. It reaches only the variance's weights, and adds 0 to the loss."""
        nll, known = self._nll(raw, output.detach(), target)
        mean = (nll * known).sum() / known.sum().clamp_min(1)
        return {"loss": mean - mean.detach(), "residual_nll": mean}

    def sampled_level(self, draws: Iterable[Iterable[Draw]], target: Tensor) -> Tensor:
        """The squared error of the sampled mean, from which the spread of the weights has been averaged out."""
        outputs = [self.objective.to_output(as_planes(draw.value)) for row in draws for draw in row]
        residual, known = self.objective.residual(torch.stack(outputs).mean(0), target)
        return torch.where(known, (residual / self.objective.TYPICAL_ERROR).square(), torch.nan).mean(1)

    def _nll(self, raw: Tensor, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        residual, known = self.objective.residual(output, target)
        return negative_log_likelihood(residual / self.objective.TYPICAL_ERROR, _bounded(raw)), known


def _bounded(raw: Tensor) -> Tensor:
    return LARGEST_LOG * torch.tanh(raw / LARGEST_LOG)
