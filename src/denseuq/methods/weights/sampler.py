"""Every choice on the weights axis builds on this module."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Generic, TypeVar

import torch
from torch import nn

from denseuq.methods.passes import Pass
from denseuq.networks.split_network import Features, Inputs, SplitNetwork

if TYPE_CHECKING:
    from denseuq.methods.model import Model

Settings = TypeVar("Settings")


class WeightSampler(Generic[Settings]):
    """A sampler visits every head of every network once. A subclass perturbs the features that they are given."""

    is_random = False  # whether a second round gives other draws

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def training_features(self, features: Features) -> Features:
        """Return the features that a head gets in a training step."""
        return features

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        """Yield the features of each draw of a prediction."""
        yield features

    def training_passes(self, network: SplitNetwork, inputs: Inputs) -> Iterator[Pass]:
        features = network.features(inputs)
        variance = network.raw_variance(inputs.image, features)
        for head in network.heads:
            yield Pass(head.bind(self.training_features(features)), features, variance)

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        """Yield a pass for each weight draw. Each trunk runs once, and a head takes up to `together` draws at once."""
        for network in networks:
            features = network.features(inputs)
            variance = network.raw_variance(inputs.image, features)
            for head in network.heads:
                sampled = self.sampled_features(features, generator)
                while group := list(islice(sampled, together if head.takes_many_draws else 1)):
                    yield from (Pass(decode, features, variance) for decode in head.bind_each(group))


class FittedSampler(WeightSampler[Settings], nn.Module, ABC):
    """This sampler is fitted to a trained network, and is stored with its weights."""

    def __init__(self, settings: Settings, network: SplitNetwork) -> None:
        nn.Module.__init__(self)
        super().__init__(settings)

    @abstractmethod
    def fit(self, model: "Model", batches: Iterable[Inputs], images: int) -> None:
        """Fit the sampler to some batches of the network's training images, of which there were `images` in all."""
