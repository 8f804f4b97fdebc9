"""An objective says what a task minimises, and how it reads a network's output."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from denseuq.config.recipe import Training
from denseuq.errors import InputError
from denseuq.tasks.task import Task
from denseuq.uncertainty.decomposition import Draw, accumulate_moments
from denseuq.uncertainty.maps import Moments

# (output, a target's values) -> the negative log-likelihood of each pixel. The output may have a leading axis of draws.
PixelLoss = Callable[[Tensor, Tensor], Tensor]
# How a target follows its image through a crop or a turn. An `image` also follows a change of colours.
Resampling = Literal["bilinear", "nearest", "image"]


class TargetBatch(NamedTuple):
    """This holds one annotator's target for each image."""

    values: Tensor  # (batch, channels, height, width) floats
    labelled: Tensor  # (batch, 1, height, width) floats: 0 or 1, or the weight of a pseudo-label

    def mean_of(self, per_pixel: Tensor) -> Tensor:
        """Return the mean over the labelled pixels."""
        weights = self.labelled.expand_as(per_pixel)
        return (per_pixel * weights).sum() / weights.sum().clamp_min(1)


class Objective(ABC):
    resampling: Resampling
    # A trained network's loss, and a change in a raw output that matters little, each relative to masks'.
    loss_scale = langevin_unit = 1.0

    def __init__(self, task: Task) -> None:
        self.task = task
        self.likelihood = task.likelihood

    @property
    def channels(self) -> int:
        return self.task.channels

    @property
    def restores_image(self) -> bool:
        return self.resampling == "image"

    @abstractmethod
    def target_values(self, stored: Tensor) -> Tensor:
        """Return a batch of stored values as (batch, channels, height, width) floats."""

    @abstractmethod
    def pixel_loss(self, output: Tensor, values: Tensor) -> Tensor:
        """Return the task's plain loss at each pixel, from a raw output and a target's values."""

    def chosen_pixel_loss(self, training: Training) -> PixelLoss:
        """Return the per-pixel loss under `training.pixel_loss` and any smoothing of the labels."""
        return self.pixel_loss

    def loss_pixels(self, output: Tensor, target: TargetBatch) -> tuple[Tensor, TargetBatch]:
        """Return the output and the target at the pixels on which a step's loss is taken."""
        return output, target

    @abstractmethod
    def loss(self, output: Tensor, target: TargetBatch, pixel_loss: PixelLoss, training: Training) -> Tensor:
        """Return the per-pixel term, which a noise head may have replaced, plus the task's structural terms."""

    def image_losses(self, outputs: Tensor, target: TargetBatch, training: Training) -> Tensor:
        """Return the loss of each of (draws, batch, channels, height, width) outputs by itself, as (draws, batch)."""
        plain = self.chosen_pixel_loss(training)
        targets = [TargetBatch(values[None], labelled[None]) for values, labelled in zip(*target, strict=True)]
        losses = [
            self.loss(output[None], own, plain, training)
            for draw in outputs
            for output, own in zip(draw, targets, strict=True)
        ]
        return torch.stack(losses).view(outputs.shape[:2])

    @abstractmethod
    def output_picture(self, output: Tensor) -> Tensor:
        """Return a raw output as a picture with values in [0, 1], for a discriminator or an energy."""

    def target_picture(self, target: TargetBatch) -> Tensor:
        """Return a target as a picture like those of `output_picture`."""
        return self.blank_unlabelled(target, target.values)

    def blank_unlabelled(self, target: TargetBatch, picture: Tensor) -> Tensor:
        """Blank a picture where the target has no label, or a discriminator would know true ones by their gaps."""
        return picture * target.labelled

    @abstractmethod
    def prediction(self, output: Tensor, variance: Tensor | None = None) -> Draw:
        """Return what a raw output predicts. `variance` is that of Gaussian noise on the raw output."""

    def mask_of(self, output: Tensor) -> Tensor:
        """Return the probabilities of a mask readout. No entropy is taken of them, so float32 is enough."""
        return self.prediction(output).value.float()

    def sample_of(self, output: Tensor) -> Tensor:
        """Return one whole answer for each image, of the kind that an annotator gives."""
        return self.prediction(output).value.float()

    def moments(self, weight_draws: Iterable[Iterable[Draw]]) -> Moments[Tensor]:
        """Add the draws up into moments, whose spreads have one value per pixel."""
        return accumulate_moments(weight_draws, self.likelihood)

    def checked_module_output(self, output: Tensor) -> Tensor:
        """Return a user's module's output as this task's channels, and raise if it has others."""
        if output.shape[1] != self.channels:
            expected = len(output), self.channels, "height", "width"
            raise InputError(f"{self.task.name} needs an output shaped {expected}, not {tuple(output.shape)}")
        return output

    def module_prediction(self, output: Tensor, variance: Tensor | None) -> Draw:
        """Return what a user's module predicts. It gives logits, or else values in the target's own unit."""
        return self.prediction(output)

    def raw_module_output(self, output: Tensor) -> Tensor:
        """Return the output of a user's module as the raw output that the loss takes."""
        return output


class RegressionObjective(Objective):
    """The likelihood of such an objective is Gaussian."""

    typical_error: float  # of a raw output
    pixel_weight: float  # the slope of `pixel_loss` at that error

    @abstractmethod
    def to_output(self, values: Tensor) -> Tensor:
        """Return the raw output that predicts these values."""


def smoothing_share(training: Training, entropy: Callable[[], Tensor], classes: int) -> Tensor | float:
    """Return how far each pixel's label is blended towards equal probabilities. `entropy` gives the pixels' nats."""
    if not training.guided_smoothing:
        return training.label_smoothing or 0
    # A label is a fixed target. With a gradient, the network could lower its loss by moving the label.
    with torch.no_grad():
        return (training.guided_smoothing * entropy() / math.log(classes)).clamp_max(1)


def under_noise(logits: Tensor, variance: Tensor | None) -> Tensor:
    """Return logits whose probabilities are about the mean of those under Gaussian noise (the probit approximation).

    `variance` is that of the difference between two classes' logits. In float32, a logit above 17 would give exactly 1.
    """
    return logits.double() if variance is None else logits.double() / (1 + math.pi / 8 * variance).sqrt()


def bounded_logits(output: Tensor) -> Tensor:
    """Cut logits to a finite range, since that of a probability of exactly 0 or 1 would not survive resampling."""
    return (output if output.shape[1] == 1 else output - output.amax(1, keepdim=True)).clamp(-100, 100)
