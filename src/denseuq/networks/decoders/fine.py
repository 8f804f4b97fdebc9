"""A decoder for thin structures. Tokens say what is where, and a small U-Net on the image finds the pixels."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import FineDecoder
from denseuq.networks.decoders.tokens import CELLS, Block, gathered, painted
from denseuq.networks.layers import convolution, resized
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, joined

BLOCKS = 2
QUARTER_WIDTH, HALF_WIDTH = 32, 16


class Stem(nn.Module):
    """Image features at a half and a quarter of its size."""

    def __init__(self) -> None:
        super().__init__()
        self.to_half = nn.Sequential(
            convolution(3, HALF_WIDTH, stride=2, kernel=5), convolution(HALF_WIDTH, HALF_WIDTH)
        )
        self.to_quarter = convolution(HALF_WIDTH, QUARTER_WIDTH, stride=2)

    def forward(self, image: Tensor) -> list[Tensor]:
        half = self.to_half(image)
        return [half, self.to_quarter(half)]


class Decoder(ReadoutHead):
    takes_many_draws = True

    def __init__(self, settings: FineDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = settings.width
        self.adapters = nn.ModuleList(nn.Linear(count, width) for count in channels)
        self.latent = nn.Linear(latent, width, bias=False) if latent else None
        self.blocks = nn.Sequential(nn.LayerNorm(width), *(Block(width) for _ in range(BLOCKS)), nn.LayerNorm(width))
        self.cells = nn.Linear(width, CELLS**2 * QUARTER_WIDTH)
        self.at_quarter = nn.Sequential(*(convolution(QUARTER_WIDTH, QUARTER_WIDTH) for _ in range(2)))
        self.to_half = nn.Conv2d(QUARTER_WIDTH, HALF_WIDTH, 1)
        self.at_half = convolution(HALF_WIDTH, HALF_WIDTH)
        # The narrow layers could not tell a hundred classes apart, so the tokens give outputs of their own.
        self.coarse, self.readout = Readout(width, outputs), Readout(HALF_WIDTH, 4 * outputs)

    @property
    def last_layers(self) -> list[Readout]:
        return [self.readout, self.coarse]

    @staticmethod
    def detail_stem(width: int) -> nn.Module:
        return Stem()

    def bind_hidden(self, features: Features) -> Hidden:
        adapted, (half, quarter) = gathered(self.adapters, features.levels), features.detail

        def decode(z: Tensor | None) -> list[Tensor]:
            shift = None if self.latent is None or z is None else self.latent(z)[:, None, None]
            tokens = self.blocks(adapted if shift is None else joined(shift, adapted))
            path = resized(painted(self.cells(tokens)), quarter.shape)
            path = path + self.at_quarter(joined(path, quarter))
            path = resized(self.to_half(path), half.shape)
            return [path + self.at_half(joined(path, half)), tokens.movedim(3, 1)]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        fine, coarse = outputs
        return [F.pixel_shuffle(fine, 2)[..., : features.size[0], : features.size[1]] + resized(coarse, features.size)]
