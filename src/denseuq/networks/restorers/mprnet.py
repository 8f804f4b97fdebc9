"""MPRNet (Zamir et al., CVPR 2021) runs U-Nets on the image's quarters and halves, then a stage at full resolution.

It is split before that third stage. Dropout acts on the second U-Net's features, and z joins before the last
group of blocks. All blocks share one PReLU, so its `slope` is handed from call to call.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from denseuq.config.recipe import Restorer
from denseuq.networks.layers import cropped, interpolated, padded
from denseuq.networks.restorers.parts import add_image, add_latent, convolution
from denseuq.networks.split_network import Features, Hidden, Readout, ReadoutHead, RestoringEncoder


def _without_bias(inputs: int, outputs: int, kernel: int = 1) -> nn.Conv2d:
    return convolution(inputs, outputs, kernel, bias=False)


class _Rescale(nn.Upsample):
    def forward(self, values: Tensor) -> Tensor:
        return interpolated(values, scale_factor=self.scale_factor, mode="bilinear")


def _rescaling(inputs: int, outputs: int, factor: float) -> nn.Sequential:
    return nn.Sequential(_Rescale(scale_factor=factor), _without_bias(inputs, outputs))


def _widths(settings: Restorer) -> list[int]:
    return [settings.width * halves // 2 for halves in (2, 3, 4)]


def _last_width(settings: Restorer) -> int:
    return settings.width * 4 // 3


class Attentive(nn.Module):
    """This is a chain of residual blocks, each with a gate on its channels."""

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.firsts = nn.ModuleList(_without_bias(width, width, 3) for _ in range(count))
        self.seconds = nn.ModuleList(_without_bias(width, width, 3) for _ in range(count))
        self.gates = nn.ModuleList(
            nn.Sequential(_without_bias(width, width // 4), nn.ReLU(), _without_bias(width // 4, width))
            for _ in range(count)
        )

    def forward(self, values: Tensor, slope: Tensor) -> Tensor:
        for first, second, gate in zip(self.firsts, self.seconds, self.gates, strict=True):
            hidden = first(values)
            change = second(F.prelu(hidden, slope.to(hidden.dtype)))
            values = values + change * gate(change.mean((2, 3), keepdim=True)).sigmoid()
        return values


class Fusion(nn.Module):
    """A fusion brings one level of the U-Net before a stage to that stage's size and width."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.sides = nn.ModuleList(
            nn.Sequential(*(_rescaling(*step, 2) for step in pairwise(widths)), _without_bias(widths[-1], outputs))
            for _ in ("down", "up")
        )

    def forward(self, down: Tensor, up: Tensor) -> Tensor:
        return self.sides[0](down) + self.sides[1](up)


