"""A four-stage encoder small enough to train from scratch in seconds."""

from torch import Tensor, nn

from denseuq.config.recipe import TinyEncoder
from denseuq.networks.layers import convolution


class Encoder(nn.Module):
    def __init__(self, settings: TinyEncoder, identity: None) -> None:
        super().__init__()
        self.channels = [settings.width * factor for factor in (2, 3, 4, 4)]
        self.stem = convolution(3, settings.width, stride=2)
        self.stages = nn.ModuleList(
            nn.Sequential(convolution(inputs, outputs, stride), convolution(outputs, outputs))
            for inputs, outputs, stride in zip(
                [settings.width, *self.channels[:-1]], self.channels, (2, 2, 2, 1), strict=True
            )
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        levels = [self.stem(image)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        return levels[1:]
