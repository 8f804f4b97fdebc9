"""What a task minimises, and how it reads a network's output."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.errors import InputError
from denseuq.tasks.task import Task
from denseuq.uncertainty.decomposition import accumulate_moments
from denseuq.uncertainty.draws import Draw
from denseuq.uncertainty.maps import Moments

# (output, a target's values) -> the negative log-likelihood of each pixel. The output may have a leading axis of draws.
PixelLoss = Callable[[Tensor, Tensor], Tensor]
# How a target follows its image through a crop or a turn. An `image` also follows a change of colours.
Resampling = Literal["bilinear", "nearest", "image"]


class TargetBatch(NamedTuple):
    """One annotator's target for each image."""

    values: Tensor  # (batch, channels, height, width) floats
    labelled: Tensor  # (batch, 1, height, width) floats: 0 or 1, or the weight of a pseudo-label

    def mean_of(self, per_pixel: Tensor) -> Tensor:
        """Over the labelled pixels."""
        weights = self.labelled.expand_as(per_pixel)
        return (per_pixel * weights).sum() / weights.sum().clamp_min(1)


class Objective(ABC):
    resampling: Resampling
    # A trained network's loss, and a change in a raw output that matters little, each relative to masks'.
    loss_scale = langevin_unit = 1.0

    def __init__(self, task: Task) -> None:
        self.task, self.likelihood = task, task.likelihood

    @property
    def channels(self) -> int:
        return self.task.channels

    @property
    def restores_image(self) -> bool:
        return self.resampling == "image"

    @abstractmethod
    def target_values(self, stored: Tensor) -> Tensor:
        """A batch of stored values as (batch, channels, height, width) floats."""

    @abstractmethod
    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor: ...

    def chosen_pixel_loss(self, training: Training) -> PixelLoss:
        """Under `training.pixel_loss` and `training.label_smoothing`, for a task that takes them."""
        return self.pixel_loss

    def loss_pixels(self, output: Tensor, target: TargetBatch) -> tuple[Tensor, TargetBatch]:
        """Those on which a step's loss is taken."""
        return output, target

    @abstractmethod
    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        """The per-pixel term, which a noise head may have replaced, and the task's structural terms."""

    def image_losses(self, outputs: Tensor, target: TargetBatch, training: Training) -> Tensor:
        """The loss of each of (draws, batch, channels, height, width) by itself, as (draws, batch)."""
        plain = self.chosen_pixel_loss(training)
        targets = [TargetBatch(values[None], labelled[None]) for values, labelled in zip(*target, strict=True)]
        pairs = (pair for draw in outputs for pair in zip(draw, targets, strict=True))
        losses = [self.loss(output[None], own, plain, training) for output, own in pairs]
        return torch.stack(losses).view(outputs.shape[:2])

    @abstractmethod
    def output_picture(self, output: Tensor) -> Tensor:
        """A raw output with values in [0, 1], for a discriminator or an energy."""

    def target_picture(self, target: TargetBatch) -> Tensor:
        """A target as such a picture."""
        return self.with_gaps_of(target, target.values)

    def with_gaps_of(self, target: TargetBatch, picture: Tensor) -> Tensor:
        """Blank where nothing is labelled, or a discriminator would know the true pictures by their gaps."""
        return picture * target.labelled

    @abstractmethod
    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """`variance` is that of Gaussian noise on the raw output."""

    def sample_of(self, output: Tensor) -> Tensor:
        """One whole answer for each image, of the kind that an annotator gives."""
        return self.prediction(output).value.float()

    def moments(self, weight_draws: Iterable[Iterable[Draw]]) -> Moments[Tensor]:
        """Their spreads have one value per pixel."""
        return accumulate_moments(weight_draws, self.likelihood)

    def checked_module_output(self, output: Tensor) -> Tensor:
        """What a user's own module gave, as this task's channels."""
        if output.shape[1] != self.channels:
            expected = len(output), self.channels, "height", "width"
            raise InputError(f"{self.task.name} needs an output shaped {expected}, not {tuple(output.shape)}")
        return output

    def module_prediction(self, output: Tensor, variance: Tensor | None) -> Draw:
        """Such a module gives logits, or else values in the target's own unit."""
        return self.prediction(output)

    def module_sample(self, output: Tensor) -> Tensor:
        return self.sample_of(output)

    def raw_module_output(self, output: Tensor) -> Tensor:
        """As the loss takes it."""
        return output


class RegressionObjective(Objective):
    """One whose likelihood is Gaussian."""

    typical_error: float  # of a raw output
    pixel_weight: float  # the slope of `pixel_loss` at that error

    @abstractmethod
    def to_output(self, values: Tensor) -> Tensor:
        """The raw output that predicts these values."""

    def module_sample(self, output: Tensor) -> Tensor:
        return self.module_prediction(output, None).value
