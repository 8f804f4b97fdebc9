"""What a choice on the weights axis has to provide."""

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
    """Visits every head of every network once. A subclass perturbs what they are given."""

    is_random = False  # whether a second round gives other draws

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def training_features(self, features: Features) -> Features:
        return features

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        yield features

    def training_passes(self, network: SplitNetwork, inputs: Inputs) -> Iterator[Pass]:
        features = network.features(inputs)
        variance = network.raw_variance(inputs.image, features)
        for head in network.heads:
            yield Pass(head.bind(self.training_features(features)), features, variance)

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        """Each trunk runs once, however many draws follow. A head takes up to `together` of them at once."""
        for network in networks:
            features = network.features(inputs)
            variance = network.raw_variance(inputs.image, features)
            for head in network.heads:
                sampled = self.sampled_features(features, generator)
                while group := list(islice(sampled, together if head.takes_many_draws else 1)):
                    yield from (Pass(decode, features, variance) for decode in head.bind_each(group))


class FittedSampler(WeightSampler[Settings], nn.Module, ABC):
    """One that is fitted to a trained network, and is stored with its weights."""

    def __init__(self, settings: Settings, network: SplitNetwork) -> None:
        nn.Module.__init__(self)
        super().__init__(settings)

    @abstractmethod
    def fit(self, model: "Model", batches: Iterable[Inputs], images: int) -> None:
        """To some of the network's training images, of which there were `images`."""
