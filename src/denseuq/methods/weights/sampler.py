"""What a choice on the weights axis has to provide."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch

from denseuq.methods.passes import Pass
from denseuq.networks.network import Network
from denseuq.networks.seam import Features, Inputs


class WeightSampler:
    """Visits every head of every network once. A subclass adds heads or perturbs what they are given."""

    heads = 1

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def training_features(self, features: Features) -> Features:
        return features

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        yield features

    def training_passes(self, network: Network, inputs: Inputs) -> Iterator[Pass]:
        features = network.trunk(inputs.image, inputs.encoded)
        variance = network.variance(inputs.image, features) if network.variance else None
        for head in network.heads:
            yield Pass(head.bind(self.training_features(features)), features, variance)

    def draws(
        self, networks: Sequence[Network], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        """Each trunk runs once, however many draws follow. A head takes up to `together` of them at once."""
        for network in networks:
            features = network.trunk(inputs.image, inputs.encoded)
            variance = network.variance(inputs.image, features) if network.variance else None
            for head in network.heads:
                sampled = self.sampled_features(features, generator)
                while group := list(islice(sampled, together if head.takes_many_draws else 1)):
                    yield from (Pass(decode, features, variance) for decode in head.bind_each(group))
