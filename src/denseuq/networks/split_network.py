"""A network is cut in two, a trunk and its heads. Dropout, z and extra decoders attach at the cut."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.data.intensities import CONTRAST, GREY
from denseuq.networks.layers import ModuleList, halved, normalised, resized, sum_levels

VARIANCE_WIDTH = 16
NO_SCALE = -30.0  # the raw variance of an image's scale, until one is fitted


@dataclass(frozen=True)
class Inputs:
    image: Tensor  # (batch, 3, height, width) in [0, 1], or a scan's channels on that scale
    encoded: list[Tensor] | None = None  # an encoder's features of that image, if they are at hand
    encoded_by: "SplitNetwork | None" = None  # whose encoder it was, unless that is frozen and so the same for all


@dataclass(frozen=True)
class Features:
    levels: list[Tensor]  # s1 ... s4 of section 4.2, each (batch, channels, height, width)
    detail: list[Tensor]  # what a head takes straight from the image; methods leave it alone
    size: tuple[int, ...]  # of the image, and so of the outputs
    # Whether the output is the image plus a change. Such a network takes tiles of any size, so a draw must not
    # depend on position.
    restoring: bool = False
    image: Tensor | None = None  # for a latent method with encoders of its own


class MovableEncoder(nn.Module):
    """Such an encoder, if it is frozen, can run on another device than the rest."""

    runs_on: torch.device | None = None


class RestoringEncoder(nn.Module):
    """This is the trunk of a deblurring network. It turns an image in [0, 1] into `Features`."""

    channels: list[int]


# A head with its features in place: z (batch, latent), or None -> outputs, the final one first.
Decode = Callable[[Tensor | None], list[Tensor]]


def constant_decode(outputs: list[Tensor]) -> Decode:
    """Return a `Decode` that gives these outputs whatever z is."""
    return lambda z: outputs


class Head(nn.Module, ABC):
    # Whether draws can share a batch. z may then hold several for all images, one after another, as the outputs do.
    takes_many_draws = False

    @abstractmethod
    def bind(self, features: Features) -> Decode:
        """Do all the work that z does not enter, so that each latent draw costs only the rest."""

    def adapted(self, levels: list[Tensor]) -> list[Tensor]:
        """Return the levels after any heavy layers that `bind` runs. Kept apart from it, they can be compiled."""
        return levels

    def forward(self, features: Features, z: Tensor | None = None) -> list[Tensor]:
        return self.bind(features)(z)

    def bind_each(self, draws: list[Features]) -> list[Decode]:
        """Bind the features of each draw. Several draws go through as one batch, and can then take no z."""
        if len(draws) == 1:
            return [self.bind(draws[0])]
        levels = [torch.cat(level) for level in zip(*(draw.levels for draw in draws), strict=True)]
        detail = [torch.cat([part] * len(draws)) for part in draws[0].detail]
        outputs = self(replace(draws[0], levels=levels, detail=detail))[0].chunk(len(draws))
        return [constant_decode([output]) for output in outputs]

    @staticmethod
    def detail_stem(width: int) -> nn.Module | None:
        """Return any layers from the image to `Features.detail`. They join the trunk, and so run once per image."""
        return None


class SplitNetwork(nn.Module, ABC):
    """A split network has a trunk that runs once per image, and heads that run once per draw."""

    heads: ModuleList[Head]
    channels: list[int]  # of `Features.levels`
    variance: "VarianceHead | None"

    @abstractmethod
    def features(self, inputs: Inputs) -> Features:
        """Run the trunk, or as much of it as the inputs do not already hold."""

    def with_encoding(self, inputs: Inputs) -> Inputs:
        """Return the inputs with the encoder's features, if the network has an encoder."""
        return inputs

    def with_shared_work(self, inputs: Inputs) -> Inputs:
        """Return the inputs after the work that all members of an ensemble would do alike."""
        return inputs

    def raw_variance(self, image: Tensor, features: Features) -> Tensor | None:
        """Return the (batch, 1, height, width) raw variance of a regression with no noise head, or else None."""
        return self.variance(image, features) if self.variance else None

    def load_pretrained(self) -> None:
        """Load any pretrained weights, before a training from the start."""


