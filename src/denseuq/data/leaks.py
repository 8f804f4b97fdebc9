"""Test images that are also in the training set: exactly, or re-encoded, rescaled or mirrored."""

import hashlib
from dataclasses import dataclass

import numpy as np

from denseuq.data.images import resize
from denseuq.data.store import Store

SIDE, BLOCK = 32, 512
# Copies lie above this, and different photographs below it: see docs/data.md.
NEAR = 0.7


@dataclass(frozen=True)
class Leak:
    test: str
    train: str
    kind: str  # exact or near
    similarity: float


def _signature(grey: np.ndarray) -> np.ndarray:
    """A thumbnail's edges, as a unit vector. Its brightness would make all pictures of sky over land alike."""
    edges = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    # With the root, one strong outline cannot outweigh all the texture.
    edges = np.sign(edges) * np.sqrt(np.abs(edges))
    edges -= edges.mean()
    return edges / max(np.linalg.norm(edges), 1e-6)


def _fingerprints(prepared: Store) -> tuple[list[bytes], np.ndarray]:
    digests, thumbnails = [], []
    for index in range(len(prepared.names)):
        image = prepared[index]["image"]
        digests.append(hashlib.sha256(image.tobytes()).digest())
        thumbnails.append(resize(image, (SIDE, SIDE)).mean(2, dtype=np.float32))
    return digests, np.stack(thumbnails)


def find_leaks(train: Store, test: Store) -> list[Leak]:
    """For each leaked test image, the training image that is most like it."""
    (train_digests, train_thumbnails), (test_digests, test_thumbnails) = _fingerprints(train), _fingerprints(test)
    known, by_digest = (
        np.stack(list(map(_signature, train_thumbnails))),
        dict(zip(train_digests, train.names, strict=True)),
    )
    leaks = []
    for start in range(0, len(test.names), BLOCK):
        views = np.array(
            [[_signature(grey), _signature(grey[:, ::-1])] for grey in test_thumbnails[start : start + BLOCK]]
        )
        similarities = np.maximum(views[:, 0] @ known.T, views[:, 1] @ known.T)
        for index, row in enumerate(similarities, start):
            if test_digests[index] in by_digest:
                leaks.append(Leak(test.names[index], by_digest[test_digests[index]], "exact", 1.0))
            elif row.max() >= NEAR:
                leaks.append(Leak(test.names[index], train.names[row.argmax()], "near", round(float(row.max()), 3)))
    return leaks
