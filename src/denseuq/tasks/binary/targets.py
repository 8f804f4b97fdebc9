"""Masks are read as 0 (background) to 255 (object), however they were saved. Grey edges stay grey."""

import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.coco import CocoImage
from denseuq.data.contents import (
    COLOUR,
    Contents,
    contents_of,
    describe_share,
    describe_values,
    format_values,
    is_whole,
    union,
)
from denseuq.data.findings import Findings, messages
from denseuq.data.images import Size, resize
from denseuq.data.pixels import Pixels
from denseuq.data.sources import Source, pixels_of, survey
from denseuq.data.target import Target
from denseuq.errors import FileError
from denseuq.tasks.binary.encodings import (
    FAINTEST_GREY,
    MOST_CLASS_LEVELS,
    Encoding,
    Listed,
    NonZero,
    Plane,
    Shares,
    Unrecognised,
    encoding_of,
    has_class_numbers,
    mid_greys,
    plane_of,
)
from denseuq.tasks.targets import Targets, one_plane
from denseuq.work import grouped

MOST_NAMED = 6
OTHERWISE = "if they are a void or other classes, add `ignore_index` or `foreground`"


class MaskTargets(Targets):
    encodings: Mapping[str, Encoding] = {}  # by how the files are stored
    background = objects = np.empty(0)  # the stored values of each, among masks without greys

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self:
        files = survey(sources, self.contents, findings)
        settled = copy(self)
        groups = grouped(files, lambda file: file.storage)
        background, objects = [], []
        settled.encodings = {storage: encoding_of(alike, self.labels) for storage, alike in groups.items()}
        for file in files:
            with findings.noting():
                encoding = settled._encoding_for(file.storage, file.values)
                values = np.array([0, encoding.white]) if isinstance(encoding, Shares) else file.values
                read = settled._decoded(encoding, values, file.source)
                background.append(values[read == 0])
                objects.append(values[read == 255])
        settled.background, settled.objects = union(background), union(objects)
        for storage, encoding in settled.encodings.items():
            if isinstance(encoding, Shares):
                shares = [file for file in groups[storage] if settled._encoding_for(storage, file.values) is encoding]
                _warn_of_greys(shares, encoding.white, self.labels, findings)
            elif isinstance(encoding, Listed):
                _warn_of_lost_edges(groups[storage], findings)
        if files and not any(isinstance(encoding, Unrecognised) for encoding in settled.encodings.values()):
            settled._describe(files, findings)
        return settled

    def _describe(self, files: Sequence[Contents], findings: Findings) -> None:
        kinds = set(map(type, self.encodings.values()))
        ignored = sum(file.ignored for file in files)
        roles = {"background": self.background, "object": self.objects}
        parts = [f"{_either(values)} {role}" for role, values in roles.items() if values.size]
        if Shares in kinds:
            parts.append("greys between them a share of the object")
        if voids := self.voids():
            parts.append(f"{voids} ignored ({describe_share(ignored, sum(file.pixels for file in files))})")
        findings.read_as.append(f"masks: {', '.join(parts)}")
        if not self.objects.size and (ignored or Listed in kinds):
            findings.warn("masks", "none holds an object; check the ignored value and any `foreground`")
        if (
            len(self.objects) > 1
            and Listed not in kinds
            and "shapes" not in self.encodings
            and not self.labels.instances
        ):
            _warn_of_several_objects(self.objects, findings)

    def plane(self, source: Source) -> Plane:
        plane = plane_of(pixels_of(source), self.labels, source)
        return plane._replace(storage="shapes") if isinstance(source, CocoImage) else plane

    def contents(self, source: Source) -> Contents:
        return contents_of(source, *self.plane(source))

    def _encoding_for(self, storage: str, values: np.ndarray) -> Encoding:
        """Return one file's encoding. Among masks that run to 255, one of 0 and 1 alone still holds an object."""
        encoding = self.encodings[storage]
        runs_beyond_1 = isinstance(encoding, Shares) and encoding.white > 1
        return NonZero() if runs_beyond_1 and values.max(initial=0) == 1 else encoding

    def _decoded(self, encoding: Encoding, values: np.ndarray, source: object) -> np.ndarray:
        mask = encoding.read(values, source)
        return 255 - mask if self.labels.inverted else mask

    def read(self, source: Source) -> Target:
        storage, values, labelled = self.plane(source)
        if storage not in self.encodings:
            return self.settled([source], Findings()).read(source)
        if labelled.all():
            mask = self._decoded(self._encoding_for(storage, values), values, source)
        else:
            mask = np.zeros(labelled.shape, np.uint8)
            known = values[labelled]
            mask[labelled] = self._decoded(self._encoding_for(storage, known), known, source)
        return replace(Target.of(mask, labelled), graded=bool(self.labels.graded))

    def from_array(self, values: np.ndarray) -> Target:
        """Return an array's mask. With no folder to judge by, uint8 greys are shares unless they look like classes."""
        values = one_plane(values, self.task.name)
        objects = values != 0
        if not self.labels.plain() and np.array_equal(values, objects):  # the usual case needs no survey of its values
            return Target.of(objects * np.uint8(255))
        source = "a target"
        plane = plane_of(Pixels(values), self.labels, source)
        file = contents_of(source, *plane)
        findings = Findings()
        encoding = encoding_of([file], self.labels)
        is_grey = values.dtype == np.uint8
        is_a_number = 1 < file.values.max(initial=0) < FAINTEST_GREY
        if isinstance(encoding, Unrecognised) and not is_whole(file.values):
            raise FileError(source, encoding.mistake)
        if is_a_number or isinstance(encoding, Unrecognised):
            if is_a_number or not is_grey or has_class_numbers(file):
                cure = "masks must run from 0 to 1, or to 255 as uint8; name a void with ignore_index"
                raise FileError(source, f"may hold class numbers: {cure}", f"it holds {describe_values(file.values)}")
            encoding = Shares(255)
        if isinstance(encoding, Shares) and is_grey:
            _warn_of_greys([file], encoding.white, self.labels, findings)
        elif is_grey and FAINTEST_GREY <= file.values.max(initial=0) <= 128:
            findings.warn(source, "holds one dim grey, which is read as the object; give shares as floats from 0 to 1")
        for message in messages(findings.warnings):
            warnings.warn(message, stacklevel=2)
        mask = self._decoded(encoding, plane.values * plane.labelled, source)
        return Target.of(mask * plane.labelled, plane.labelled)

    def doubts(self, target: Target) -> list[str]:
        mask = target.values[0] > 128
        labelled = target.labelled[0]
        labels = self.labels
        is_framed = all(side.all() for side in (mask.take((0, -1), axis) for axis in range(mask.ndim)))
        is_declared = labels.inverted is not None or labels.foreground or labels.foreground_colours
        if is_framed and not mask[labelled].all() and not is_declared:
            return ["its object covers the whole border. If the object is black, add `inverted: true` to dataset.yaml"]
        return []

    def resize_one(self, values: np.ndarray, labelled: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
        if labelled.all():
            return resize(values, size), np.ones(size, bool)
        # The mean of the labelled pixels alone, so that a gap does not count as background.
        weight = resize(labelled.astype(np.float32), size)
        mean = resize(values.astype(np.float32), size) / np.maximum(weight, np.finfo(np.float32).tiny)
        return np.rint(mean.clip(0, 255)).astype(np.uint8), weight > 0

    def pack(self, target: Target) -> dict[str, np.ndarray]:
        return super().pack(target) | ({"graded": np.ones(1, bool)} if target.graded else {})

    def unpack(self, arrays: Mapping[str, np.ndarray]) -> Target:
        return replace(super().unpack(arrays), graded="graded" in arrays)

    def classes_of(self, values: np.ndarray) -> np.ndarray:
        return (values > 128).view(np.uint8)

    def dice_after_resizing(self, target: Target, size: Size) -> float:
        back = self.resize(self.resize(target, size), target.size)
        before, after = ((each.values > 128) & target.labelled for each in (target, back))
        return float(2 * (before & after).sum() / (before.sum() + after.sum())) if before.any() else 1.0


def _warn_of_greys(files: Sequence[Contents], white: float, labels: Labels, findings: Findings) -> None:
    """Warn of greys that may be no shares, among masks that are read as shares of `white`."""
    values = union(file.values for file in files)
    is_unconfirmed = white > 1 and not labels.graded
    as_shares = f"are read as shares of the object. If that is right, add `graded: true` to dataset.yaml; {OTHERWISE}"
    for file in files:
        flat = file.areas[mid_greys(file.areas / white)]
        if len(file.values) > 1 and file.values[-1] / white <= 128 / 255 and not labels.inverted:
            mistake = f"its object vanishes, since only greys above half of {white} are scored as object"
            findings.warn(file.source, mistake, f"at most {file.values[-1]:.4g}")
        elif is_unconfirmed and flat.size:
            findings.warn(file.source, f"has areas of grey, which {as_shares}", describe_values(flat))
        elif is_unconfirmed and len(values) <= MOST_CLASS_LEVELS and not np.isin(file.values, (0, white)).all():
            findings.warn(file.source, f"holds a few greys, which {as_shares}", describe_values(file.values))


def _warn_of_several_objects(objects: np.ndarray, findings: Findings) -> None:
    first = format_values(objects[:1], objects[0] >= COLOUR)[0]
    key = "foreground_colours" if objects[0] >= COLOUR else "foreground"
    findings.warn(
        "masks",
        f"the object is {_either(objects)} in different files, and all are read as object. If one is a void or "
        f"another class, add a line such as `{key}: [{first}]` to dataset.yaml",
    )


def _warn_of_lost_edges(files: Sequence[Contents], findings: Findings) -> None:
    """Warn of soft edges, which are lost where the foreground is declared."""
    for file in files:
        if len(file.values) > len(file.areas) + MOST_CLASS_LEVELS:
            mistake = "has soft or compressed edges, which are read as background, since only listed values are object"
            findings.warn(file.source, mistake)


def _either(values: np.ndarray) -> str:
    texts = [format_values([value], value >= COLOUR)[0] for value in values[:MOST_NAMED]]
    if len(values) > MOST_NAMED:
        texts.append(f"{len(values) - MOST_NAMED} more")
    return " or ".join(texts)
