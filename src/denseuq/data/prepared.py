"""A data set checked and resized once, for every method to share."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denseuq.data.duplicates import Fingerprint, alike_groups, fingerprint
from denseuq.data.folder import DataFolder
from denseuq.data.images import Size, resize
from denseuq.data.pairs import pick, shuffled
from denseuq.data.store import Store, write_store
from denseuq.data.target import Target
from denseuq.data.unlabelled import UnlabelledImages
from denseuq.errors import InputError


def prepare(
    data: DataFolder, out: Path, size: Size | None, threads: int = 1, unlabelled: UnlabelledImages | None = None
) -> None:
    """Store each pair's image and target, at the network's size if it has one. Any bad file stops it."""
    targets, labels, fingerprints, labelled = data.targets, data.targets.labels, list[Fingerprint](), False
    with write_store(out, "prepared") as store:
        for index, (_, image, target) in enumerate(data.read(threads)):
            image = resize(image, size or image.shape[:2])
            resized = targets.resize(target, image.shape[:2])
            store.add(index, {"image": image, **targets.pack(resized)})
            fingerprints.append(fingerprint(image))
            labelled |= bool(target.labelled.any())
        data.findings.require_none()
        if not labelled:
            raise InputError(f"{data.path}: no target has a labelled pixel; check any ignored value")
        declared = [pair.group for pair in data.pairs] if labels.groups else None
        groups = alike_groups(fingerprints, declared)
        store.header |= {
            "names": [pair.name for pair in data.pairs],
            "depth_scale": labels.depth_scale,
            "groups": groups,
        }
        # Read alone, `val` is a test set, and nothing is held out of it.
        has_training = any(pair.split == "train" for pair in data.pairs)
        validation = [index for index, pair in enumerate(data.pairs) if has_training and pair.split == "val"]
        given: dict[str, object] = {"window": labels.window, "declared_groups": declared, "validation": validation}
        given["class_names"] = labels.class_names
        given["several_annotators"] = any(pair.others for pair in data.pairs)
        if unlabelled:
            names = store.header["names"]
            for name, image in unlabelled.read(size, fingerprints, threads):
                blank = Target.blank(image.shape[:2], resized.values.dtype)
                store.add(len(names), {"image": image, **targets.pack(blank)})
                groups.append(len(names))
                names.append(name)
            given["unlabelled"] = list(range(len(data.pairs), len(names)))
        store.header |= {key: value for key, value in given.items() if value}
    trained_on = {groups[index] for index in set(range(len(data.pairs))) - set(validation)}
    for index in (index for index in validation if groups[index] in trained_on):
        data.findings.warn(data.pairs[index].image, "has a copy in the training split, which flatters its scores")
    data.findings.report()


def open_prepared(path: Path) -> Store:
    return Store(path, "prepared")


class Relabelled(Store):
    """A store of targets alone, with the images of another."""

    def __init__(self, path: Path, images: Store) -> None:
        super().__init__(path, "prepared")
        self._images = images

    def fields(self, item: int | str) -> list[str]:
        return ["image", *super().fields(item)]

    def array(self, item: int | str, field: str) -> np.ndarray:
        return self._images.array(item, field) if field == "image" else super().array(item, field)


def subset(names: list[str], indices: Sequence[int], count: int, purpose: str) -> list[int]:
    """At most `count` of `indices`. For one purpose, a smaller subset lies within a larger one."""
    chosen = pick([names[index] for index in indices], count, purpose)
    return [index for index in indices if names[index] in chosen]


def unlabelled_in(prepared: Store) -> list[int]:
    return prepared.header.get("unlabelled", [])


def split_of(prepared: Store, validation_fraction: float) -> tuple[list[int], list[int]]:
    """The labelled items for training and for validation. A folder's own `val` takes the place of the fraction."""
    labelled = sorted(set(range(len(prepared.names))) - set(unlabelled_in(prepared)))
    if (validation := prepared.header.get("validation")) is not None:
        return sorted(set(labelled) - set(validation)), validation
    names = [prepared.names[index] for index in labelled]
    groups = [prepared.header["groups"][index] for index in labelled]
    fitted, held_out = split(names, groups, validation_fraction)
    return [labelled[place] for place in fitted], [labelled[place] for place in held_out]


def split(names: list[str], groups: list[int], validation_fraction: float) -> tuple[list[int], list[int]]:
    """The same for every method and seed.

    A group stays on one side. One that would double the validation split is trained on, unless all would.
    """
    count, held_out = min(round(validation_fraction * len(names)), len(names) - 1), set[str]()
    group_of, members = dict(zip(names, groups, strict=True)), defaultdict(set)
    for name, group in group_of.items():
        members[group].add(name)
    for name in shuffled(names, "validation"):
        if len(held_out) < count and len(more := held_out | members[group_of[name]]) <= min(2 * count, len(names) - 1):
            held_out = more
    if count and not held_out and len(members) > 1:
        held_out = min(sorted(members.values(), key=min), key=len)
    return (
        [index for index, name in enumerate(names) if name not in held_out],
        [index for index, name in enumerate(names) if name in held_out],
    )
