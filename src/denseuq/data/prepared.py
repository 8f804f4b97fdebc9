"""A prepared data set is checked and resized once, for every method to share. It may hold unlabelled images too.

The validation split, a study's `limit` and the figures' gallery are all chosen by a hash of the file stems, so they are
the same for every method, seed and machine. Copies and declared groups stay on one side of the split. A study lists
every file that it used under `manifests/`, with its side and its hash.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from denseuq.data.duplicates import Fingerprint, alike_groups, find_originals, fingerprint, warn_of_copies_across_splits
from denseuq.data.findings import Findings, readable
from denseuq.data.folder import DataFolder
from denseuq.data.images import Size
from denseuq.data.listing import as_cases, find_images
from denseuq.data.modalities import ImageFiles
from denseuq.data.pairs import Pair, pick, shuffled
from denseuq.data.reader import ImageReader
from denseuq.data.store import Store, write_store
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.work import grouped, map_ahead, progress

if TYPE_CHECKING:
    from denseuq.tasks.targets import Targets

log = logging.getLogger(__name__)
COMPARED_AT_ONCE = 64
PLACES = 256


@dataclass(frozen=True)
class UnlabelledImages:
    """A training may learn from these images without targets, beside its data folder."""

    path: Path
    images: dict[ImageFiles, ImageReader]
    findings: Findings

    @classmethod
    def open(cls, path: Path, reader: ImageReader) -> Self:
        """List the images at a path. They are read as the labelled images are, unless they declare their own window."""
        findings = Findings()
        windows = find_images([path], findings, to_learn_from=True)
        images = as_cases(windows, reader.files, findings)
        findings.require_none()
        return cls(path, {image: reader.within(windows[image.path]) for image in images}, findings)

    def read(
        self, size: Size | None, labelled: Sequence[Fingerprint], threads: int
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each name and image. Copies of labelled images are left out, since those may be held out."""
        read = map_ahead(lambda image: self._read(image, size), self.images, threads)
        usable = filter(None, progress(read, "reading", len(self.images)))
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
        if copies := len(self.images) - kept:
            log.info("%d of the unlabelled images are copies of labelled ones, and are left out", copies)

    def _read(self, image: ImageFiles, size: Size | None) -> tuple[str, np.ndarray] | None:
        with self.findings.noting():
            name = f"unlabelled/{readable(image.path.name)}"
            return name, self.images[image].read(name, image.files, self.findings).as_input(size)
        return None


def prepare(
    data: DataFolder, out: Path, size: Size | None, threads: int = 1, unlabelled: UnlabelledImages | None = None
) -> None:
    """Store each pair's image and target, at the network's size if it has one. Any bad file stops it."""
    targets = data.targets
    fingerprints = []
    sizes = []
    has_labels = False
    with write_store(out, "prepared") as store:
        for index, (_, picture, target) in enumerate(data.read(threads)):
            image = picture.as_input(size)
            resized = targets.resize(target.upright(), image.shape[:-1])
            store.add(index, _arrays(image, resized, targets))
            sizes.append(image.shape[:-1])
            fingerprints.append(fingerprint(image))
            has_labels |= bool(target.labelled.any())
        data.findings.require_none()
        if not has_labels:
            raise InputError(f"{data.path}: no target has a labelled pixel; check any ignored value")
        store.header |= _header(data, fingerprints)
        if scans := data.reader.scans:
            store.header |= {"scans": scans.plain(), "usual_size": np.median(sizes, 0).tolist()}
        for name, image in unlabelled.read(size, fingerprints, threads) if unlabelled else ():
            index = len(store.header["names"])
            store.add(index, _arrays(image, Target.blank(image.shape[:-1], resized.values.dtype), targets))
            store.header["names"].append(name)
            store.header["groups"].append(index)
            store.header.setdefault("unlabelled", []).append(index)
    if _has_training_split(data):
        images = [*zip(data.pairs, fingerprints, strict=True), *_unread_fingerprints(data, size, threads)]
        warn_of_copies_across_splits(images, data.findings)
    data.findings.report()


def _arrays(image: np.ndarray, target: Target, targets: "Targets") -> dict[str, np.ndarray]:
    """Return what is stored of one image. A scan also gets some places in each class of its objects."""
    arrays = {"image": image, **targets.pack(target)}
    if image.dtype == np.uint8:
        return arrays
    chosen = [np.empty(0, int)]
    if targets.task.likelihood != "gaussian":
        classes = targets.classes_of(target.values).max(0).ravel()
        places = np.flatnonzero(classes)
        rng = np.random.default_rng(0)
        chosen += [rng.choice(places[classes[places] == each], PLACES) for each in np.unique(classes[places])]
    return arrays | {"objects": np.stack(np.unravel_index(np.concatenate(chosen), target.size), 1).astype(np.int32)}


def _has_training_split(data: DataFolder) -> bool:
    return any(pair.split == "train" for pair in data.pairs)


def _header(data: DataFolder, fingerprints: Sequence[Fingerprint]) -> dict[str, object]:
    labels = data.targets.labels
    declared = [pair.group for pair in data.pairs] if labels.groups else None
    validation = [index for index, pair in enumerate(data.pairs) if pair.split == "val"]
    optional = {
        "window": data.reader.window,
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
            return pair, fingerprint(data.reader.read(pair.name, pair.image_files, Findings()).as_input(size))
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
