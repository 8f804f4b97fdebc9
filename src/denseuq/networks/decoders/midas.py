"""This is the MiDaS v2 decoder (Ranftl et al.), which section 4.2 puts on ResNet-50."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import MidasDecoder
from denseuq.networks.enlarging import EnlargingConv
from denseuq.networks.layers import ModuleList, halved, resized
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, add_to_draws, constant_planes


class Adapter(nn.Module):
    """An adapter sums 3x3 convolutions, one per dilation. MiDaS has one, and the paper's authors use four."""

    def __init__(self, inputs: int, outputs: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.branches = ModuleList[nn.Conv2d](
            nn.Conv2d(inputs, outputs, 3, padding=step, dilation=step, bias=False) for step in dilations
        )

    def forward(self, level: Tensor) -> Tensor:
        first, *rest = (_convolve_within_reach(branch, level) for branch in self.branches)
        return sum(rest, first)


def _convolve_within_reach(layer: nn.Conv2d, level: Tensor) -> Tensor:
    """Apply a dilated layer. If its outer taps can only fall on the padding, apply its centre alone."""
    if layer.dilation[0] >= max(level.shape[-2:]):
        return F.conv2d(level, layer.weight[..., 1:2, 1:2])
    return layer(level)


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, values: Tensor) -> Tensor:
        # As in MiDaS, the skip carries ReLU(x), not x.
        values = torch.relu(values)
        return values + self.second(self.first(values).relu_())


class Decoder(ReadoutHead):
    takes_many_draws = True

    def __init__(self, settings: MidasDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = settings.width
        middle = max(width // 2, 8)
        last = max(width // 8, 8)
        self.adapters = nn.ModuleList(Adapter(count, width, settings.dilations) for count in channels)
        self.latent = Adapter(latent, width, settings.dilations) if latent else None
        self.lateral_units = nn.ModuleList(ResidualUnit(width) for _ in channels[:-1])
        self.fusion_units = nn.ModuleList(ResidualUnit(width) for _ in channels)
        self.narrow = EnlargingConv(width, middle, align_corners=True)
        self.finish = EnlargingConv(middle, last, align_corners=False)
        self.readout = Readout(last, outputs)

    def adapted(self, levels: list[Tensor]) -> list[Tensor]:
        *sides, deepest = (adapt(level) for adapt, level in zip(self.adapters, levels, strict=True))
        return [*(unit(side) for unit, side in zip(self.lateral_units, sides, strict=True)), deepest]

    def bind_hidden(self, features: Features) -> Hidden:
        *sides, deepest = self.adapted(features.levels)

        def decode(z: Tensor | None) -> list[Tensor]:
            path = deepest
            if self.latent is not None and z is not None:
                path = add_to_draws(self.latent(constant_planes(z, deepest)), deepest)
            path = self.fusion_units[-1](path)
            for index, side in reversed(list(enumerate(sides))):
                path = self.fusion_units[index](add_to_draws(resized(path, side.shape, align_corners=True), side))
            path = self.narrow(path, halved(features.size))
            return [self.finish(path, features.size).relu_()]

        return decode
