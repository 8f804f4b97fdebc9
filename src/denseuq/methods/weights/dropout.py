"""MC dropout (Eq. 18) acts on the four encoder features, in training and in prediction alike."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from denseuq.config.method import DropoutWeights
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Features

LEVELS = 2**16


def dropout_mask(like: Tensor, batch: int, rate: float, generator: torch.Generator | None) -> Tensor:
    """Return a (batch, channels, height, width) mask of 0 or 1, in the type of `like`.

    Each random 64-bit word is cut into four 16-bit numbers, which is several times faster than `bernoulli`.
    """
    _, channels, height, width = like.shape
    count = batch * channels * height * width
    words = torch.empty((count + 3) // 4, dtype=torch.int64, device=like.device)
    numbers = words.random_(-(2**63), None, generator=generator).view(torch.int16)[:count]
    kept = (numbers >= round(rate * LEVELS) - LEVELS // 2).view(batch, height, width, channels).permute(0, 3, 1, 2)
    return kept.to(like.dtype)


class Sampler(WeightSampler[DropoutWeights]):
    is_random = True

    def training_features(self, features: Features) -> Features:
        return self._dropped(self._scaled(features), len(features.levels[0]), None)

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        scaled = self._scaled(features)
        # A draw is one network: all images share its mask, so a map does not depend on its batch.
        for _ in range(self.settings.draws):
            yield self._dropped(scaled, 1, generator)

    def _scaled(self, features: Features) -> Features:
        """Divide the features by 1 - rate, so that masking keeps their expectation."""
        # Not in the mask, where bfloat16 would round it.
        scale = LEVELS / (LEVELS - round(self.settings.rate * LEVELS))
        # A restorer's head adds small changes to its features, and does so in float32.
        levels = [level.float() if features.restoring else level for level in features.levels]
        return replace(features, levels=[level * scale for level in levels])

    def _dropped(self, features: Features, batch: int, generator: torch.Generator | None) -> Features:
        rate = self.settings.rate
        # Whole channels where there are tiles, so that all of them go through the same network.
        extent = slice(1 if features.restoring else None)
        levels = [level * dropout_mask(level[..., extent, extent], batch, rate, generator) for level in features.levels]
        return replace(features, levels=levels)
