"""This U-Net is cheap enough for a CPU. It works at a half and a quarter of the image's size, and adds to the image."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.recipe import Restorer
from denseuq.networks.layers import constant_like, cropped, interpolated, padded
from denseuq.networks.restorers.parts import add_image, add_latent, convolution, residual_blocks
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, RestoringEncoder

# Blur lies in small differences between neighbours, so the input is stretched and the change shrunk.
INPUT_GAIN = 8
OUTPUT_GAIN = 0.125
LOCAL_WINDOW = 5
FAINTEST_ENERGY = 1e-3


class Gated(nn.Module):
    """The filters of this residual block are switched by how strongly all of them respond nearby.

    Blur shows as a lack of energy in some directions, which a plain block takes thousands of steps to notice.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = convolution(width, width)
        self.gate = convolution(width, width, 1)
        self.second = convolution(width, width)

    def forward(self, values: Tensor) -> Tensor:
        responses = self.first(values)
        coarse = F.avg_pool2d(F.avg_pool2d(responses.square(), 2, ceil_mode=True), 3, 1, 1, count_include_pad=False)
        energy = (coarse + FAINTEST_ENERGY).log()
        # At full strength, training diverges.
        gates = interpolated(self.gate(energy - energy.mean(1, keepdim=True)).tanh() / 4, scale_factor=2)
        return values + self.second(responses * cropped(gates, responses.shape[-2:]))


class Encoder(RestoringEncoder):
    def __init__(self, settings: Restorer, identity: None) -> None:
        super().__init__()
        width = settings.width
        self.channels = [2 * width]
        self.to_half = nn.Sequential(convolution(3 * 4, width), residual_blocks(1, width))
        self.to_quarter = nn.Sequential(
            convolution(width, 2 * width, stride=2), *(Gated(2 * width) for _ in range(settings.blocks - 1))
        )

    def forward(self, image: Tensor) -> Features:
        whole = padded(image, 4)
        # Less its local mean, so that what is learnt on one scene's colours holds for another's.
        local = F.avg_pool2d(F.avg_pool2d(whole, 2), LOCAL_WINDOW, 1, LOCAL_WINDOW // 2, count_include_pad=False)
        detail = whole - interpolated(local, scale_factor=2, mode="bilinear")
        half = self.to_half(F.pixel_unshuffle(INPUT_GAIN * detail, 2))
        return Features([self.to_quarter(half)], [image, half], tuple(image.shape[-2:]), restoring=True)


class Decoder(ReadoutHead):
    def __init__(self, settings: Restorer, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = settings.width
        self.latent = nn.Conv2d(latent, 2 * width, 1, bias=False) if latent else None
        self.at_quarter = nn.Sequential(
            residual_blocks(1, 2 * width), convolution(2 * width, 4 * width, 1), nn.PixelShuffle(2)
        )
        self.at_half = Gated(width)
        self.readout = Readout(width, 4 * outputs, 3)
        self.readout.weight.data.mul_(0.1)

    def bind_hidden(self, features: Features) -> Hidden:
        (deepest,) = features.levels
        _, half = features.detail
        return lambda z: [self.at_half(self.at_quarter(add_latent(deepest, self.latent, z)) + half)]

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        output = cropped(F.pixel_shuffle(outputs[0], 2), features.size)
        gains = constant_like(output, [OUTPUT_GAIN] * 3 + [1] * (output.shape[1] - 3))
        return [add_image(features.detail[0], output * gains[:, None, None])]
