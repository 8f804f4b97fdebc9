"""A pretrained model's files, in a folder or on the model hub."""

import logging
from pathlib import Path

from denseuq.errors import InputError
from denseuq.files import read_json, sha256_of
from denseuq.networks.layers import IMAGENET
from denseuq.provenance.hashing import digest_of

log = logging.getLogger(__name__)
CONFIG, WEIGHTS, SHARDS = "config.json", "model.safetensors", "model.safetensors.index.json"
PREPROCESSOR = "preprocessor_config.json"

Statistics = tuple[tuple[float, ...], tuple[float, ...]]  # the mean and the deviation of each colour


def folder_of(name: str, revision: str) -> Path:
    """`name` as a local folder, or its copy from the model hub. A pinned revision works offline once fetched."""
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
    if (folder / WEIGHTS).exists() or not (folder / SHARDS).exists():
        return [folder / WEIGHTS]
    return [folder / Path(name).name for name in sorted(set(read_json(folder / SHARDS)["weight_map"].values()))]


def hash_of_weights(folder: Path) -> str:
    for file in folder / CONFIG, *weight_files(folder):
        if not file.is_file():
            raise InputError(f"{folder}: has no {file.name}; save the model there as safetensors")
    hashes = [sha256_of(file) for file in weight_files(folder)]
    return hashes[0] if len(hashes) == 1 else digest_of(hashes)


def input_statistics(name: str, revision: str, folder: Path) -> Statistics:
    """Those that the model was trained with. A model that states none is taken to have ImageNet's."""
    if of_timm := read_json(folder / CONFIG).get("pretrained_cfg"):
        return _of_three(of_timm.get("mean", IMAGENET[0])), _of_three(of_timm.get("std", IMAGENET[1]))
    if not Path(name).is_dir():
        _fetch_preprocessor(name, revision)
    stated = read_json(folder / PREPROCESSOR) if (folder / PREPROCESSOR).exists() else {}
    if stated.get("do_normalize") is False:
        return _of_three(0), _of_three(1)
    return _of_three(stated.get("image_mean", IMAGENET[0])), _of_three(stated.get("image_std", IMAGENET[1]))


def _fetch_preprocessor(name: str, revision: str) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        hf_hub_download(name, PREPROCESSOR, revision=revision)
    except RemoteEntryNotFoundError:
        return
    except OSError:  # offline, with weights that were fetched without it
        log.warning("encoder %s: cannot get %s, so its images get ImageNet's statistics", name, PREPROCESSOR)


def _of_three(values: float | list[float] | tuple[float, ...]) -> tuple[float, ...]:
    return tuple(values) if isinstance(values, list | tuple) else (values,) * 3
