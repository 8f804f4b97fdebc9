"""This encoder is a pretrained model of transformers or of timm, such as ResNet-50, Swin or DINOv2."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from denseuq.config.recipe import PretrainedEncoder
from denseuq.errors import InputError
from denseuq.files import read_json
from denseuq.networks.encoders.hub import (
    CONFIG,
    folder_of,
    hash_of_weights,
    input_statistics,
    recorded_folder,
    weight_files,
)
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.layers import IMAGENET, as_grid, constant_like, shrunk
from denseuq.networks.split_network import MovableEncoder

# A classifier's file lacks these. The first start as plain normalisations, and the second is never used.
ADDED_LAYERS = ("hidden_states_norms.", "pooler.")
log = logging.getLogger(__name__)


class Library(ABC):
    """A library runs one model. `config` is its config.json, or the part of that which `load` returned."""

    def __init__(self, settings: PretrainedEncoder, config: Mapping[str, Any]) -> None:
        self.settings = settings
        self.config = config

    @abstractmethod
    def load(self, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
        """Return the pretrained model, and enough of its config to build it again without that folder."""

    @abstractmethod
    def build(self) -> nn.Module:
        """Return the model with random weights."""

    @abstractmethod
    def levels(self, model: Any, image: Tensor) -> list[Tensor]:
        """Return the four levels of features, each (batch, channels, height, width)."""

    @property
    @abstractmethod
    def own_size(self) -> tuple[int, ...]:
        """Return the size of the images that the model was trained on."""

    def layers_among(self, stages: int) -> list[int]:
        """Return the four stages to read, counted from 1: all of a ResNet's, or 4, 8, 10 and 12 of twelve."""
        if stages < 4:
            raise InputError(f"encoder {self.settings.name}: it has {stages} stages, and a decoder needs four")
        if self.settings.layers and self.settings.layers[-1] > stages:
            raise InputError(f"encoder {self.settings.name}: its layers run only from 1 to {stages}")
        if self.settings.layers:
            return list(self.settings.layers)
        if stages < 6:
            return list(range(stages - 3, stages + 1))
        return [round(stages * sixths / 6) for sixths in (2, 4, 5, 6)]


def library_of(settings: PretrainedEncoder, config: Mapping[str, Any]) -> Library:
    is_timm = "pretrained_cfg" in config and "model_type" not in config
    return Timm(settings, config) if is_timm else Transformers(settings, config)


class Transformers(Library):
    """This reads a model through its backbone class or, if it has none, as with a plain ViT, its hidden states."""

    def load(self, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(folder)
        except ValueError as error:
            raise InputError(f"encoder {self.settings.name}: {error}") from error
        # AutoBackbone.from_pretrained would ask the hub about a local folder, and so fail offline.
        if type(config) in transformers.MODEL_FOR_BACKBONE_MAPPING:
            model_class = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]
            has_stem = config.stage_names[0] != "stage1"
            layers = self.layers_among(len(config.stage_names) - has_stem)
            config.out_indices = layers if has_stem else [layer - 1 for layer in layers]
        else:
            model_class = transformers.MODEL_MAPPING.get(type(config), None)
            if getattr(model_class, "main_input_name", None) != "pixel_values":
                raise InputError(f"encoder {self.settings.name}: transformers has no backbone for this kind of model")
        model, report = model_class.from_pretrained(
            folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
        )
        if missing := [key for key in report["missing_keys"] if not key.startswith(ADDED_LAYERS)]:
            raise InputError(f"encoder {self.settings.name}: its file has no weights for {min(missing)}")
        unused = ("id2label", "label2id", "transformers_version", "_name_or_path")
        return model, {key: value for key, value in model.config.to_dict().items() if key not in unused}

    def build(self) -> nn.Module:
        from transformers import MODEL_FOR_BACKBONE_MAPPING, AutoBackbone, AutoConfig, AutoModel

        config = AutoConfig.for_model(**self.config)
        return (AutoBackbone if type(config) in MODEL_FOR_BACKBONE_MAPPING else AutoModel).from_config(config)

    def levels(self, model: Any, image: Tensor) -> list[Tensor]:
        if hasattr(model, "out_features"):
            return list(model(image).feature_maps)
        options = {key: True for key in signature(model.forward).parameters if key == "interpolate_pos_encoding"}
        states = model(image, output_hidden_states=True, **options).hidden_states
        grids = [as_grid(state, image.shape[-2:]) for state in states]
        levels = [grid for grid in grids if grid is not None]
        by_size = {level.shape: level for level in levels}
        stages = list(by_size.values()) if len(by_size) > 1 else levels[1:]  # the first is then the embedding
        return _standardised([stages[layer - 1] for layer in self.layers_among(len(stages))])

    @property
    def own_size(self) -> tuple[int, ...]:
        side = self.config.get("image_size") or 224
        return (side, side) if isinstance(side, int) else tuple(side)