class Readout(nn.Conv2d):
    """A readout is a last layer. It stays in float32, since rounding logits to bfloat16 would bury the faint maps."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias)

    def forward(self, hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float()).contiguous()


# z (batch, latent), or None -> the input of each last layer.
Hidden = Callable[[Tensor | None], list[Tensor]]


class ReadoutHead(Head):
    """The output of such a head is linear in the weights of its last layers."""

    readout: Readout

    @property
    def last_layers(self) -> list[Readout]:
        return [self.readout]

    @abstractmethod
    def bind_hidden(self, features: Features) -> Hidden:
        """Do as `bind` does, but stop before the last layers."""

    def read_out(self, hidden: list[Tensor]) -> list[Tensor]:
        return [layer(values) for layer, values in zip(self.last_layers, hidden, strict=True)]

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        """Turn the last layers' outputs into the head's, by steps that are linear and have no weights."""
        return [resized(outputs[0], features.size)]

    def bind(self, features: Features) -> Decode:
        hidden = self.bind_hidden(features)
        return lambda z: self.at_full_size(self.read_out(hidden(z)), features)


def constant_planes(z: Tensor, like: Tensor) -> Tensor:
    """Return a (batch, latent) z as constant planes. Convolving them apart and adding equals concatenating first."""
    return z[:, :, None, None].expand(-1, -1, *like.shape[-2:])


def add_to_draws(path: Tensor, side: Tensor) -> Tensor:
    """Return the sum of both, where `path` may hold several draws for each image of `side`."""
    return path + side if len(path) == len(side) else (path.unflatten(0, (-1, len(side))) + side).flatten(0, 1)


class Trunk(nn.Module):
    def __init__(self, encoder: Any, detail_stem: nn.Module | None = None, *, encodes_colours: bool = True) -> None:
        super().__init__()
        self.encodes_colours = encodes_colours
        self.encoder = encoder
        self.detail_stem = detail_stem

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(normalised(image) if self.encodes_colours else _standardised(image))

    def forward(self, image: Tensor, encoded: list[Tensor] | None = None) -> Features:
        """Return the features of a batch of images in [0, 1]. `encoded` saves running the encoder."""
        if isinstance(self.encoder, RestoringEncoder):
            return self.encoder(image)
        levels = self.encode(image) if encoded is None else encoded
        # A frozen encoder's features come as float16.
        levels = [level.float() if level.dtype == torch.float16 else level for level in levels]
        detail = [] if self.detail_stem is None else self.detail_stem(_standardised(image))
        return Features(levels, detail, tuple(image.shape[-2:]))


def _standardised(image: Tensor) -> Tensor:
    """Do as `normalised` does, but keep any number of channels."""
    return normalised(image) if image.shape[1] == 3 else (image - GREY) / CONTRAST


class VarianceHead(nn.Module):
    """This head gives the sigma^2 of Eq. 22 from the image and detached features, so it leaves the mean untouched."""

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
        raw = self.raw_shape_variance(image, features)
        return raw if self.levels is None else torch.logaddexp(raw + self.levels[0], self.levels[1])

    def raw_shape_variance(self, image: Tensor, features: Features) -> Tensor:
        """Return the raw variance of each pixel, without the part that a whole image shares."""
        # A restored image errs at single edges, where other outputs err in whole regions.
        seen = image if features.restoring else resized(image, halved(features.size))
        edges = self.from_image(normalised(seen)).abs()
        context = sum_levels(
            [read(level.detach()) for read, level in zip(self.from_levels, features.levels, strict=True)]
        )
        hidden = self.mix(edges + resized(context.relu(), edges.shape)).relu_()
        return resized(self.readout(hidden), features.size)
