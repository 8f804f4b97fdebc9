"""White noise is the control of any epistemic map. It is added to one network's output, and ignores the image.

Its epistemic map follows from the prediction alone, so a real one should do better. Set `deviation` so that its mean is
that of the map which it controls.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from denseuq.config.method import WhiteNoiseWeights
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Inputs, SplitNetwork, constant_decode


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
            yield replace(plain, decode=constant_decode([output + self.settings.deviation * noise]))
