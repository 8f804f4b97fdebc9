"""The dataset.json of the Decathlon's and nnU-Net's folders names the classes and the modalities.

The `dataset.json` of the Decathlon or of nnU-Net names the classes, any ignored label, and the channels that are CT.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from denseuq.data.volumes import WRITTEN_AS
from denseuq.errors import InputError
from denseuq.files import read_json

DESCRIPTION = "dataset.json"


def described_in(file: Path, channels: Sequence[int] | None) -> dict[str, Any]:
    """Return what a dataset.json says of the classes and these channels, as keys of dataset.yaml."""
    try:
        described = read_json(file)
    except InputError:  # other tools keep other things under this name
        return {}
    if not isinstance(described, dict) or not isinstance(described.get("labels"), dict):
        return {}
    modalities = described.get("channel_names") or described.get("modality")
    are_volumes = str(described.get("file_ending", ".nii.gz")) in WRITTEN_AS
    scaling = _scaling(modalities, channels) if are_volumes and modalities and isinstance(modalities, dict) else {}
    return _classes(described["labels"]) | scaling


def _classes(labels: dict[str, Any]) -> dict[str, Any]:
    """Return the classes' names and any ignored value. nnU-Net's regions, which are lists of values, name no class."""
    by_number = all(key.isdecimal() for key in labels)
    entries = [(key, name) if by_number else (name, key) for key, name in labels.items()]
    if not all(str(number).isdecimal() for number, _ in entries):
        return {}
    names = {int(number): str(name) for number, name in entries if name != "ignore"}
    ignored = [int(number) for number, name in entries if name == "ignore"]
    declared: dict[str, Any] = {"ignore_index": ignored} if ignored else {}
    if len(names) > 1 and sorted(names) == list(range(len(names))):
        declared["class_names"] = [names[number] for number in sorted(names)]
    return declared


def _scaling(modalities: dict[str, Any], channels: Sequence[int] | None) -> dict[str, Any]:
    """Return how to scale each channel of a volume. Only the values of CT mean the same in every scan."""
    names = [str(modalities.get(str(channel))).upper() for channel in channels or range(len(modalities))]
    return {"normalise": ["dataset" if name == "CT" else "scan" for name in names]}
