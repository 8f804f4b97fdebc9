"""A decoder cheap enough for a CPU. It reasons on the coarse features and takes edges from the image."""

from collections.abc import Sequence

from torch import Tensor, nn

from denseuq.config.recipe import LightDecoder
from denseuq.networks.decoders.detail import GAIN, DetailStem, unnormalised
from denseuq.networks.layers import convolution, resized
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, joined, tiled


class Decoder(ReadoutHead):
    takes_many_draws = True

    def __init__(self, settings: LightDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = settings.width
        self.adapters = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.latent = nn.Conv2d(latent, width, 1, bias=False) if latent else None
        self.blocks = nn.ModuleList(convolution(width, width) for _ in channels)
        self.widen = convolution(width, width // 2)
        self.to_quarter = nn.Conv2d(width // 2, width // 4, 1)
        self.at_quarter = nn.Sequential(convolution(width // 4, width // 4), convolution(width // 4, width // 4))
        self.to_half = nn.Conv2d(width // 4, width // 8, 1)
        self.at_half = unnormalised(width // 8, width // 8)
        self.readout = Readout(width // 8, outputs)

    @staticmethod
    def detail_stem(width: int) -> nn.Module:
        return DetailStem(width)

    def bind_hidden(self, features: Features) -> Hidden:
        *sides, deepest = (adapt(level) for adapt, level in zip(self.adapters, features.levels, strict=True))
        half, quarter = features.detail
        eighth = tuple((side + 1) // 2 for side in quarter.shape[-2:])

        def decode(z: Tensor | None) -> list[Tensor]:
            path = deepest if self.latent is None or z is None else joined(self.latent(tiled(z, deepest)), deepest)
            path = path + self.blocks[-1](path)
            for index, side in reversed(list(enumerate(sides))):
                path = joined(resized(path, side.shape), side)
                path = path + self.blocks[index](path)
            path = self.widen(resized(path, eighth))
            path = resized(self.to_quarter(path), quarter.shape)
            path = path + self.at_quarter(joined(path, quarter))
            path = resized(self.to_half(path), half.shape)
            return [path + self.at_half(joined(path, half))]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        return [GAIN * resized(outputs[0], features.size)]
