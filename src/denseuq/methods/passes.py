"""What the axes of a method hand to one another."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from denseuq.networks.split_network import Decode, Features, Inputs
from denseuq.tasks.objective import Objective, TargetBatch


@dataclass(frozen=True)
class TrainingBatch:
    inputs: Inputs
    target: TargetBatch
    indices: Tensor  # the images' numbers in their data set
    progress: float  # through the training, from 0 to 1


@dataclass(frozen=True)
class Pass:
    """One weight draw, ready for any number of latent draws."""

    decode: Decode
    features: Features  # as the trunk gave them, before any dropout
    # On a regression task without a noise head: what the network's VarianceHead gives, (batch, 1, height, width).
    raw_variance: Tensor | None = None


class Readouts(NamedTuple):
    """The parts of a raw output, each (batch, channels, height, width)."""

    output: Tensor  # the task's channels, from which all maps are made
    raw_noise: Tensor  # it may have no channels
    second: Tensor | None = None  # the task's channels again, where the structure loss has a readout of its own

    @property
    def mask(self) -> Tensor:
        """What the task's whole loss trains."""
        return self.output if self.second is None else self.second


@dataclass(frozen=True)
class Context:
    """What a choice on an axis is built for."""

    objective: Objective
    channels: list[int]  # of the network's features
    images: int  # in the data set
    as_in_the_paper: bool = False  # whether a latent method's own networks are those of section 4.2


# `loss` is minimised, and every other entry is logged as a diagnostic.
Terms = dict[str, Tensor]


def added(*parts: Terms) -> Terms:
    total: Terms = {}
    for name, value in (item for part in parts for item in part.items()):
        total[name] = total[name] + value if name in total else value
    return total


def weighted(terms: Terms, weight: float) -> Terms:
    return {name: weight * value if name == "loss" else value for name, value in terms.items()}


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Normalisation statistics are neither updated nor shared within the batch."""
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode
