"""Telling copies of a picture: exact ones, and those that were re-encoded, rescaled or mirrored."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from denseuq.data.images import resize

SIDE, BLOCK = 32, 512
# Copies lie above this, and different photographs below it: see docs/data.md.
NEAR = 0.7


class Fingerprint(NamedTuple):
    digest: bytes
    thumbnail: np.ndarray


def fingerprint(image: np.ndarray) -> Fingerprint:
    return Fingerprint(hashlib.sha256(image.tobytes()).digest(), resize(image, (SIDE, SIDE)).mean(2, dtype=np.float32))


def _signature(grey: np.ndarray) -> np.ndarray:
    """A thumbnail's edges, as a unit vector. Its brightness would make all pictures of sky over land alike."""
    edges = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    # With the root, one strong outline cannot outweigh all the texture.
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    edges -= edges.mean()
    return edges / max(np.linalg.norm(edges), 1e-6)


def similarities(images: Sequence[Fingerprint], known: Sequence[Fingerprint]) -> Iterator[np.ndarray]:
    """For each of `images`, its likeness to each of `known`."""
    signatures = np.stack([_signature(grey) for _, grey in known])
    for start in range(0, len(images), BLOCK):
        views = np.array([[_signature(g), _signature(g[:, ::-1])] for _, g in images[start : start + BLOCK]])
        yield from np.maximum(views[:, 0] @ signatures.T, views[:, 1] @ signatures.T)


def alike_groups(images: Sequence[Fingerprint]) -> list[int]:
    """A number for each image, which it shares with its copies and with theirs."""
    groups, first_with = np.arange(len(images)), dict[bytes, int]()
    for index, row in enumerate(similarities(images, images)):
        linked = [index, first_with.setdefault(images[index].digest, index), *np.flatnonzero(row >= NEAR)]
        if len(joined := np.unique(groups[linked])) > 1:
            groups[np.isin(groups, joined)] = joined[0]
    return groups.tolist()