class Timm(Library):
    def load(self, folder: Path) -> tuple[nn.Module, dict[str, Any]]:
        model = self.build()
        weights = {name: tensor for file in weight_files(folder) for name, tensor in load_file(file).items()}
        wanted = {name: weights[name] for name in model.state_dict() if name in weights}
        if missing := model.load_state_dict(wanted, strict=False).missing_keys:
            raise InputError(f"encoder {self.settings.name}: its file has no weights for {min(missing)}")
        kept = ("architecture", "model_args", "global_pool", "pretrained_cfg")
        return model.eval(), {key: self.config[key] for key in kept if key in self.config}

    def build(self) -> nn.Module:
        if not find_spec("timm"):
            raise InputError(f"encoder {self.settings.name}: is a model of timm; run: pip install timm")
        try:
            import timm
        except RuntimeError as error:
            raise InputError(
                f"encoder {self.settings.name}: timm cannot load ({error}). Usually torchvision was built for "
                "another torch; install both from the same source"
            ) from error
        name = self.config["architecture"]
        if not timm.is_model(name):  # a stored name must not send timm to the hub
            raise InputError(f"encoder {self.settings.name}: this release of timm has no {name}; upgrade it")
        options = {**self.config.get("model_args", {}), "num_classes": 0}
        if "global_pool" in self.config:
            options["global_pool"] = self.config["global_pool"]
        model = timm.create_model(name, **options)
        if not hasattr(model, "forward_intermediates"):
            raise InputError(f"encoder {self.settings.name}: timm gives no features of this kind of model")
        # Transformers take other sizes than their own only on request.
        accepted = signature(type(model)).parameters
        any_size = {key: on for key, on in (("dynamic_img_size", True), ("strict_img_size", False)) if key in accepted}
        return timm.create_model(name, **options | any_size) if any_size else model

    def levels(self, model: Any, image: Tensor) -> list[Tensor]:
        indices = [layer - 1 for layer in self.layers_among(len(model.feature_info))]
        return _standardised(model.forward_intermediates(image, indices, output_fmt="NCHW", intermediates_only=True))

    @property
    def own_size(self) -> tuple[int, ...]:
        return tuple(self.config["pretrained_cfg"].get("input_size", (3, 224, 224))[1:])


def _standardised(levels: Sequence[Tensor]) -> list[Tensor]:
    """Give each place a mean of 0 and a variance of 1 over its channels. Raw hidden states can outgrow float16."""
    return [F.layer_norm(level.movedim(1, 3), level.shape[1:2]).movedim(3, 1) for level in levels]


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
    folder = recorded_folder(settings.name, revision, sha256)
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
        if self.identity.statistics and image.shape[1] == 3:
            mean, deviation = constant_like(image, IMAGENET)[..., None, None]
            own_mean, own_deviation = constant_like(image, self.identity.statistics)[..., None, None]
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
