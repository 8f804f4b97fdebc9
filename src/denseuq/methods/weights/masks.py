"""Masksembles (Durasov et al.) has a few fixed, overlapping channel masks in place of dropout's endless ones."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from denseuq.config.method import MaskWeights
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Features


def channel_masks(channels: int, count: int, rate: float) -> Tensor:
    """Return (count, channels) masks. Each drops a run of channels, and the runs are spaced evenly around a circle."""
    dropped = min(round(rate * channels), channels - 1)
    starts = torch.arange(count)[:, None] * channels // count
    return ((torch.arange(channels) - starts) % channels >= dropped) * (channels / (channels - dropped))


class Sampler(WeightSampler[MaskWeights]):
    def training_features(self, features: Features) -> Features:
        return self._masked(features, torch.randint(self.settings.masks, (len(features.levels[0]),)))

    def sampled_features(self, features: Features, generator: torch.Generator) -> Iterator[Features]:
        for number in range(self.settings.masks):
            yield self._masked(features, torch.tensor([number]))

    def _masked(self, features: Features, numbers: Tensor) -> Features:
        def masked(level: Tensor) -> Tensor:
            masks = channel_masks(level.shape[1], self.settings.masks, self.settings.rate)
            product = level * masks[numbers, :, None, None].to(level.device, non_blocking=True)
            return product if features.restoring else product.to(level.dtype)  # as under dropout

        return replace(features, levels=[masked(level) for level in features.levels])
