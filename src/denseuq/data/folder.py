"""This module opens a data folder, and settles all that its files leave open. Commands and studies start here."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from denseuq.config.labels import Labels, Window
from denseuq.config.scans import Scans
from denseuq.data.contents import is_whole
from denseuq.data.declarations import read_declarations, require_none_overlooked
from denseuq.data.findings import Findings
from denseuq.data.geometry import grid_difference
from denseuq.data.images import Picture, Size, describe_sizes, have_like_shape
from denseuq.data.layouts import find_pairs
from denseuq.data.pairs import Pair, pick, read_target
from denseuq.data.pixels import TURNS, is_deep, orientation_of, pixels_in, read_pixels
from denseuq.data.reader import ImageReader
from denseuq.data.sources import Source, file_of, survey
from denseuq.data.splits import SPLITS, TRAINING, require_split, splits_of, with_groups
from denseuq.data.surveying import are_scans, described, surveyed
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError
from denseuq.work import map_within, progress

if TYPE_CHECKING:
    from denseuq.tasks.targets import Targets

USUAL_WHITES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
OUTLYING = 0.001  # the share of an image's pixels, at either end, that may be hot or dead


class Extent(NamedTuple):
    lowest: float
    low: float  # without outlying pixels
    high: float
    highest: float
    whole: bool


def shared_window(images: Sequence[Path]) -> Window | None:
    """Return the one window in which a set's images keep their contrast and stay comparable, or None for 8 bits.

    Networks see photographs as upright 8-bit RGB, without any transparency. Photographs of more than 8 bits go through
    one window for the whole set. The usual windows run from 0 to {USUAL_WHITES:or}, and the narrowest that holds the
    training images is taken if they fill at least half of it. Otherwise the window spans their values, without
    {OUTLYING:%} of each image's pixels at either end.

    A run stores its window, and `predict` uses it unless the new images' folder declares another. A run without one
    reads 16-bit images from 0 to 65,535.
    """
    # Whoever reads the images names those that cannot be read.
    extents = [extent for extent in survey(images, _extent, Findings()) if extent]
    if not extents:
        return None
    lowest = min(extent.lowest for extent in extents)
    low = min(extent.low for extent in extents)
    high = max(extent.high for extent in extents)
    highest = max(extent.highest for extent in extents)
    white = next((white for white in USUAL_WHITES if lowest >= 0 and highest <= white), None)
    if white and (high - low >= white / 2 or (white == 255 and all(extent.whole for extent in extents))):
        return 0, white
    if low < high:
        return low, high
    return lowest, highest if lowest < highest else lowest + 1


def _extent(path: Path) -> Extent | None:
    """Return the range of a file's values, or None if it has 8 bits or is not finite."""
    values = read_pixels(path).values if is_deep(path) else None
    if values is None or not np.isfinite(values).all():
        return None
    ends = np.quantile(values, (0, OUTLYING, 1 - OUTLYING, 1), method="nearest")
    # Rounded, so that the window which is printed is the one that is used.
    lowest, low, high, highest = (float(f"{end:.7g}") for end in ends)
    return Extent(lowest, low, high, highest, is_whole(values))


