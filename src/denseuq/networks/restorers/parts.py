"""The deblurring networks share these blocks."""

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.networks.split_network import constant_planes


def add_image(image: Tensor, change: Tensor) -> Tensor:
    """Return the image plus a change. Further channels, such as a noise head's, pass as they are."""
    return change + F.pad(image, (0, 0, 0, 0, 0, change.shape[1] - image.shape[1]))


def add_latent(values: Tensor, layer: nn.Module | None, z: Tensor | None) -> Tensor:
    """Return the values plus what the layer makes of z, if there is one."""
    return values if layer is None or z is None else values + layer(constant_planes(z, values))


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


class Block(nn.Module):
    """A block is a convolution, a ReLU, a convolution and a skip, with no normalisation."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.first = convolution(width, width, kernel)
        self.second = convolution(width, width, kernel)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.second(self.first(values).relu_())


def residual_blocks(count: int, width: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(*(Block(width, kernel) for _ in range(count)))
