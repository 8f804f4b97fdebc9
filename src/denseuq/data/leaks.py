"""Test images that are also in the training set: exactly, or re-encoded, rescaled or mirrored."""

from dataclasses import dataclass

from denseuq.data.duplicates import NEAR, fingerprint, similarities
from denseuq.data.store import Store


@dataclass(frozen=True)
class Leak:
    test: str
    train: str
    kind: str  # exact or near
    similarity: float


def find_leaks(train: Store, test: Store) -> list[Leak]:
    """For each leaked test image, the training image that is most like it."""
    known, tested = ([fingerprint(side[index]["image"]) for index in range(len(side.names))] for side in (train, test))
    by_digest, leaks = {each.digest: name for each, name in zip(known, train.names, strict=True)}, []
    for name, (digest, _), row in zip(test.names, tested, similarities(tested, known), strict=True):
        if digest in by_digest:
            leaks.append(Leak(name, by_digest[digest], "exact", 1.0))
        elif row.max() >= NEAR:
            leaks.append(Leak(name, train.names[row.argmax()], "near", round(float(row.max()), 3)))
    return leaks
