"""This decoder is cheap enough for a CPU. It reasons on the coarse features and takes edges from the image."""

from collections.abc import Sequence

from torch import Tensor, nn

from denseuq.config.recipe import LightDecoder
from denseuq.networks.layers import conv_bn_relu, halved, resized
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, add_to_draws, constant_planes

# From a few normalised channels, a short training would otherwise never reach a confident output.
GAIN = 4


def conv_relu(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Return a convolution and a ReLU. On few channels, batch normalisation would cost a CPU more than they do."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.ReLU(inplace=True))


class DetailStem(nn.Module):
    """This stem gives features of the image at a half and a quarter of its size."""

    def __init__(self, to_half: nn.Module, to_quarter: nn.Module) -> None:
        super().__init__()
        self.to_half = to_half
        self.to_quarter = to_quarter

    def forward(self, image: Tensor) -> list[Tensor]:
        half = self.to_half(image)
        return [half, self.to_quarter(half)]


class Decoder(ReadoutHead):
    takes_many_draws = True

    def __init__(self, settings: LightDecoder, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = settings.width
        self.adapters = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        self.latent = nn.Conv2d(latent, width, 1, bias=False) if latent else None
        self.blocks = nn.ModuleList(conv_bn_relu(width, width) for _ in channels)
        self.widen = conv_bn_relu(width, width // 2)
        self.to_quarter = nn.Conv2d(width // 2, width // 4, 1)
        self.at_quarter = nn.Sequential(conv_bn_relu(width // 4, width // 4), conv_bn_relu(width // 4, width // 4))
        self.to_half = nn.Conv2d(width // 4, width // 8, 1)
        self.at_half = conv_relu(width // 8, width // 8)
        self.readout = Readout(width // 8, outputs)

    @staticmethod
    def detail_stem(width: int) -> nn.Module:
        return DetailStem(conv_relu(3, width // 8, stride=2), conv_bn_relu(width // 8, width // 4, stride=2))

    def bind_hidden(self, features: Features) -> Hidden:
        *sides, deepest = (adapt(level) for adapt, level in zip(self.adapters, features.levels, strict=True))
        half, quarter = features.detail
        eighth = halved(quarter.shape)

        def decode(z: Tensor | None) -> list[Tensor]:
            path = deepest
            if self.latent is not None and z is not None:
                path = add_to_draws(self.latent(constant_planes(z, deepest)), deepest)
            path = path + self.blocks[-1](path)
            for index, side in reversed(list(enumerate(sides))):
                path = add_to_draws(resized(path, side.shape), side)
                path = path + self.blocks[index](path)
            path = self.widen(resized(path, eighth))
            path = resized(self.to_quarter(path), quarter.shape)
            path = path + self.at_quarter(add_to_draws(path, quarter))
            path = resized(self.to_half(path), half.shape)
            return [path + self.at_half(add_to_draws(path, half))]

        return decode

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        return [GAIN * resized(outputs[0], features.size)]
