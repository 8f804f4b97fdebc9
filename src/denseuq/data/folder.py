"""A data folder, with everything settled that its files leave open. Commands and studies all start here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.annotators import read_target
from denseuq.data.checking import compare, warn_of_a_turn
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.groups import with_groups
from denseuq.data.images import Size, read_image
from denseuq.data.layouts import find_pairs
from denseuq.data.pairs import Pair, pick
from denseuq.data.sources import Source, file_of
from denseuq.data.splits import TRAINING, splits_of
from denseuq.data.target import Target
from denseuq.data.window import described, settled_window
from denseuq.errors import FileError, InputError
from denseuq.work import map_ahead, progress


class TargetFiles(Protocol):
    """What this package needs of a task's `Targets`."""

    labels: Labels
    pixel_for_pixel: bool

    def declared(self, labels: Labels, findings: Findings) -> Self: ...

    def settled(self, sources: Sequence[Source], findings: Findings) -> Self: ...

    def settled_for(self, model: Labels, sources: Sequence[Source], findings: Findings) -> Self: ...

    def read(self, source: Source) -> Target: ...

    def doubts(self, target: Target) -> list[str]: ...

    def is_empty(self, target: Target) -> bool: ...

    def resize(self, target: Target, size: Size) -> Target: ...

    def pack(self, target: Target) -> dict[str, np.ndarray]: ...


Reader = TypeVar("Reader", bound=TargetFiles)


@dataclass(frozen=True)
class DataFolder(Generic[Reader]):
    path: Path
    pairs: list[Pair]
    targets: Reader  # its labels hold the window too
    findings: Findings

    def read(self, threads: int) -> Iterator[tuple[Pair, np.ndarray, Target]]:
        """Yield each usable pair with its image and target, and note the rest in `findings`."""
        results = progress(map_ahead(self._read, self.pairs, threads), "reading", len(self.pairs))
        for pair, (image, target, found) in zip(self.pairs, results, strict=True):
            self.findings.include(found)
            if image is not None and target is not None and not found.problems:
                yield pair, image, target

    def _read(self, pair: Pair) -> tuple[np.ndarray | None, Target | None, Findings]:
        found, image, target = Findings(), None, None
        with found.noting():
            image = read_image(pair.image, self.targets.labels.window, found)
        with found.noting():
            target = read_target(pair, self.targets)
        if image is not None and target is not None:
            compare(pair, image.shape[:2], target.size, self.targets.pixel_for_pixel, found)
            warn_of_a_turn(pair, image.shape[:2], target.size, found)
            note_doubts(pair, target, self.targets, found)
            if self.targets.is_empty(target):
                found.warn(pair.target, "is empty; the pair is kept")
        return image, target, found


def note_doubts(pair: Pair, target: Target, targets: TargetFiles, findings: Findings) -> None:
    for source, values, labelled in zip(pair.targets, target.values, target.labelled, strict=True):
        for doubt in targets.doubts(Target.of(values, labelled)):
            findings.warn(source, doubt)


def open_folder(
    path: Path, targets: Reader, splits: Sequence[str] = TRAINING, limit: int | None = None, model: Labels | None = None
) -> DataFolder[Reader]:
    """Open the pairs of `splits`, or all if the folder is not split, with the classes of any `model` that reads them.

    The encoding is settled before any `limit` applies.
    """
    findings = Findings()
    targets = targets.declared(read_declarations(path, findings), findings)
    everything = listed_pairs(path, targets.labels, splits, findings)
    pairs = chosen(everything, splits, limit)
    # A network's window comes from what it is trained on, whichever split is read.
    trained_on = [pair for pair in everything if pair.split in (None, "train")] or everything
    window = targets.labels.window or settled_window([pair.image for pair in trained_on])
    if window and not targets.labels.window and targets.pixel_for_pixel:  # such targets are read through it too
        window = settled_window([file_of(source) for pair in trained_on for source in (pair.image, *pair.targets)])
    if window:
        findings.read_as.append(f"images of more than 8 bits: {described(window)}")
        targets = targets.declared(Labels(window=window), findings)
    settling = [source for pair in everything if pair.split in (None, "train", *splits) for source in pair.targets]
    return DataFolder(path, pairs, targets.settled_for(model or Labels(), settling, findings), findings)


def listed_pairs(path: Path, labels: Labels, splits: Sequence[str], findings: Findings) -> list[Pair]:
    """Those of every split. What is wrong outside `splits` is not held against the folder."""
    if parts := splits_of(path):
        if splits[0] not in parts:
            raise InputError(
                f"{path}: has no {splits[0]} split, only {' and '.join(parts)}; give the folder that you mean"
            )
        pairs = _of_splits(parts, labels, splits, findings)
    else:
        pairs, found = find_pairs(path, labels.mask_suffix)
        findings.include(found)
    return with_groups(pairs, labels.groups, findings) if labels.groups else pairs


def _of_splits(parts: Mapping[str, Path], labels: Labels, used: Sequence[str], findings: Findings) -> list[Pair]:
    pairs, first_split = list[Pair](), dict[Path, str | None]()
    for split, part in parts.items():
        own, found = list[Pair](), Findings()
        with found.noting():
            own, found = find_pairs(part, labels.mask_suffix)
        if split == "test" and split != used[0] and not own:  # a challenge keeps its test targets to itself
            found = Findings(warnings=[FileError(part, "holds no pairs, so it can be predicted but not scored")])
        findings.include(found if split in used else Findings())
        pairs += [replace(pair, split=split) for pair in own]
    for pair in pairs:
        if first_split.setdefault(pair.image, pair.split) != pair.split:
            findings.problem(pair.image, "is listed in two splits; keep it in one")
    counts = (f"{sum(pair.split == split for pair in pairs)} in {part}" for split, part in parts.items())
    findings.read_as.append(f"pairs: {', '.join(counts)}")
    return pairs


def chosen(pairs: Sequence[Pair], splits: Sequence[str], limit: int | None) -> list[Pair]:
    """At most `limit` of each split. Those after the first bear its name, since stems repeat between splits."""
    kept = []
    for split in None, *splits:
        own = [pair for pair in pairs if pair.split == split]
        names = pick([pair.name for pair in own], limit or len(own), "limit")
        prefix = "" if split in (None, splits[0]) else f"{split}/"
        kept += [replace(pair, name=prefix + pair.name) for pair in own if pair.name in names]
    return kept