class Stage(nn.Module):
    """A stage is a U-Net, and the supervised attention that turns its output into an image and further features."""

    def __init__(self, widths: Sequence[int], fused: bool) -> None:
        super().__init__()
        self.downward, self.upward = (nn.ModuleList(Attentive(width, 2) for width in widths) for _ in range(2))
        self.shrink = nn.ModuleList(_rescaling(fine, coarse, 0.5) for fine, coarse in pairwise(widths))
        self.enlarge = nn.ModuleList(_rescaling(coarse, fine, 2) for fine, coarse in pairwise(widths))
        self.skips = nn.ModuleList(Attentive(width, 1) for width in widths[:-1])
        self.fusions = nn.ModuleList(Fusion([width], width) for width in widths if fused)
        self.to_image = _without_bias(widths[0], 3)
        self.to_gate = _without_bias(3, widths[0])
        self.gated = _without_bias(widths[0], widths[0])

    def descend(self, values: Tensor, slope: Tensor, earlier: Sequence[tuple[Tensor, Tensor]] = ()) -> list[Tensor]:
        """Return the U-Net's levels on the way down, each with what the `earlier` stage had at that level."""
        levels: list[Tensor] = []
        for depth, blocks in enumerate(self.downward):
            values = blocks(self.shrink[depth - 1](values) if depth else values, slope)
            if earlier:
                values = values + self.fusions[depth](*earlier[depth])
            levels.append(values)
        return levels

    def ascend(self, down: list[Tensor], slope: Tensor) -> list[Tensor]:
        up = [self.upward[-1](down[-1], slope)]
        for depth in (1, 0):
            up.insert(0, self.upward[depth](self.enlarge[depth](up[0]) + self.skips[depth](down[depth], slope), slope))
        return up

    def attend(self, values: Tensor, image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features for the next stage, and the restored image that gates them."""
        restored = image + self.to_image(values)
        return values + self.gated(values) * self.to_gate(restored).sigmoid(), restored


def _split(values: Tensor, axis: int) -> Tensor:
    """Return the two halves along `axis`, one after the other in the batch."""
    return torch.cat(values.chunk(2, axis))


def _joined(values: Tensor, axis: int) -> Tensor:
    """Undo `_split`."""
    return torch.cat(values.chunk(2), axis)


class Encoder(RestoringEncoder):
    def __init__(self, settings: Restorer, identity: None) -> None:
        super().__init__()
        width = settings.width
        widths = _widths(settings)
        self.channels = [count for count in widths for _ in ("down", "up")]
        self.slope = nn.Parameter(torch.tensor([0.25]))
        self.stems = nn.ModuleList(_without_bias(3, width, 3) for _ in range(3))
        self.stem_blocks = nn.ModuleList(Attentive(width, 1) for _ in range(3))
        self.first = Stage(widths, fused=False)
        self.second = Stage(widths, fused=True)
        self.into_second = _without_bias(2 * width, width, 3)
        self.into_third = _without_bias(2 * width, _last_width(settings), 3)

    def forward(self, image: Tensor) -> Features:
        whole = padded(image, 8)
        size = tuple(image.shape[-2:])
        slope = self.slope
        halves = _split(whole, -2)
        stems = zip(self.stems, self.stem_blocks, (_split(halves, -1), halves, whole), strict=True)
        quarters_in, halves_in, whole_in = (blocks(stem(part), slope) for stem, blocks, part in stems)
        down = [_joined(level, -1) for level in self.first.descend(quarters_in, slope)]
        up = self.first.ascend(down, slope)
        handed_on, first_image = self.first.attend(up[0], halves)

        start = self.into_second(torch.cat([halves_in, handed_on], 1))
        down = [_joined(level, -2) for level in self.second.descend(start, slope, list(zip(down, up, strict=True)))]
        up = self.second.ascend(down, slope)
        handed_on, second_image = self.second.attend(up[0], whole)

        start = self.into_third(torch.cat([whole_in, handed_on], 1))
        early = [cropped(restored, size) for restored in (second_image, _joined(first_image, -2))]
        levels = [level for pair in zip(down, up, strict=True) for level in pair]
        return Features(levels, [image, slope, start, *early], size, restoring=True)


class Decoder(ReadoutHead):
    def __init__(self, settings: Restorer, channels: Sequence[int], outputs: int, latent: int) -> None:
        super().__init__()
        width = _last_width(settings)
        widths = _widths(settings)
        self.groups = nn.ModuleList(Attentive(width, settings.blocks) for _ in widths)
        self.closers = nn.ModuleList(_without_bias(width, width, 3) for _ in widths)
        self.fusions = nn.ModuleList(Fusion(widths[depth::-1], width) for depth in range(len(widths)))
        self.latent = _without_bias(latent, width) if latent else None
        self.readout = Readout(width, outputs, 3, bias=False)

    def bind_hidden(self, features: Features) -> Hidden:
        _, slope, start, *_ = features.detail
        taken = [fuse(*features.levels[2 * depth : 2 * depth + 2]) for depth, fuse in enumerate(self.fusions)]

        def through(group: int, values: Tensor) -> Tensor:
            # Run again in the backward pass: at the paper's batch, keeping one head's activations takes 26 GB.
            blocks = self.groups[group]
            change = checkpoint(blocks, values, slope, use_reentrant=False) if self.training else blocks(values, slope)
            return values + self.closers[group](change) + taken[group]

        before_last = through(1, through(0, start))
        return lambda z: [through(2, add_latent(before_last, self.latent, z))]

    def at_full_size(self, outputs: list[Tensor], features: Features) -> list[Tensor]:
        image, _, _, *early = features.detail
        return [add_image(image, cropped(outputs[0], features.size)), *early]
