"""What the decoders of a frozen encoder share: edges taken straight from the image."""

from torch import Tensor, nn

from denseuq.networks.layers import convolution

# From a few normalised channels, a short training would otherwise never reach a confident output.
GAIN = 4


def unnormalised(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """On few channels and many pixels, batch normalisation costs a CPU more than the convolution."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.ReLU(inplace=True))


class DetailStem(nn.Module):
    """Image features at a half and a quarter of its size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_half = unnormalised(3, width // 8, stride=2)
        self.to_quarter = convolution(width // 8, width // 4, stride=2)

    def forward(self, image: Tensor) -> list[Tensor]:
        half = self.to_half(image)
        return [half, self.to_quarter(half)]