@dataclass(frozen=True)
class DataFolder:
    path: Path
    pairs: list[Pair]
    targets: "Targets"  # its labels hold the window too
    findings: Findings
    unread: Sequence[Pair] = ()  # the pairs of the splits that were not asked for
    scans: Sequence[Pair] = ()  # if the images are scans, the pairs that settle how they are read
    trained_with: Scans | None = None  # for a test set, how the training set's scans were read

    @cached_property
    def reader(self) -> ImageReader:
        """Return the reader of a network that is trained on this folder."""
        labels = self.targets.labels
        if self.trained_with:
            return ImageReader(scans=self.trained_with)
        if not self.scans:
            return ImageReader(labels.window)
        scans = surveyed(self.scans, labels, lambda pair: self.targets.objects_in(read_target(pair, self.targets)))
        if scans.spacing and self.targets.task.likelihood == "gaussian":
            raise InputError(
                f"{self.path}: holds volumes, which can be segmented only; give --task binary or multiclass"
            )
        self.findings.read_as.append(described(scans))
        return ImageReader(scans=scans)

    def read(self, threads: int, reader: ImageReader | None = None) -> Iterator[tuple[Pair, Picture, Target]]:
        """Yield each usable pair with its image and target, and note the rest in `findings`."""
        read = partial(self._read, reader or self.reader)
        each = map_within(read, self.pairs, threads, lambda pair: pixels_in(pair.image) if self.scans else 0)
        for pair, (image, target, found) in zip(self.pairs, progress(each, "reading", len(self.pairs)), strict=True):
            self.findings.include(found)
            if image is not None and target is not None and not found.problems:
                yield pair, image, target

    def _read(self, reader: ImageReader, pair: Pair) -> tuple[Picture | None, Target | None, Findings]:
        found = Findings()
        image = None
        target = None
        with found.noting():
            image = reader.read(pair.name, pair.image_files, found)
        with found.noting():
            target = read_target(pair, self.targets)
        if image is None or target is None:
            return None, None, found
        _compare_grids(pair, image, target, self.targets.pixel_for_pixel, found)
        for source, values, labelled in zip(pair.targets, target.values, target.labelled, strict=True):
            _warn_of_a_turn(pair.image, source, image.size, target.size, found)
            for doubt in self.targets.doubts(Target.of(values, labelled)):
                found.warn(source, doubt)
        if self.targets.is_empty(target):
            found.warn(pair.target, "is empty; the pair is kept")
        if found.problems:
            return None, None, found
        return image, replace(target.within(image.valid), geometry=target.geometry or image.geometry), found


def _compare_grids(pair: Pair, image: Picture, target: Target, pixel_for_pixel: bool, findings: Findings) -> None:
    if difference := grid_difference(target.geometry, image.geometry):
        findings.problem(pair.target, "lies on another grid than its image; resample it to its image's", difference)
        return
    if image.size == target.size:
        return
    both = describe_sizes(target.size, image.size, "image")
    if pixel_for_pixel or image.geometry or image.valid is not None or len(target.size) == 3:
        findings.problem(pair.target, "must match its image pixel for pixel", both)
    elif not have_like_shape(image.size, target.size):
        cure = "check that they belong together and that neither is rotated"
        findings.problem(pair.target, f"has another shape than its image; {cure}", both)
    else:
        findings.warn(pair.target, "has another size than its image; the pair is kept and scored at this size", both)


def _warn_of_a_turn(image: Path, target: Source, image_size: Size, target_size: Size, findings: Findings) -> None:
    """Warn if EXIF tags turn an image and its target differently, since only some labelling tools obey such a tag."""
    tags = {file: orientation_of(file) for file in (image, target) if isinstance(file, Path)}
    turned = {file: tag for file, tag in tags.items() if tag in TURNS}
    if not turned or (len(turned) == 2 and len(set(turned.values())) == 1):
        return
    # After a quarter turn, an oblong target's shape shows which it was.
    if max(turned.values()) > 4 and target_size[0] != target_size[1] and image_size == target_size:
        return
    findings.warn(
        next(iter(turned)),
        "is turned by its EXIF tag, and the other file of its pair is not. That is right if the two match as a viewer "
        "shows them. If they match as they are stored, remove the tag, as `exiftool -Orientation= FILE` does",
    )


