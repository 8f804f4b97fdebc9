"""This decoder is for thin structures. Tokens say what is where, and a small U-Net on the image finds the pixels."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import FineDecoder
from denseuq.networks.decoders.light import DetailStem
from denseuq.networks.decoders.tokens import CELLS, Block, TokenHead, tokens_to_cells
from denseuq.networks.layers import conv_bn_relu, cropped, resized
from denseuq.networks.split_network import Features, Hidden, Readout, add_to_draws

BLOCKS = 2
QUARTER_WIDTH = 32
HALF_WIDTH = 16


class Decoder(TokenHead):
    def __init__(self, settings: FineDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        width = settings.width
        super().__init__(width, channels, latent, (Block,) * BLOCKS)
        self.cells = nn.Linear(width, CELLS**2 * QUARTER_WIDTH)
        self.at_quarter = nn.Sequential(*(conv_bn_relu(QUARTER_WIDTH, QUARTER_WIDTH) for _ in range(2)))
        self.to_half = nn.Conv2d(QUARTER_WIDTH, HALF_WIDTH, 1)
        self.at_half = conv_bn_relu(HALF_WIDTH, HALF_WIDTH)
        # The narrow layers could not tell a hundred classes apart, so the tokens give outputs of their own.
        self.coarse = Readout(width, outputs)
        self.readout = Readout(HALF_WIDTH, 4 * outputs)

    @property
    def last_layers(self) -> list[Readout]:
        return [self.readout, self.coarse]

    @staticmethod
    def detail_stem(width: int) -> nn.Module:
        to_half = nn.Sequential(conv_bn_relu(3, HALF_WIDTH, stride=2, kernel=5), conv_bn_relu(HALF_WIDTH, HALF_WIDTH))
        return DetailStem(to_half, conv_bn_relu(HALF_WIDTH, QUARTER_WIDTH, stride=2))

    def bind_hidden(self, features: Features) -> Hidden:
        adapted = self.as_tokens(features.levels)
        half, quarter = features.detail

        def decode(z: Tensor | None) -> list[Tensor]:
            tokens = self.drawn(adapted, z)
            path = resized(tokens_to_cells(self.cells(tokens)), quarter.shape)
            path = path + self.at_quarter(add_to_draws(path, quarter))
            path = resized(self.to_half(path), half.shape)
            return [path + self.at_half(add_to_draws(path, half)), tokens.movedim(3, 1)]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        fine, coarse = outputs
        return [cropped(F.pixel_shuffle(fine, 2), features.size) + resized(coarse, features.size)]
