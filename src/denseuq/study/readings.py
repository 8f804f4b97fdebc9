"""Any output of a job as named arrays, of which a fingerprint is taken."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

from denseuq.data.store import HEADER
from denseuq.files import read_json
from denseuq.metrics.statistics import read_statistics
from denseuq.provenance.fingerprint import Fingerprint, fingerprint_of

Named = Iterator[tuple[str, np.ndarray]]


def fingerprint_of_outputs(outputs: Mapping[str, Path]) -> Fingerprint:
    parts = defaultdict(list)
    for role, path in outputs.items():
        for name, array in _READERS.get(role, _store)(path):
            parts[f"{role}.{name}"].append(np.ravel(array))
    return fingerprint_of({name: np.concatenate(arrays) for name, arrays in parts.items()})


def _store(path: Path) -> Named:
    with np.load(path) as store:
        yield from ((key.rpartition("/")[2], store[key]) for key in store if "/" in key)
        yield from _leaves("header", _unversioned(json.loads(store[HEADER])))


def _statistics(path: Path) -> Named:
    for condition, statistics in read_statistics(path).items():
        untimed = {key: value for key, value in statistics.about.items() if key != "seconds"}
        yield from _leaves("header", [condition, statistics.names, untimed])
        for name, column in statistics.columns.items():
            # A pixel that rounding moves to the next bin then counts once, among all that came before it.
            yield name.rpartition(":")[2].partition(".")[0], column.cumsum(-1)


def _run(folder: Path) -> Named:
    description = read_json(folder / "run.json")
    yield from _leaves("header", {key: description.get(key) for key in ("validation_names", "depth_scale")})
    for epoch in description["history"]:
        yield from ((name, np.array(value)) for name, value in epoch.items())
    for file in sorted(folder.glob("*.safetensors")):
        tensors = load_file(file)
        yield from ((file.stem, tensors[name]) for name in sorted(tensors))


def _scenes(folder: Path) -> Named:
    for file in sorted(folder.glob("*/*")):
        with Image.open(file) as image:
            yield file.parent.name, np.asarray(image)


def _manifest(path: Path) -> Named:
    yield "text", np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8)


def _calibration(path: Path) -> Named:
    for name, stored in _unversioned(read_json(path)).items():
        yield from ((name, leaf) for _, leaf in _leaves(name, stored) if leaf.dtype != np.uint8)


def _encoder(path: Path) -> Named:
    stored = read_json(path)
    yield from _leaves("encoder", {name: stored[name] for name in ("sha256", "channels")})


def _leaks(path: Path) -> Named:
    yield from _leaves("found", read_json(path))


def _unversioned(stored: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in stored.items() if key not in ("format", "version")}


def _leaves(name: str, value: object) -> Named:
    """Numbers go by the key above them, so that a large one cannot drown the others. All text goes together."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _leaves(key, value[key])
    elif isinstance(value, list):
        for inner in value:
            yield from _leaves(name, inner)
    elif isinstance(value, str):
        yield "text", np.frombuffer(ascii(value).encode(), np.uint8)
    else:
        yield name, np.array(value, float)


_READERS = {
    "statistics": _statistics,
    "run": _run,
    "folder": _scenes,
    "manifest": _manifest,
    "calibration": _calibration,
    "encoder": _encoder,
    "leaks": _leaks,
}
