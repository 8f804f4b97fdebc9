"""A prepared data set is checked and resized once, for every method to share. It may hold unlabelled images too."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.duplicates import Fingerprint, alike_groups, find_originals, fingerprint, warn_of_copies_across_splits
from denseuq.data.findings import Findings, readable
from denseuq.data.folder import DataFolder
from denseuq.data.images import Size, read_image, resize
from denseuq.data.listing import find_images
from denseuq.data.pairs import Pair, pick, shuffled
from denseuq.data.store import Store, write_store
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.work import grouped, map_ahead, progress

log = logging.getLogger(__name__)
COMPARED_AT_ONCE = 64


@dataclass(frozen=True)
class UnlabelledImages:
    """A training may learn from these images without targets, beside its data folder."""

    path: Path
    windows: dict[Path, Window | None]
    findings: Findings

    @classmethod
    def open(cls, path: Path, window: Window | None) -> Self:
        """List the images at a path. `window` is the labelled images', and holds unless these declare their own."""
        findings = Findings()
        found = find_images([path], findings, to_learn_from=True)
        findings.require_none()
        return cls(path, {image: own or window for image, own in found.items()}, findings)

    def read(
        self, size: Size | None, labelled: Sequence[Fingerprint], threads: int
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each name and image. Copies of labelled images are left out, since those may be held out."""
        read = map_ahead(lambda path: self._read(path, size), self.windows, threads)
        usable = filter(None, progress(read, "reading", len(self.windows)))
        kept = 0
        while block := list(islice(usable, COMPARED_AT_ONCE)):
            prints = [fingerprint(image) for _, image in block]
            for named, (original, _) in zip(block, find_originals(prints, labelled), strict=True):
                if original is None:
                    kept += 1
                    yield named
        self.findings.report()
        if not kept:
            raise InputError(f"{self.path}: holds only copies of the labelled images; give other images as unlabelled")
        if copies := len(self.windows) - kept:
            log.info("%d of the unlabelled images are copies of labelled ones, and are left out", copies)

    def _read(self, path: Path, size: Size | None) -> tuple[str, np.ndarray] | None:
        with self.findings.noting():
            image = read_image(path, self.windows[path], self.findings)
            return f"unlabelled/{readable(path.name)}", resize(image, size or image.shape[:2])
        return None


def prepare(
    data: DataFolder, out: Path, size: Size | None, threads: int = 1, unlabelled: UnlabelledImages | None = None
) -> None:
    """Store each pair's image and target, at the network's size if it has one. Any bad file stops it."""
    targets = data.targets
    fingerprints = []
    has_labels = False
    with write_store(out, "prepared") as store:
        for index, (_, image, target) in enumerate(data.read(threads)):
            image = resize(image, size or image.shape[:2])
            resized = targets.resize(target, image.shape[:2])
            store.add(index, {"image": image, **targets.pack(resized)})
            fingerprints.append(fingerprint(image))
            has_labels |= bool(target.labelled.any())
        data.findings.require_none()
        if not has_labels:
            raise InputError(f"{data.path}: no target has a labelled pixel; check any ignored value")
        store.header |= _header(data, fingerprints)
        for name, image in unlabelled.read(size, fingerprints, threads) if unlabelled else ():
            index = len(store.header["names"])
            store.add(index, {"image": image, **targets.pack(Target.blank(image.shape[:2], resized.values.dtype))})
            store.header["names"].append(name)
            store.header["groups"].append(index)
            store.header.setdefault("unlabelled", []).append(index)
    if _has_training_split(data):
        images = [*zip(data.pairs, fingerprints, strict=True), *_unread_fingerprints(data, size, threads)]
        warn_of_copies_across_splits(images, data.findings)
    data.findings.report()


def _has_training_split(data: DataFolder) -> bool:
    return any(pair.split == "train" for pair in data.pairs)


def _header(data: DataFolder, fingerprints: Sequence[Fingerprint]) -> dict[str, object]:
    labels = data.targets.labels
    declared = [pair.group for pair in data.pairs] if labels.groups else None
    validation = [index for index, pair in enumerate(data.pairs) if pair.split == "val"]
    optional = {
        "window": labels.window,
        "declared_groups": declared,
        "validation": _has_training_split(data) and validation,  # read alone, `val` is a test set
        "class_names": labels.class_names,
        "several_annotators": any(pair.others for pair in data.pairs),
    }
    return {
        "names": [pair.name for pair in data.pairs],
        "depth_scale": labels.depth_scale,
        "groups": alike_groups(fingerprints, declared),
        **{key: value for key, value in optional.items() if value},
    }


def _unread_fingerprints(data: DataFolder, size: Size | None, threads: int) -> list[tuple[Pair, Fingerprint]]:
    """Return the fingerprints of the other splits' images. One that cannot be read does not stop a training."""

    def read(pair: Pair) -> tuple[Pair, Fingerprint] | None:
        with suppress(InputError):
            image = read_image(pair.image, data.targets.labels.window)
            return pair, fingerprint(resize(image, size or image.shape[:2]))
        return None

    return list(filter(None, map_ahead(read, data.unread, threads)))


def open_prepared(path: Path) -> Store:
    return Store(path, "prepared")


class Relabelled(Store):
    """This is a store of targets alone, which takes its images from another."""

    def __init__(self, path: Path, images: Store) -> None:
        super().__init__(path, "prepared")
        self._images = images

    def fields(self, item: int | str) -> list[str]:
        return ["image", *super().fields(item)]

    def array(self, item: int | str, field: str) -> np.ndarray:
        return self._images.array(item, field) if field == "image" else super().array(item, field)


def subset(names: list[str], indices: Sequence[int], count: int, purpose: str) -> list[int]:
    """Return at most `count` of `indices`. For one purpose, a smaller subset lies within a larger one."""
    chosen = pick([names[index] for index in indices], count, purpose)
    return [index for index in indices if names[index] in chosen]


def unlabelled_in(prepared: Store) -> list[int]:
    return prepared.header.get("unlabelled", [])


def split_of(prepared: Store, validation_fraction: float) -> tuple[list[int], list[int]]:
    """Return the labelled items for training and for validation. A folder's own `val` replaces the fraction."""
    labelled = sorted(set(range(len(prepared.names))) - set(unlabelled_in(prepared)))
    if validation := prepared.header.get("validation"):
        return sorted(set(labelled) - set(validation)), validation
    names = [prepared.names[index] for index in labelled]
    groups = [prepared.header["groups"][index] for index in labelled]
    trained_on, held_out = split(names, groups, validation_fraction)
    return [labelled[place] for place in trained_on], [labelled[place] for place in held_out]


def split(names: list[str], groups: list[int], validation_fraction: float) -> tuple[list[int], list[int]]:
    """Return the indices for training and for validation, which are the same for every method and seed.

    A group stays on one side. One that would double the validation split is trained on, unless all would.
    """
    count = min(round(validation_fraction * len(names)), len(names) - 1)
    held_out = set[str]()
    group_of = dict(zip(names, groups, strict=True))
    members = grouped(group_of, group_of.get)
    for name in shuffled(names, "validation"):
        if len(held_out) >= count:
            break
        more = held_out.union(members[group_of[name]])
        if len(more) <= min(2 * count, len(names) - 1):
            held_out = more
    if count and not held_out and len(members) > 1:
        held_out.update(min(members.values(), key=lambda group: (len(group), min(group))))
    return (
        [index for index, name in enumerate(names) if name not in held_out],
        [index for index, name in enumerate(names) if name in held_out],
    )
