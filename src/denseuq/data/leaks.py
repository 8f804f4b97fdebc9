"""Test images that are also in the training set: exactly, or re-encoded, rescaled or mirrored."""

from dataclasses import dataclass

from denseuq.data.duplicates import candidates, fingerprint, is_copy, similarities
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
    by_digest, leaks = {each.digest: name for each, name in zip(known, train.names, strict=True)}, []
    trained_groups = train.header.get("declared_groups", ()) if by_group else ()
    member_of = {group: index for index, group in enumerate(trained_groups)}
    groups = test.header.get("declared_groups") or [None] * len(tested)
    for name, image, group, row in zip(test.names, tested, groups, similarities(tested, known), strict=True):
        copy = next((index for index in candidates(row) if is_copy(image, known[index])), None)
        if image.digest in by_digest:
            leaks.append(Leak(name, by_digest[image.digest], "exact", 1.0))
        elif (match := member_of.get(group) if copy is None else copy) is not None:
            kind = "group" if copy is None else "near"
            leaks.append(Leak(name, train.names[match], kind, round(float(row[match]), 3)))
    return leaks
