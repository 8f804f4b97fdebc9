"""The null control of any epistemic map: one network, whose output gets noise that knows nothing of the image."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from denseuq.config.method import WhiteNoiseWeights
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Inputs, SplitNetwork


class Sampler(WeightSampler[WhiteNoiseWeights]):
    is_random = True

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        (plain,) = super().draws(networks, inputs, generator)
        output = plain.decode(None)[0].float()
        for _ in range(self.settings.draws):
            # All images share a draw, so a map does not depend on its batch.
            noise = torch.randn(output.shape[1:], generator=generator, device=output.device)
            yield replace(plain, decode=partial(_given, output + self.settings.deviation * noise))


def _given(output: Tensor, z: Tensor | None) -> list[Tensor]:
    return [output]
