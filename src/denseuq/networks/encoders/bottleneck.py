"""ResNet-50 and ResNeXt are made of these blocks, whose parts have torchvision's names so that its weights load."""

from collections.abc import Sequence

from torch import Tensor, nn

STRIDES = (1, 2, 2, 2)


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, outputs: int, stride: int, groups: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, inner, 1, bias=False)
        self.conv2 = nn.Conv2d(inner, inner, 3, stride, 1, groups=groups, bias=False)
        self.conv3 = nn.Conv2d(inner, outputs, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(inner)
        self.bn2 = nn.BatchNorm2d(inner)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if inputs != outputs:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, values: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu_())).relu_()
        return self.bn3(self.conv3(hidden)).add_(self.downsample(values)).relu_()


def stage_channels(stem: int) -> list[int]:
    """Return the channels of the four stages that follow a stem of so many."""
    return [stem * factor for factor in (4, 8, 16, 32)]


def build_stages(stem: int, blocks: Sequence[int], narrowing: int, groups: int) -> list[nn.Sequential]:
    """Return the four stages, whose blocks are `narrowing` times as wide outside as inside."""
    channels = stage_channels(stem)
    stages = []
    for inputs, outputs, stride, count in zip([stem, *channels[:-1]], channels, STRIDES, blocks, strict=True):
        inner = outputs // narrowing
        first = Bottleneck(inputs, inner, outputs, stride, groups)
        stages.append(nn.Sequential(first, *(Bottleneck(outputs, inner, outputs, 1, groups) for _ in range(count - 1))))
    return stages
