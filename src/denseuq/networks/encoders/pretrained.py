"""This encoder is a pretrained model of transformers or of timm, such as ResNet-50, Swin or DINOv2."""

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
from denseuq.networks.split_network import MovableEncoder

log = logging.getLogger(__name__)


def fetch(settings: PretrainedEncoder) -> EncoderIdentity:
    """Fetch the model's files if need be, and return its identity."""
    folder = folder_of(settings.name, settings.revision)
    sha256 = hash_of_weights(folder)
    library = library_of(settings, read_json(folder / CONFIG))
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
    """Load the published model, and raise unless its weights have this hash."""
    folder = folder_of(settings.name, revision)
    if hash_of_weights(folder) != sha256:
        raise InputError(
            f"{weight_files(folder)[0]}: not the weights of {settings.name} that were recorded "
            f"(SHA-256 {sha256}); restore that file"
        )
    return library_of(settings, read_json(folder / CONFIG)).load(folder)[0]


@cache
def _shared(settings: PretrainedEncoder, revision: str, sha256: str, device: torch.device) -> nn.Module:
    """Return the one frozen copy of a published model that all networks on this device share."""
    # Loading draws random numbers, which must not shift those of a training or a sampler under way.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        return _published(settings, revision, sha256).requires_grad_(False).eval().to(device)


class Encoder(MovableEncoder):
    """An encoder is fine-tuned with the rest or, if frozen, kept out of the run's weights and loaded on first use."""

    def __init__(self, settings: PretrainedEncoder, identity: EncoderIdentity) -> None:
        super().__init__()
        self.settings = settings
        self.identity = identity
        self.channels = identity.channels
        self._library = library_of(settings, identity.architecture)
        self._refused_sizes = set[tuple[int, ...]]()
        if not settings.frozen:
            self.backbone = self._library.build()

    def load_pretrained(self, heads: nn.ModuleList) -> None:
        if not self.settings.frozen:
            source = _published(self.settings, self.identity.revision, self.identity.sha256)
            self.backbone.load_state_dict(source.state_dict())

    def forward(self, image: Tensor) -> list[Tensor]:
        """Return the four levels of features of an image that is standardised with ImageNet's statistics."""
        if self.identity.statistics:
            mean, deviation = image.new_tensor(IMAGENET)[..., None, None]
            own_mean, own_deviation = image.new_tensor(self.identity.statistics)[..., None, None]
            image = (image * deviation + mean - own_mean) / own_deviation
        if not self.settings.frozen:
            return self._levels(self.backbone, image)
        there = image.to(self.runs_on) if self.runs_on else image
        backbone = _shared(self.settings, self.identity.revision, self.identity.sha256, there.device)
        with torch.no_grad():
            # Rounded as the cache stores them, so that cached and live features agree.
            return [level.half().to(image.device) for level in self._levels(backbone, there)]

    def _levels(self, backbone: nn.Module, image: Tensor) -> list[Tensor]:
        """Return the features at the image's size or, for a model such as Hiera that refuses it, at the model's own."""
        size = tuple(image.shape[-2:])
        own_size = self._library.own_size
        if size not in self._refused_sizes:
            try:
                return self._library.levels(backbone, image)
            except (RuntimeError, AssertionError) as error:
                if size == own_size or isinstance(error, torch.OutOfMemoryError):
                    raise
                log.warning("%s fails on %dx%d pixels, so it sees %dx%d", self.settings.name, *size, *own_size)
                self._refused_sizes.add(size)
        return self._library.levels(backbone, shrunk(image, own_size))
