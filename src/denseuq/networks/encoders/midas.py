"""This is the ResNeXt-101 of MiDaS v2 (Ranftl et al.), with the weights that it learnt on mixed depth data.

No release pairs ResNet-50 with this decoder, so the paper's second initialisation needs this larger encoder.
"""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.config.recipe import MidasEncoder
from denseuq.data.download import download
from denseuq.data.remote import Remote
from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.layers import levels_of, resized
from denseuq.networks.split_network import Features

GROUPS = 32
PROBE_SIDE = 128
# Our decoder's names as the checkpoint has them; it counts levels from 1. The last layer is left out, since
# ours gives the logarithm of metres and theirs an inverse depth of unknown scale.
DECODER_NAMES = {
    r"adapters\.(\d)\.branches\.0": "scratch.layer{}_rn",
    r"lateral_units\.(\d)\.first": "scratch.refinenet{}.resConfUnit1.conv1",
    r"lateral_units\.(\d)\.second": "scratch.refinenet{}.resConfUnit1.conv2",
    r"fusion_units\.(\d)\.first": "scratch.refinenet{}.resConfUnit2.conv1",
    r"fusion_units\.(\d)\.second": "scratch.refinenet{}.resConfUnit2.conv2",
    "narrow": "scratch.output_conv.0",
    "finish": "scratch.output_conv.2",
}


def _file(settings: MidasEncoder) -> Path:
    """Return the checkpoint's path, after downloading it if need be and checking its hash."""
    path = Path(settings.name)
    if "://" in settings.name:
        path = Path(torch.hub.get_dir(), "checkpoints", path.name)
        download(Remote(file=path.name, urls=[settings.name], sha256=settings.sha256), path)
    if not path.is_file() or sha256_of(path) != settings.sha256:
        raise InputError(f"{path}: missing, or not the MiDaS checkpoint with SHA-256 {settings.sha256}")
    return path


def _channels(settings: MidasEncoder) -> list[int]:
    return [settings.width * factor for factor in (4, 8, 16, 32)]


def fetch(settings: MidasEncoder) -> EncoderIdentity:
    name = _file(settings).name
    channels = _channels(settings)
    return EncoderIdentity(
        name=settings.name, revision=name, sha256=settings.sha256, channels=channels, architecture={}
    )


class Bottleneck(nn.Module):
    """This block's parts are named as in the checkpoint. With 32 groups of 8, it is as wide inside as outside."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, stride, 1, groups=GROUPS, bias=False)
        self.conv3 = nn.Conv2d(width, width, 1, bias=False)
        self.bn1, self.bn2, self.bn3 = (nn.BatchNorm2d(width) for _ in range(3))
        self.downsample = nn.Sequential()
        if inputs != width:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width))

    def forward(self, values: Tensor) -> Tensor:
        hidden = self.bn2(self.conv2(self.bn1(self.conv1(values)).relu_())).relu_()
        return (self.bn3(self.conv3(hidden)) + self.downsample(values)).relu_()


class Encoder(nn.Module):
    def __init__(self, settings: MidasEncoder, identity: EncoderIdentity | None) -> None:
        super().__init__()
        self.settings = settings
        self.channels = _channels(settings)
        shapes = zip([settings.width, *self.channels[:-1]], self.channels, (1, 2, 2, 2), settings.blocks, strict=True)
        first, *rest = (
            nn.Sequential(Bottleneck(inputs, width, stride), *(Bottleneck(width, width, 1) for _ in range(count - 1)))
            for inputs, width, stride, count in shapes
        )
        stem = nn.Conv2d(3, settings.width, 7, 2, 3, bias=False), nn.BatchNorm2d(settings.width), nn.ReLU(inplace=True)
        layers = [nn.Sequential(*stem, nn.MaxPool2d(3, 2, 1), first), *rest]
        self.pretrained = nn.ModuleDict({f"layer{number}": layer for number, layer in enumerate(layers, 1)})

    def load_pretrained(self, heads: nn.ModuleList) -> None:
        """Load the published encoder, and the published decoder into the first head alone, so that heads differ."""
        path = _file(self.settings)
        try:
            stored = torch.load(path, "cpu", weights_only=True)
            stored = stored.get("model", stored)
            self.load_state_dict({name: value for name, value in stored.items() if name.startswith("pretrained.")})
            own = heads[0].state_dict()
            published = {name: published_name(name) for name in own}
            heads[0].load_state_dict(own | {name: stored[theirs] for name, theirs in published.items() if theirs})
        except (KeyError, RuntimeError, pickle.UnpicklingError) as error:
            raise InputError(f"{path}: not a MiDaS v2 checkpoint of this network's shape ({error})") from error
        self._rescale_last_hidden_layer(heads[0])

    @torch.no_grad()
    def _rescale_last_hidden_layer(self, head: Any) -> None:
        """Rescale the last hidden layer to about 1 for our readout, since MiDaS's outputs run into the thousands."""
        sizes: list[Tensor] = []
        blobs = resized(torch.randn(1, 3, 8, 8), (PROBE_SIDE, PROBE_SIDE))
        with head.finish.register_forward_hook(lambda _, __, hidden: sizes.append(hidden.square().mean().sqrt())):
            head(Features(self.eval()(blobs), [], (PROBE_SIDE, PROBE_SIDE)))
        self.train()
        for weight in head.finish.parameters():
            weight.div_(sizes[0])

    def forward(self, image: Tensor) -> list[Tensor]:
        return levels_of(self.pretrained.values(), image)


def published_name(name: str) -> str | None:
    """Return the checkpoint's name for one of our decoder's tensors, or None if it has none."""
    layer, _, tensor = name.rpartition(".")
    for ours, theirs in DECODER_NAMES.items():
        if found := re.fullmatch(ours, layer):
            return f"{theirs.format(*(int(level) + 1 for level in found.groups()))}.{tensor}"
    return None
