"""This is the contracting half of a small U-Net, for small images and a training from scratch."""

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import UnetEncoder
from denseuq.networks.layers import UNET_WIDTHS, conv_bn_relu, levels_of


class Encoder(nn.Module):
    """The first level holds each 2x2 block of pixels as channels. That loses nothing, and costs a CPU far less."""

    def __init__(self, settings: UnetEncoder, identity: None) -> None:
        super().__init__()
        self.channels = [round(settings.width * factor) for factor in UNET_WIDTHS]
        self.stages = nn.ModuleList(
            nn.Sequential(conv_bn_relu(inputs, outputs, stride), conv_bn_relu(outputs, outputs))
            for inputs, outputs, stride in zip([3 * 4, *self.channels[:-1]], self.channels, (1, 2, 2, 2), strict=True)
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        even = F.pad(image, (0, image.shape[-1] % 2, 0, image.shape[-2] % 2))
        return levels_of(self.stages, F.pixel_unshuffle(even, 2))
