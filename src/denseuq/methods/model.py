"""A method, put together from its choice on each axis, around the networks of a recipe."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.config.run import RunSettings
from denseuq.methods.weights.sampler import Inputs, WeightSampler
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import Network
from denseuq.tasks import objective_of
from denseuq.uncertainty.draws import Draw


class Model(nn.Module):
    def __init__(self, settings: RunSettings, encoder: EncoderIdentity | None, networks: int = 1) -> None:
        super().__init__()
        self.settings = settings
        self.objective = objective_of(settings.task)
        weights = settings.method.weights
        self.weights: WeightSampler = import_module(f"denseuq.methods.weights.{weights.kind}").Sampler(weights)
        self.networks: Any = nn.ModuleList(
            Network(settings.network, encoder, outputs=self.objective.OUTPUT_CHANNELS, heads=self.weights.heads)
            for _ in range(networks)
        )

    def losses(self, inputs: Inputs, target: Tensor) -> dict[str, Tensor]:
        """`loss` is what training minimises; any other entry is only logged."""
        passes = self.weights.training_passes(self.networks[0], inputs)
        return {"loss": torch.stack([self.objective.loss(decode(None), target) for decode in passes]).mean()}

    def draws(self, inputs: Inputs, generator: torch.Generator) -> Iterator[Iterator[Draw]]:
        """For each weight draw, its latent draws. Without a latent variable there is one."""
        if inputs.encoded is None and self.settings.network.frozen:
            inputs = Inputs(inputs.image, self.networks[0].trunk.encode(inputs.image))
        for decode in self.weights.draws(self.networks, inputs, generator):
            yield iter([self.objective.prediction(decode(None))])
