"""Every choice on the noise axis builds on this module. For a regression, each is Gaussian noise (Eq. 6-7)."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from denseuq.methods.passes import Terms
from denseuq.tasks.objective import Objective, PixelLoss, RegressionObjective, TargetBatch
from denseuq.uncertainty.decomposition import Draw, as_planes

# Adam moves one weight by about the learning rate a step, and a head's output by many times that.
CONSTANT_LEVEL_GAIN = 20
# The variance stays within exp(this) of a typical error's square, so that the loss is finite at any residual.
LARGEST_LOG = 8


class NoiseHead(ABC):
    """A noise head reads one more output channel of the network, which its methods take as `raw`."""

    objective: Objective
    # The weight of the per-pixel term within the task's loss.
    loss_weight = 1.0

    @abstractmethod
    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        """Return the loss that replaces the task's per-pixel term. The structural terms are left alone."""

    @abstractmethod
    def level(self, raw: Tensor) -> Tensor:
        """Return the head's own map, which is saved and scored as `noise`."""

    def output_variance(self, raw: Tensor) -> Tensor | None:
        """Return the variance of noise on the output, or None if the prediction is not averaged over any."""
        return None

    def sampled_level(self, draws: Iterable[Iterable[Draw]], target: TargetBatch) -> Tensor:
        """Return what sampling says that `level` should be, which is the aleatoric map of Eq. 13."""
        return self.objective.moments(draws).decompose().aleatoric

    def where_labelled(self, level: Tensor, sampled: Tensor, target: TargetBatch) -> tuple[Tensor, Tensor]:
        """Return both maps, made to agree at each pixel that has no label."""
        return level * target.labelled, sampled * target.labelled


class ConstantLevel(nn.Module):
    """This is one learnt noise level for all pixels of all images. A noise head is worth what it gains over it."""

    def __init__(self) -> None:
        super().__init__()
        self.raw = nn.Parameter(torch.zeros(()))

    def forward(self, output: Tensor) -> Tensor:
        """Return the level as one plane for each image, in place of a head's channel."""
        return (CONSTANT_LEVEL_GAIN * self.raw).expand(len(output), 1, *output.shape[2:])


def negative_log_likelihood(residual: Tensor, log_variance: Tensor) -> Tensor:
    """Return Eq. 7, with the squared error that the paper misprints."""
    return (residual.square() * (-log_variance).exp() + log_variance) / 2


class Gaussian(NoiseHead):
    """This head reckons in typical errors, so that an output of zero starts near the truth."""

    objective: RegressionObjective

    def __init__(self, objective: RegressionObjective) -> None:
        self.objective = objective
        # With this, Eq. 7 pulls on the mean as hard as the term that it replaces.
        self.loss_weight = objective.pixel_weight * objective.typical_error

    def level(self, raw: Tensor) -> Tensor:
        return _bounded(raw).exp()

    def output_variance(self, raw: Tensor) -> Tensor:
        return self.level(raw) * self.objective.typical_error**2

    def pixel_loss(self, plain: PixelLoss, raw: Tensor) -> PixelLoss:
        return lambda output, values: self.loss_weight * self.nll_of(self.residual(output, values), raw)

    def fit_to_residual(self, raw: Tensor, output: Tensor, target: TargetBatch) -> Terms:
        """Return a term that trains only the variance's weights and adds 0 to the loss, if there is no noise head."""
        mean = target.mean_of(self.nll_of(self.residual(output.detach(), target.values), raw))
        return {"loss": mean - mean.detach(), "residual_nll": mean}

    def sampled_level(self, draws: Iterable[Iterable[Draw]], target: TargetBatch) -> Tensor:
        """Return the squared error of the sampled mean, from which the spread of the weights is averaged out."""
        outputs = [self.objective.to_output(as_planes(draw.value)) for row in draws for draw in row]
        return self.residual(torch.stack(outputs).mean(0), target.values).square().mean(1)

    def where_labelled(self, level: Tensor, sampled: Tensor, target: TargetBatch) -> tuple[Tensor, Tensor]:
        return level, torch.where(target.labelled > 0, sampled, level.detach())  # a variance cannot be 0

    def residual(self, output: Tensor, values: Tensor) -> Tensor:
        """Return the error of a raw output, in typical errors."""
        return (output - self.objective.to_output(values)) / self.objective.typical_error

    def nll_of(self, residual: Tensor, raw: Tensor) -> Tensor:
        return negative_log_likelihood(residual, _bounded(raw))


def _bounded(raw: Tensor) -> Tensor:
    return LARGEST_LOG * torch.tanh(raw / LARGEST_LOG)