def open_folder(
    path: Path,
    targets: "Targets",
    splits: Sequence[str] = TRAINING,
    limit: int | None = None,
    model: Labels | None = None,
) -> DataFolder:
    """Open the pairs of `splits`, or all if the folder is not split, with the classes of any `model` that reads them.

    The encoding is settled before any `limit` applies.
    """
    findings = Findings()
    declared = read_declarations(path, findings, keys=targets.task.understood)
    targets = targets.declared(declared, findings)
    everything = listed_pairs(path, targets.labels, splits, findings)
    pairs = chosen(everything, splits, limit)
    sides = {file_of(source).parent for pair in pairs for source in (pair.image, *pair.targets)}
    require_none_overlooked(path, sides, declared, targets.labels)
    # A network's window comes from what it is trained on, whichever split is read.
    trained_on = [pair for pair in everything if pair.split in (None, "train")] or everything
    has_scans = not targets.pixel_for_pixel and are_scans([pair.image_files for pair in trained_on], targets.labels)
    window = None if has_scans else targets.labels.window or shared_window([pair.image for pair in trained_on])
    if window and not targets.labels.window and targets.pixel_for_pixel:  # such targets are read through it too
        window = shared_window([file_of(source) for pair in trained_on for source in (pair.image, *pair.targets)])
    if window:
        findings.read_as.append(f"images of more than 8 bits: {window[0]:.10g} is black and {window[1]:.10g} is white")
        targets = targets.declared(Labels(window=window), findings)
    settling = [source for pair in everything if pair.split in (None, "train", *splits) for source in pair.targets]
    unread = [pair for pair in chosen(everything, tuple(SPLITS), limit) if pair.split not in (None, *splits)]
    targets = targets.settled_for(model or Labels(), settling, findings)
    return DataFolder(path, pairs, targets, findings, unread, trained_on if has_scans else ())


def holds_scans(path: Path) -> bool:
    """Return whether a folder's training images are scans, from a few headers."""
    with suppress(InputError):  # whoever opens the folder names what is wrong
        labels = read_declarations(path, Findings())
        return are_scans([pair.image_files for pair in listed_pairs(path, labels, TRAINING, Findings())], labels)
    return False


def listed_pairs(path: Path, labels: Labels, splits: Sequence[str], findings: Findings) -> list[Pair]:
    """Return the pairs of every split. What is wrong outside `splits` is not held against the folder."""
    if parts := splits_of(path):
        require_split(path, parts, splits[0])
        pairs = _pairs_of_splits(parts, labels, splits, findings)
    else:
        pairs, found = find_pairs(path, labels.mask_suffix)
        findings.include(found)
    return with_groups(pairs, labels.groups, findings) if labels.groups else pairs


def _pairs_of_splits(parts: Mapping[str, Path], labels: Labels, used: Sequence[str], findings: Findings) -> list[Pair]:
    """Return the pairs of all the parts, each marked with its split. Only the `used` splits' mistakes are noted."""
    pairs = list[Pair]()
    first_split = dict[Path, str | None]()
    for split, part in parts.items():
        own = list[Pair]()
        found = Findings()
        with found.noting():
            own, found = find_pairs(part, labels.mask_suffix)
        if split == "test" and split != used[0] and not own:  # a challenge keeps its test targets to itself
            found = Findings(warnings=[FileError(part, "holds no pairs, so it can be predicted but not scored")])
        if split in used:
            findings.include(found)
        pairs += [replace(pair, split=split) for pair in own]
    for pair in pairs:
        if first_split.setdefault(pair.image, pair.split) != pair.split:
            findings.problem(pair.image, "is listed in two splits; keep it in one")
    counts = (f"{sum(pair.split == split for pair in pairs)} in {part}" for split, part in parts.items())
    findings.read_as.append(f"pairs: {', '.join(counts)}")
    return pairs


def chosen(pairs: Sequence[Pair], splits: Sequence[str], limit: int | None) -> list[Pair]:
    """Return at most `limit` pairs of each split. Stems repeat between splits, so later ones prefix their name."""
    kept = []
    for split in None, *splits:
        own = [pair for pair in pairs if pair.split == split]
        names = pick([pair.name for pair in own], limit or len(own), "limit")
        prefix = "" if split in (None, splits[0]) else f"{split}/"
        kept += [replace(pair, name=prefix + pair.name) for pair in own if pair.name in names]
    return kept
