"""DeepDeblur (Nah et al., CVPR 2017) has three scales, coarsest first, as in its authors' PyTorch port.

It is split in the finest scale, a fifth of its blocks from the end. Dropout acts on what the blocks before it
have added, and not on the stem's copy of the image, which has no other way to the output.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import Restorer
from denseuq.networks.layers import cropped, padded, shrunk
from denseuq.networks.restorers.parts import add_image, add_latent, convolution, residual_blocks
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, RestoringEncoder

KERNEL = 5
GREY = 0.5


def _head_blocks(settings: Restorer) -> int:
    """Return how many blocks of the finest scale belong to the head."""
    return math.ceil(settings.blocks / 5)


class Encoder(RestoringEncoder):
    def __init__(self, settings: Restorer, identity: None) -> None:
        super().__init__()
        width = settings.width
        self.channels = [width]
        self.scales = nn.ModuleList(
            nn.Sequential(
                convolution(inputs, width, KERNEL),
                residual_blocks(settings.blocks, width, KERNEL),
                convolution(width, 3, KERNEL),
            )
            for inputs in (3, 6)
        )
        self.links = nn.ModuleList(convolution(3, 12, KERNEL) for _ in self.scales)
        self.stem = convolution(6, width, KERNEL)
        self.blocks = residual_blocks(settings.blocks - _head_blocks(settings), width, KERNEL)

    def forward(self, image: Tensor) -> Features:
        whole = padded(image, 4) - GREY
        size = tuple(image.shape[-2:])
        handed_on: list[Tensor] = []
        coarse: list[Tensor] = []
        for factor, scale, link in zip((4, 2), self.scales, self.links, strict=True):
            small = shrunk(whole, tuple(side // factor for side in whole.shape[-2:]))
            sharp = scale(torch.cat([small, *handed_on], 1))
            handed_on = [F.pixel_shuffle(link(sharp), 2)]
            coarse.insert(0, cropped(sharp.float(), tuple(math.ceil(side / factor) for side in size)) + GREY)
        stem = self.stem(torch.cat([whole, *handed_on], 1))
        return Features([self.blocks(stem) - stem], [stem, *coarse], size, restoring=True)


class Decoder(ReadoutHead):
    def __init__(self, settings: Restorer, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        self.latent = nn.Conv2d(latent, settings.width, 1, bias=False) if latent else None
        self.blocks = residual_blocks(_head_blocks(settings), settings.width, KERNEL)
        self.readout = Readout(settings.width, outputs, KERNEL)

    def bind_hidden(self, features: Features) -> Hidden:
        start = features.detail[0] + features.levels[0]
        return lambda z: [self.blocks(add_latent(start, self.latent, z))]

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        output = cropped(outputs[0], features.size)
        _, *coarse = features.detail
        return [add_image(output.new_full((1, 3, 1, 1), GREY), output), *coarse]
