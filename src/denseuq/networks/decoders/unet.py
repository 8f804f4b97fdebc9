"""This is the expanding half of a small U-Net. Each level is added to the path, and each last cell gives 2x2 pixels."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import UnetDecoder
from denseuq.networks.layers import UNET_WIDTHS, conv_bn_relu, interpolated, resized
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, add_to_draws


class Decoder(ReadoutHead):
    takes_many_draws = True

    def __init__(self, settings: UnetDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        widths = [round(settings.width * factor) for factor in UNET_WIDTHS]
        self.adapters = nn.ModuleList(
            nn.Identity() if count == width else nn.Conv2d(count, width, 1)
            for count, width in zip(channels, widths, strict=True)
        )
        self.latent = nn.Linear(latent, widths[-1], bias=False) if latent else None
        self.blocks = nn.ModuleList(conv_bn_relu(width, width) for width in widths)
        self.narrow = nn.ModuleList(nn.Conv2d(deeper, width, 1) for width, deeper in pairwise(widths))
        self.readout = Readout(widths[0], 4 * outputs)

    def bind_hidden(self, features: Features) -> Hidden:
        *sides, deepest = (adapt(level) for adapt, level in zip(self.adapters, features.levels, strict=True))

        def decode(z: Tensor | None) -> list[Tensor]:
            path = (
                deepest if self.latent is None or z is None else add_to_draws(self.latent(z)[..., None, None], deepest)
            )
            path = path + self.blocks[-1](path)
            for index, side in reversed(list(enumerate(sides))):
                path = add_to_draws(interpolated(self.narrow[index](path), size=side.shape[-2:]), side)
                path = path + self.blocks[index](path)
            return [path]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        return [resized(F.pixel_shuffle(outputs[0], 2), features.size)]
