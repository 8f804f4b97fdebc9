"""What a choice on the weights axis has to provide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from denseuq.networks.network import Network
from denseuq.networks.seam import Decode, Features


@dataclass(frozen=True)
class Inputs:
    image: Tensor  # (batch, 3, height, width) in [0, 1]
    encoded: list[Tensor] | None = None  # a frozen encoder's features of that image, if they are at hand


class WeightSampler:
    """Visits every head of every network once. A subclass adds heads or perturbs what they are given."""

    heads = 1

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def training_features(self, features: Features) -> Features:
        return features

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        yield features

    def training_passes(self, network: Network, inputs: Inputs) -> Iterator[Decode]:
        features = network.trunk(inputs.image, inputs.encoded)
        for head in network.heads:
            yield head.bind(self.training_features(features))

    def draws(self, networks: Sequence[Network], inputs: Inputs, generator: torch.Generator) -> Iterator[Decode]:
        """One head, ready for z, per weight draw. Each trunk runs once, however many draws follow."""
        for network in networks:
            features = network.trunk(inputs.image, inputs.encoded)
            for head in network.heads:
                for sampled in self.sampled_features(features, generator):
                    yield head.bind(sampled)
