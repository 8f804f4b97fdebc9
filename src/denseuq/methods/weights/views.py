"""Test-time augmentation runs one network on mirrored and rescaled views, which take the place of weight draws."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import torch
from torch import Tensor

from denseuq.config.method import ViewWeights
from denseuq.methods.modules.network import UserModule
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.layers import resized
from denseuq.networks.restorers.parts import add_image
from denseuq.networks.split_network import Decode, Inputs, SplitNetwork
from denseuq.tasks.numbering import SAMPLED_PIXELS, confusion_of, moved_classes


class Sampler(WeightSampler[ViewWeights]):
    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        (network,) = networks
        # Nothing is known of a user's labels, so only its module's answers can show that they have sides.
        may_swap = isinstance(network, UserModule) and network.gives_classes and self.settings.mirror is None
        for scale in self.settings.scales:
            plain = self._view(network, inputs, generator, scale, mirrored=False)
            if may_swap:
                plain = replace(plain, decode=cache(plain.decode))
            yield plain
            if self.settings.mirror is False:
                continue
            mirror = self._view(network, inputs, generator, scale, mirrored=True)
            if may_swap:
                mirror = replace(mirror, decode=partial(_unless_swapped, mirror.decode, plain.decode))
            yield mirror

    def _view(
        self, network: SplitNetwork, inputs: Inputs, generator: torch.Generator, scale: float, *, mirrored: bool
    ) -> Pass:
        """Return the pass of one view, whose outputs are turned and scaled back onto the image."""
        size = tuple(inputs.image.shape[-2:])
        view = resized(inputs.image, tuple(round(side * scale) for side in size))
        seen = inputs if (scale, mirrored) == (1, False) else Inputs(view.flip(-1) if mirrored else view)
        (drawn,) = super().draws([network], seen, generator)
        undo = partial(_undone, size, mirrored)
        # Resampling would blur a restored image, so only the network's change to its view is carried back.
        lost = inputs.image - undo(seen.image) if drawn.features.restoring else None
        variance = None if drawn.raw_variance is None else undo(drawn.raw_variance)

        def decode(z: Tensor | None) -> list[Tensor]:
            output = undo(drawn.decode(z)[0])
            return [output if lost is None else add_image(lost.to(output.device), output)]

        return Pass(decode, drawn.features, variance)


def _unless_swapped(mirrored: Decode, plain: Decode, z: Tensor | None) -> list[Tensor]:
    """Return the mirror image's logits, or the plain ones for an image in which two classes change places."""
    mirror_logits = mirrored(z)[0]
    plain_logits = plain(z)[0]
    step = math.ceil(math.sqrt(mirror_logits[0, 0].numel() / SAMPLED_PIXELS))
    classes = [each[..., ::step, ::step].argmax(1).flatten(1).cpu().numpy() for each in (plain_logits, mirror_logits)]
    swapped = [_has_a_swap(moved_classes(confusion_of(*both))) for both in zip(*classes, strict=True)]
    if not any(swapped):
        return [mirror_logits]
    warnings.warn(
        "mirroring swaps two of this module's classes, as it does a left and a right organ, so such images are not "
        "mirrored. That shows only where both are in the image: give wrap mirror=False",
        stacklevel=2,
    )
    return [torch.where(mirror_logits.new_tensor(swapped).bool()[:, None, None, None], plain_logits, mirror_logits)]


def _has_a_swap(moved: Mapping[int, int]) -> bool:
    return any(moved.get(second) == first for first, second in moved.items())


def _undone(size: tuple[int, ...], mirrored: bool, values: Tensor) -> Tensor:
    return resized(values.flip(-1) if mirrored else values, size)
