"""This module finds a pretrained model's files, in a folder or on the model hub."""

import logging
from pathlib import Path

from denseuq.errors import InputError
from denseuq.files import read_json, sha256_of
from denseuq.networks.layers import IMAGENET
from denseuq.provenance.hashing import digest_of

log = logging.getLogger(__name__)
CONFIG = "config.json"
WEIGHTS = "model.safetensors"
SHARDS = "model.safetensors.index.json"
PREPROCESSOR = "preprocessor_config.json"

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and the deviation of each colour


def folder_of(name: str, revision: str) -> Path:
    """Return `name` if it is a folder, or else its copy from the hub. A pinned revision works offline once fetched."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if Path(name).is_dir():
        return Path(name)
    try:
        folder = Path(hf_hub_download(name, CONFIG, revision=revision)).parent
        try:
            if not isinstance(try_to_load_from_cache(name, SHARDS, revision=folder.name), str):
                hf_hub_download(name, WEIGHTS, revision=revision)
        except RemoteEntryNotFoundError:
            hf_hub_download(name, SHARDS, revision=revision)
        for file in weight_files(folder):
            if not file.exists():
                hf_hub_download(name, file.name, revision=revision)
    except (OSError, ValueError) as error:
        raise InputError(
            f"encoder {name}: cannot get {WEIGHTS} at revision {revision}. Check the name, the "
            f"revision and the connection, or name a folder that holds the model ({str(error).splitlines()[0]})"
        ) from error
    return folder


def weight_files(folder: Path) -> list[Path]:
    """Return the model's one file of weights, or all of its shards."""
    if (folder / WEIGHTS).exists() or not (folder / SHARDS).exists():
        return [folder / WEIGHTS]
    return [folder / Path(name).name for name in sorted(set(read_json(folder / SHARDS)["weight_map"].values()))]


def hash_of_weights(folder: Path) -> str:
    for file in folder / CONFIG, *weight_files(folder):
        if not file.is_file():
            raise InputError(f"{folder}: has no {file.name}; save the model there as safetensors")
    hashes = [sha256_of(file) for file in weight_files(folder)]
    return hashes[0] if len(hashes) == 1 else digest_of(hashes)


def recorded_folder(name: str, revision: str, sha256: str) -> Path:
    """Return the model's folder, and raise unless its weights have this hash."""
    folder = folder_of(name, revision)
    if hash_of_weights(folder) != sha256:
        raise InputError(
            f"{weight_files(folder)[0]}: not the weights of {name} that were recorded "
            f"(SHA-256 {sha256}); restore that file"
        )
    return folder


def input_statistics(name: str, revision: str, folder: Path) -> Statistics:
    """Return the statistics that the model was trained with, or ImageNet's if it states none."""
    if timm_config := read_json(folder / CONFIG).get("pretrained_cfg"):
        return _per_colour(timm_config.get("mean", IMAGENET[0])), _per_colour(timm_config.get("std", IMAGENET[1]))
    if not Path(name).is_dir():
        _fetch_preprocessor(name, revision)
    stated = read_json(folder / PREPROCESSOR) if (folder / PREPROCESSOR).exists() else {}
    if stated.get("do_normalize") is False:
        return _per_colour(0), _per_colour(1)
    return _per_colour(stated.get("image_mean", IMAGENET[0])), _per_colour(stated.get("image_std", IMAGENET[1]))


def _fetch_preprocessor(name: str, revision: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        hf_hub_download(name, PREPROCESSOR, revision=revision)
    except RemoteEntryNotFoundError:
        return
    except OSError:  # offline, with weights that were fetched without it
        log.warning("encoder %s: cannot get %s, so its images get ImageNet's statistics", name, PREPROCESSOR)


def _per_colour(values: float | list[float] | tuple[float, ...]) -> tuple[float, ...]:
    """Return a value for each colour, from three values or from one."""
    return tuple(values) if isinstance(values, list | tuple) else (values,) * 3
