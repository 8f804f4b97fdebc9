"""Test-time augmentation: one network on mirrored and rescaled views, which take the place of weight draws."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

from denseuq.methods.passes import Inputs, Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.layers import resized
from denseuq.networks.network import Network
from denseuq.networks.seam import Decode


class Sampler(WeightSampler):
    def draws(self, networks: Sequence[Network], inputs: Inputs, generator: torch.Generator) -> Iterator[Pass]:
        size = tuple(inputs.image.shape[-2:])
        for scale, mirrored in product(self.settings.scales, (False, True)):
            view = resized(inputs.image, tuple(round(side * scale) for side in size))
            seen = inputs if (scale, mirrored) == (1, False) else Inputs(view.flip(-1) if mirrored else view)
            for drawn in super().draws(networks, seen, generator):
                yield Pass(partial(_undone, drawn.decode, size, mirrored), drawn.features)


def _undone(decode: Decode, size: tuple[int, ...], mirrored: bool, z: Tensor | None) -> list[Tensor]:
    return [resized(output.flip(-1) if mirrored else output, size) for output in decode(z)]
