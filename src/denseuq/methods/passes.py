"""The axes of a method hand these values to one another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from denseuq.networks.split_network import Decode, Features, Inputs
from denseuq.tasks.objective import Objective, TargetBatch
from denseuq.uncertainty.decomposition import Draw


@dataclass(frozen=True)
class TrainingBatch:
    inputs: Inputs
    target: TargetBatch
    indices: Tensor  # the images' numbers in their data set
    progress: float  # through the training, from 0 to 1


@dataclass(frozen=True)
class Pass:
    """A pass is one weight draw, ready for any number of latent draws."""

    decode: Decode
    features: Features  # as the trunk gave them, before any dropout
    # On a regression task without a noise head: what the network's VarianceHead gives, (batch, 1, height, width).
    raw_variance: Tensor | None = None


class PlainPass(NamedTuple):
    """A plain pass runs the first decoder with no dropout and a typical z."""

    features: Features
    output: Tensor
    draw: Draw


class Readouts(NamedTuple):
    """These are the parts of a raw output, each (batch, channels, height, width)."""

    output: Tensor  # the task's channels, from which all maps are made
    raw_noise: Tensor  # it may have no channels
    second: Tensor | None = None  # the task's channels again, where the structure loss has a readout of its own

    @property
    def mask(self) -> Tensor:
        """Return the readout that the task's whole loss trains."""
        return self.output if self.second is None else self.second


@dataclass(frozen=True)
class BuildContext:
    """A choice on an axis is built for this task, network and data set."""

    objective: Objective
    channels: list[int]  # of the network's features
    images: int  # in the data set
    paper_networks: bool = False  # whether a latent method's own networks are those of section 4.2


# `loss` is minimised, and every other entry is logged as a diagnostic.
Terms = dict[str, Tensor]


def added(*parts: Terms) -> Terms:
    """Return the sum of the terms, name by name."""
    total: Terms = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total[name] + value if name in total else value
    return total


def scale_loss(terms: Terms, weight: float) -> Terms:
    """Return the terms with the loss multiplied by `weight`, and the diagnostics as they are."""
    return {name: weight * value if name == "loss" else value for name, value in terms.items()}


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Put the module in evaluation mode for a while, so that batch statistics are neither used nor updated."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the CPU and this device. `torch.manual_seed` would also seed devices that were not forked."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
