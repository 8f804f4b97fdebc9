"""Any backbone that transformers can load, such as ResNet-50 or DINOv2."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.config.recipe import PretrainedEncoder
from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.networks.encoders.identity import EncoderIdentity

WEIGHTS_FILE = "model.safetensors"


def _folder(name: str, revision: str) -> Path:
    """`name` as a local folder, or its copy from the model hub. A pinned revision works offline once fetched."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        return Path(name)
    try:
        hf_hub_download(name, "config.json", revision=revision)
        return Path(hf_hub_download(name, WEIGHTS_FILE, revision=revision)).parent
    except (OSError, ValueError) as error:
        raise InputError(
            f"encoder {name}: cannot get {WEIGHTS_FILE} at revision {revision}. Check the name, the "
            f"revision and the connection, or name a folder that holds the model ({str(error).splitlines()[0]})"
        ) from error


def _spread_layers(stages: int) -> list[int]:
    """All four of a ResNet; 4, 8, 10 and 12 of a transformer's twelve."""
    if stages < 4:
        raise ValueError(f"it has {stages} stages, and a decoder needs four")
    return (
        list(range(stages - 3, stages + 1)) if stages < 6 else [round(stages * sixths / 6) for sixths in (2, 4, 5, 6)]
    )


def _load(folder: Path, settings: PretrainedEncoder) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(folder)
        # AutoBackbone.from_pretrained would ask the hub about a local folder, and so fail offline.
        backbone_class = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]
        config.out_indices = list(settings.layers or _spread_layers(len(config.stage_names) - 1))
    except KeyError:
        raise InputError(f"encoder {settings.name}: transformers has no backbone for this kind of model") from None
    except ValueError as error:
        raise InputError(f"encoder {settings.name}: {error}") from error
    backbone, report = backbone_class.from_pretrained(
        folder, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"]:
        raise InputError(f"encoder {settings.name}: its file has no weights for {min(report['missing_keys'])}")
    return backbone


def fetch(settings: PretrainedEncoder) -> EncoderIdentity:
    folder = _folder(settings.name, settings.revision)
    backbone = _load(folder, settings)
    unused = ("id2label", "label2id", "transformers_version", "_name_or_path")
    return EncoderIdentity(
        name=settings.name,
        revision=settings.revision if Path(settings.name).is_dir() else folder.name,
        sha256=sha256_of(folder / WEIGHTS_FILE),
        channels=list(backbone.channels),
        architecture={key: value for key, value in backbone.config.to_dict().items() if key not in unused},
    )


def _published(settings: PretrainedEncoder, revision: str, sha256: str) -> Any:
    folder = _folder(settings.name, revision)
    if sha256_of(folder / WEIGHTS_FILE) != sha256:
        raise InputError(
            f"{folder / WEIGHTS_FILE}: not the weights of {settings.name} that were recorded "
            f"(SHA-256 {sha256}); restore that file"
        )
    return _load(folder, settings)


@cache
def _shared(settings: PretrainedEncoder, revision: str, sha256: str, device: torch.device) -> nn.Module:
    # Loading draws random numbers, which must not shift those of a training or a sampler under way.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
        return _published(settings, revision, sha256).requires_grad_(False).eval().to(device)


class Encoder(nn.Module):
    """Fine-tuned with the rest or, if frozen, kept out of the run's weights and loaded only on first use."""

    def __init__(self, settings: PretrainedEncoder, identity: EncoderIdentity) -> None:
        super().__init__()
        self.settings, self.identity = settings, identity
        self.channels = identity.channels
        if not settings.frozen:
            from transformers import AutoBackbone, AutoConfig

            self.backbone = AutoBackbone.from_config(AutoConfig.for_model(**identity.architecture))

    def load_pretrained(self, heads: nn.ModuleList) -> None:
        if not self.settings.frozen:
            source = _published(self.settings, self.identity.revision, self.identity.sha256)
            self.backbone.load_state_dict(source.state_dict())

    def forward(self, image: Tensor) -> list[Tensor]:
        if not self.settings.frozen:
            return list(self.backbone(image).feature_maps)
        backbone = _shared(self.settings, self.identity.revision, self.identity.sha256, image.device)
        with torch.no_grad():
            # Rounded as the cache stores them, so that cached and live features agree.
            return [level.half() for level in backbone(image).feature_maps]
