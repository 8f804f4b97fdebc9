"""A pretrained encoder of transformers or of timm, such as ResNet-50, Swin or DINOv2."""

import logging
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from denseuq.config.recipe import PretrainedEncoder
from denseuq.errors import InputError
from denseuq.files import read_json
from denseuq.networks.encoders.hub import CONFIG, folder_of, hash_of_weights, input_statistics, weight_files
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.encoders.libraries import library_of
from denseuq.networks.layers import IMAGENET, shrunk
from denseuq.networks.split_network import Movable

log = logging.getLogger(__name__)


def fetch(settings: PretrainedEncoder) -> EncoderIdentity:
    folder = folder_of(settings.name, settings.revision)
    sha256, library = hash_of_weights(folder), library_of(settings, read_json(folder / CONFIG))
    model, architecture = library.load(folder)
    with torch.no_grad():
        channels = getattr(model, "channels", None) or [
            level.shape[1] for level in library.levels(model, torch.zeros(1, 3, *library.own_size))
        ]
    statistics = input_statistics(settings.name, settings.revision, folder)
    return EncoderIdentity(
        name=settings.name,
        revision=settings.revision if Path(settings.name).is_dir() else folder.name,
        sha256=sha256,
        channels=list(channels),
        architecture=architecture,
        statistics=None if statistics == IMAGENET else statistics,
    )


def _published(settings: PretrainedEncoder, revision: str, sha256: str) -> nn.Module:
    folder = folder_of(settings.name, revision)
    if hash_of_weights(folder) != sha256:
        raise InputError(
            f"{weight_files(folder)[0]}: not the weights of {settings.name} that were recorded "
            f"(SHA-256 {sha256}); restore that file"
        )
    return library_of(settings, read_json(folder / CONFIG)).load(folder)[0]


@cache
def _shared(settings: PretrainedEncoder, revision: str, sha256: str, device: torch.device) -> nn.Module:
    # Loading draws random numbers, which must not shift those of a training or a sampler under way.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        return _published(settings, revision, sha256).requires_grad_(False).eval().to(device)


class Encoder(Movable):
    """Fine-tuned with the rest or, if frozen, kept out of the run's weights and loaded only on first use."""

    def __init__(self, settings: PretrainedEncoder, identity: EncoderIdentity) -> None:
        super().__init__()
        self.settings, self.identity = settings, identity
        self.channels, self._library = identity.channels, library_of(settings, identity.architecture)
        self._refused = set[tuple[int, ...]]()
        if not settings.frozen:
            self.backbone = self._library.build()

    def load_pretrained(self, heads: nn.ModuleList) -> None:
        if not self.settings.frozen:
            source = _published(self.settings, self.identity.revision, self.identity.sha256)
            self.backbone.load_state_dict(source.state_dict())

    def forward(self, image: Tensor) -> list[Tensor]:
        """`image` is standardised with ImageNet's statistics."""
        if self.identity.statistics:
            (mean, deviation), (own_mean, own_deviation) = image.new_tensor([IMAGENET, self.identity.statistics])[
                ..., None, None
            ]
            image = (image * deviation + mean - own_mean) / own_deviation
        if not self.settings.frozen:
            return self._levels(self.backbone, image)
        there = image.to(self.runs_on) if self.runs_on else image
        backbone = _shared(self.settings, self.identity.revision, self.identity.sha256, there.device)
        with torch.no_grad():
            # Rounded as the cache stores them, so that cached and live features agree.
            return [level.half().to(image.device) for level in self._levels(backbone, there)]

    def _levels(self, backbone: nn.Module, image: Tensor) -> list[Tensor]:
        """Some models, such as Hiera, take only the size that they were trained on."""
        size, own_size = tuple(image.shape[-2:]), self._library.own_size
        if size not in self._refused:
            try:
                return self._library.levels(backbone, image)
            except (RuntimeError, AssertionError) as error:
                if size == own_size or isinstance(error, torch.OutOfMemoryError):
                    raise
                log.warning("%s fails on %dx%d pixels, so it sees %dx%d", self.settings.name, *size, *own_size)
                self._refused.add(size)
        return self._library.levels(backbone, shrunk(image, own_size))
