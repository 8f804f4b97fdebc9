"""A data set checked and resized once, for every method to share."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from denseuq.data.checking import Findings, TargetFiles, read_pairs
from denseuq.data.duplicates import Fingerprint, alike_groups, fingerprint
from denseuq.data.images import Size, resize
from denseuq.data.layouts import find_pairs, layout_of
from denseuq.data.pairs import Pair, passed_over, pick, readable, shuffled
from denseuq.data.store import Store, write_store
from denseuq.errors import InputError

log = logging.getLogger(__name__)


def chosen_pairs(folder: Path, limit: int | None) -> tuple[list[Pair], Findings]:
    pairs, problems = find_pairs(folder)
    ignored = [message for side in layout_of(folder) or () for message in passed_over(side)]
    chosen = pick([pair.name for pair in pairs], limit or len(pairs), "limit")
    return [pair for pair in pairs if pair.name in chosen], Findings(problems, ignored)


def prepare(
    folder: Path,
    out: Path,
    targets: TargetFiles,
    size: Size | None,
    limit: int | None = None,
    threads: int = 1,
    depth_scale: float | None = None,
) -> None:
    """Store each pair's image and target, at the network's size if it has one. Any bad file stops it."""
    pairs, findings = chosen_pairs(folder, limit)
    fingerprints, labelled = list[Fingerprint](), False
    with write_store(out, "prepared") as store:
        for index, (_, image, target) in enumerate(read_pairs(pairs, targets, findings, threads)):
            image = resize(image, size or image.shape[:2])
            store.add(index, {"image": image, **targets.pack(targets.resize(target, image.shape[:2]))})
            fingerprints.append(fingerprint(image))
            labelled |= bool(target.labelled.any())
        findings.require_none()
        if not labelled:
            raise InputError(f"{folder}: no target has a labelled pixel; check any ignored value")
        store.header |= {"names": [pair.name for pair in pairs], "depth_scale": depth_scale}
        store.header["groups"] = alike_groups(fingerprints)
    for warning in findings.warnings:
        log.warning(readable(warning))


def open_prepared(path: Path) -> Store:
    return Store(path, "prepared")


def subset(names: list[str], indices: Sequence[int], count: int, purpose: str) -> list[int]:
    """At most `count` of `indices`. For one purpose, a smaller subset lies within a larger one."""
    chosen = pick([names[index] for index in indices], count, purpose)
    return [index for index in indices if names[index] in chosen]


def split(names: list[str], groups: list[int], validation_fraction: float) -> tuple[list[int], list[int]]:
    """Item numbers for training and for validation. The same for every method and seed.

    Near-duplicates share a group, which stays on one side. One that would double the validation split is trained on.
    """
    count, held_out = min(round(validation_fraction * len(names)), len(names) - 1), set[str]()
    group_of, members = dict(zip(names, groups, strict=True)), defaultdict(set)
    for name, group in group_of.items():
        members[group].add(name)
    for name in shuffled(names, "validation"):
        if len(held_out) < count and len(more := held_out | members[group_of[name]]) <= min(2 * count, len(names) - 1):
            held_out = more
    return (
        [index for index, name in enumerate(names) if name not in held_out],
        [index for index, name in enumerate(names) if name in held_out],
    )
