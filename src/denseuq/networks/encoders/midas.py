"""This is the ResNeXt-101 of MiDaS v2 (Ranftl et al.), with the weights that it learnt on mixed depth data.

No release of MiDaS pairs ResNet-50 with the paper's decoder, so the variants `midas-nyu` and `midas-kitti` use
ResNeXt-101, and differ from the others in size as well. The loader is tested on a checkpoint of the published names and
shapes, and not on the published file. Only the first decoder of `de` starts from it.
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
from denseuq.networks.encoders.bottleneck import build_stages, stage_channels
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


def fetch(settings: MidasEncoder) -> EncoderIdentity:
    name = _file(settings).name
    channels = stage_channels(settings.width)
    return EncoderIdentity(
        name=settings.name, revision=name, sha256=settings.sha256, channels=channels, architecture={}
    )


class Encoder(nn.Module):
    def __init__(self, settings: MidasEncoder, identity: EncoderIdentity | None) -> None:
        super().__init__()
        self.settings = settings
        self.channels = stage_channels(settings.width)
        # With 32 groups of 8, a block is as wide inside as outside.
        first, *rest = build_stages(settings.width, settings.blocks, narrowing=1, groups=GROUPS)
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
        channels = self.pretrained.get_parameter("layer1.0.weight").shape[1]
        blobs = resized(torch.randn(1, channels, 8, 8), (PROBE_SIDE, PROBE_SIDE))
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
