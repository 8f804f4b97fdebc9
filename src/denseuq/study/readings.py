"""Any output of a job as named arrays, of which a fingerprint is taken."""

import gzip
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import load_file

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


def _statistics(path: Path) -> Named:
    for statistics in read_statistics(path).values():
        for name, column in statistics.columns.items():
            # A pixel that rounding moves to the next bin then counts once, among all that came before it.
            yield name.rpartition(":")[2].partition(".")[0], column.cumsum(-1)


def _run(folder: Path) -> Named:
    for epoch in read_json(folder / "run.json")["history"]:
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
    stored = read_json(path)
    for name in sorted(stored.keys() - {"format", "version"}):
        yield from ((name, leaf) for leaf in _leaves(stored[name]) if leaf.dtype != np.uint8)


def _encoder(path: Path) -> Named:
    stored = read_json(path)
    yield from ((name, leaf) for name in ("sha256", "channels") for leaf in _leaves(stored[name]))


def _leaks(path: Path) -> Named:
    yield from (("found", leaf) for leaf in _leaves(read_json(path)))


def _leaves(value: object) -> Iterator[np.ndarray]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _leaves(inner)
    else:
        yield np.frombuffer(ascii(value).encode(), np.uint8) if isinstance(value, str) else np.array(value, float)


_READERS = {
    "statistics": _statistics,
    "run": _run,
    "folder": _scenes,
    "manifest": _manifest,
    "calibration": _calibration,
    "encoder": _encoder,
    "leaks": _leaks,
}
