"""Test-time augmentation: one network on mirrored and rescaled views, which take the place of weight draws."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import torch
from torch import Tensor

from denseuq.config.method import ViewWeights
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.layers import resized
from denseuq.networks.restorers.parts import onto
from denseuq.networks.seam import Decode, Inputs, SplitNetwork


class Sampler(WeightSampler[ViewWeights]):
    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        size = tuple(inputs.image.shape[-2:])
        for scale, mirrored in product(self.settings.scales, (False, True)):
            view = resized(inputs.image, tuple(round(side * scale) for side in size))
            seen = inputs if (scale, mirrored) == (1, False) else Inputs(view.flip(-1) if mirrored else view)
            for drawn in super().draws(networks, seen, generator):
                undo = partial(_undone, size, mirrored)
                # Resampling would blur a restored image, so only the network's change to its view is carried back.
                lost = inputs.image - undo(seen.image) if drawn.features.restoring else None
                variance = None if drawn.raw_variance is None else undo(drawn.raw_variance)
                yield Pass(partial(_decode, drawn.decode, undo, lost), drawn.features, variance)


def _undone(size: tuple[int, ...], mirrored: bool, values: Tensor) -> Tensor:
    return resized(values.flip(-1) if mirrored else values, size)


def _decode(decode: Decode, undo: Callable[[Tensor], Tensor], lost: Tensor | None, z: Tensor | None) -> list[Tensor]:
    output = undo(decode(z)[0])
    return [output if lost is None else onto(lost.to(output.device), output)]
