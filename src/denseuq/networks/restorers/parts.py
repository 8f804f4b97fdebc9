"""What the deblurring networks share."""

import torch.nn.functional as F
from torch import Tensor, nn


def padded(image: Tensor, multiple: int) -> Tensor:
    """At the bottom and the right. Repeating the edge works on a side of one pixel, as reflecting does not."""
    return F.pad(image, (0, -image.shape[-1] % multiple, 0, -image.shape[-2] % multiple), mode="replicate")


def cropped(values: Tensor, size: tuple[int, ...]) -> Tensor:
    return values[..., : size[0], : size[1]]


def onto(image: Tensor, change: Tensor) -> Tensor:
    """The image plus a change. Further channels, such as a noise head's, pass as they are."""
    return change + F.pad(image, (0, 0, 0, 0, 0, change.shape[1] - image.shape[1]))


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=bias)


class Block(nn.Module):
    """Convolution, ReLU, convolution and a skip, with no normalisation."""

    def __init__(self, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.first, self.second = convolution(width, width, kernel), convolution(width, width, kernel)

    def forward(self, values: Tensor) -> Tensor:
        return values + self.second(self.first(values).relu_())


def chain(count: int, width: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(*(Block(width, kernel) for _ in range(count)))
