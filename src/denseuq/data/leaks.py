"""A leak is a test image that is also in the training set: exactly, or re-encoded, rescaled or mirrored."""

from dataclasses import dataclass

from denseuq.data.duplicates import find_originals, fingerprint
from denseuq.data.store import Store


@dataclass(frozen=True)
class Leak:
    test: str
    train: str
    kind: str  # exact, near, or group for one of the same declared group
    similarity: float


def find_leaks(train: Store, test: Store, *, by_group: bool = True) -> list[Leak]:
    """Pair each leaked test image with the training image most like it. With `by_group`, a shared group leaks too."""
    known, tested = ([fingerprint(side[index]["image"]) for index in range(len(side.names))] for side in (train, test))
    trained_groups = train.header.get("declared_groups", ()) if by_group else ()
    member_of = {group: index for index, group in enumerate(trained_groups)}
    groups = test.header.get("declared_groups") or [None] * len(tested)
    leaks = []
    for name, image, group, (copy, row) in zip(test.names, tested, groups, find_originals(tested, known), strict=True):
        if copy is not None and image.digest == known[copy].digest:
            leaks.append(Leak(name, train.names[copy], "exact", 1.0))
        elif copy is not None or group in member_of:
            kind, match = ("group", member_of[group]) if copy is None else ("near", copy)
            leaks.append(Leak(name, train.names[match], kind, round(float(row[match]), 3)))
    return leaks
