"""The sigma^2 of Eq. 22 for a regression network that has no noise head."""

from collections.abc import Sequence

from torch import Tensor, nn

from denseuq.networks.layers import normalised, resized, summed
from denseuq.networks.seam import Features, Readout

WIDTH = 16


class VarianceHead(nn.Module):
    """It reads the image and the detached features, so it leaves the mean untouched and runs once per image."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.from_levels = nn.ModuleList(nn.Conv2d(count, WIDTH, 1) for count in channels)
        self.from_image = nn.Conv2d(3, WIDTH, 3, stride=2, padding=1)
        self.mix = nn.Conv2d(WIDTH, WIDTH, 3, padding=1)
        self.readout = Readout(WIDTH, 1)

    def forward(self, image: Tensor, features: Features) -> Tensor:
        # A restored image errs at single edges, where other outputs err in whole regions.
        seen = image if features.restoring else resized(image, tuple((side + 1) // 2 for side in features.size))
        edges = self.from_image(normalised(seen)).abs()
        context = summed([read(level.detach()) for read, level in zip(self.from_levels, features.levels, strict=True)])
        hidden = self.mix(edges + resized(context.relu(), edges.shape)).relu_()
        return self.readout.at_size(hidden, features.size)
