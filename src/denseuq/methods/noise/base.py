"""Every choice on the noise axis builds on this module."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from denseuq.tasks.objective import Objective, PixelLoss, TargetBatch
from denseuq.uncertainty.draws import Draw

# Adam moves one weight by about the learning rate a step, and a head's output by many times that.
CONSTANT_LEVEL_GAIN = 20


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
