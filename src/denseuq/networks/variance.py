"""A variance head gives the sigma^2 of Eq. 22 to a regression network that has no noise head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from denseuq.networks.layers import halved, normalised, resized, sum_levels
from denseuq.networks.split_network import Features, Readout

VARIANCE_WIDTH = 16
NO_SCALE = -30.0  # the raw variance of an image's scale, until one is fitted


class VarianceHead(nn.Module):
    """This head reads the image and detached features, so it leaves the mean untouched and runs once per image."""

    # In the unit of a raw variance: what is added to the shape's, and the variance of a whole image's scale.
    levels: Tensor | None

    def __init__(self, channels: Sequence[int], with_scale: bool = False) -> None:
        super().__init__()
        self.register_buffer("levels", torch.tensor([0, NO_SCALE]) if with_scale else None)
        self.from_levels = nn.ModuleList(nn.Conv2d(count, VARIANCE_WIDTH, 1) for count in channels)
        self.from_image = nn.Conv2d(3, VARIANCE_WIDTH, 3, stride=2, padding=1)
        self.mix = nn.Conv2d(VARIANCE_WIDTH, VARIANCE_WIDTH, 3, padding=1)
        self.readout = Readout(VARIANCE_WIDTH, 1)

    def set_levels(self, shape: float, scale: float) -> None:
        self.levels = self.readout.weight.new_tensor([shape, scale])

    def forward(self, image: Tensor, features: Features) -> Tensor:
        raw = self.of_the_shape(image, features)
        return raw if self.levels is None else torch.logaddexp(raw + self.levels[0], self.levels[1])

    def of_the_shape(self, image: Tensor, features: Features) -> Tensor:
        """Return the raw variance of each pixel, without the part that a whole image shares."""
        # A restored image errs at single edges, where other outputs err in whole regions.
        seen = image if features.restoring else resized(image, halved(features.size))
        edges = self.from_image(normalised(seen)).abs()
        context = sum_levels(
            [read(level.detach()) for read, level in zip(self.from_levels, features.levels, strict=True)]
        )
        hidden = self.mix(edges + resized(context.relu(), edges.shape)).relu_()
        return self.readout.at_size(hidden, features.size)
