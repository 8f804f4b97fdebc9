"""This four-stage encoder is small enough to train from scratch in seconds."""

from torch import Tensor, nn

from denseuq.config.recipe import TinyEncoder
from denseuq.networks.layers import conv_bn_relu, levels_of


class Encoder(nn.Module):
    def __init__(self, settings: TinyEncoder, identity: None) -> None:
        super().__init__()
        self.channels = [settings.width * factor for factor in (2, 3, 4, 4)]
        self.stem = conv_bn_relu(3, settings.width, stride=2)
        shapes = zip([settings.width, *self.channels[:-1]], self.channels, (2, 2, 2, 1), strict=True)
        self.stages = nn.ModuleList(
            nn.Sequential(conv_bn_relu(inputs, outputs, stride), conv_bn_relu(outputs, outputs))
            for inputs, outputs, stride in shapes
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        return levels_of(self.stages, self.stem(image))
