"""This module pairs images with their targets.

Images and targets are paired by the stems of their files. Hidden files are ignored. So are subfolders and other types
of file, with a warning.

A target of another size than its image is kept with a warning, and is scored at its own size. It is a problem if their
aspect ratios differ by a factor of over {data.images.LARGEST_ASPECT_RATIO_CHANGE}. Each file is turned by its own EXIF
tag.
"""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from denseuq.data.decathlon import DESCRIPTION
from denseuq.data.findings import Findings, readable
from denseuq.data.geometry import grid_difference
from denseuq.data.images import describe_sizes
from denseuq.data.modalities import stem_of
from denseuq.data.sources import Source, geometry_of_source
from denseuq.data.target import Target
from denseuq.data.volumes import WRITTEN_AS, is_series, volume_suffix
from denseuq.errors import FileError, InputError
from denseuq.files import visible_files
from denseuq.work import grouped

if TYPE_CHECKING:
    from denseuq.tasks.targets import Targets

PICTURES = (".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
HEIF = (".heic", ".heif")
IMAGE_SUFFIXES = frozenset({*PICTURES, *HEIF, *WRITTEN_AS})
ARRAY = ".npy"
# Editors add a capital or an ending of their own, which Windows and macOS then hide.
DECLARATIONS = tuple(
    stem + ending
    for stem in ("dataset", "Dataset")
    for ending in (".yaml", ".yml", ".YAML", ".yaml.txt", ".yml.txt", ".yaml.yaml")
)
# These files hold the voxels, the place on the map or the previews of another.
COMPANIONS = (".raw", ".zraw", ".tfw", ".tifw", ".wld", ".prj", ".aux.xml", ".ovr", ".msk")

ByStem = dict[str, list[Path]]


@dataclass(frozen=True)
class Pair:
    name: str
    image: Path
    target: Source
    split: str | None = None  # if its folder says
    group: str | None = None  # if one is declared
    others: tuple[Source, ...] = ()  # the targets of further annotators
    modalities: tuple[Path, ...] = ()  # the files of the image's further channels

    @property
    def image_files(self) -> tuple[Path, ...]:
        return self.image, *self.modalities

    @property
    def targets(self) -> tuple[Source, ...]:
        return self.target, *self.others


def list_files(folder: Path, wanted: Collection[str] = (), suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return a folder's pictures, volumes and subfolders of DICOM slices, or else its arrays.

    Among pictures, an array counts only for a `wanted` stem that has no picture.
    """
    files = visible_files(folder)
    others = set(folder.glob("[!.]*")) - set(files)
    files += (path for path in others if path.is_symlink() and not path.exists())
    pictures = [path for path in files if (volume_suffix(path) or path.suffix.lower()) in suffixes]
    # A phone's photograph gives way to a copy in another format, on which its target was likely drawn.
    converted = {path.stem for path in pictures if path.suffix.lower() not in HEIF}
    pictures = [path for path in pictures if path.suffix.lower() not in HEIF or path.stem not in converted]
    pictures += filter(is_series, others)
    lacking = set(wanted) - by_stem(pictures).keys() if wanted else set()
    arrays = [path for path in files if path.suffix.lower() == ARRAY and (not pictures or name_of(path) in lacking)]
    return sorted(pictures + arrays)


def note_passed_over(folder: Path, listed: Iterable[Path], findings: Findings) -> None:
    """Warn of each visible file and subfolder that was not listed."""
    listed = set(listed)
    for path in sorted(set(visible_files(folder)) - listed):
        if path.suffix.lower() == ARRAY:
            findings.warn(path, "an array among pictures; ignored")
        elif path.suffix.lower() in HEIF:
            findings.warn(path, "has a copy in another format, which is read in its place")
        elif path.name not in (*DECLARATIONS, DESCRIPTION) and not path.name.lower().endswith(COMPANIONS):
            findings.warn(path, "not an image type that is read; ignored")
    for path in sorted(set(folder.glob("[!.]*/")) - listed):
        if path.name != "__MACOSX":
            findings.warn(path, "subfolders are not searched; ignored")


def normalised(text: str) -> str:
    # macOS and Linux spell the same accent with different code points.
    return unicodedata.normalize("NFC", readable(text))


def name_of(path: Path) -> str:
    return normalised(stem_of(path))


def by_stem(paths: Iterable[Path]) -> ByStem:
    return grouped(paths, name_of)


def match(
    images: ByStem, targets: Mapping[str, Sequence[Source]], findings: Findings, noun: str = "image"
) -> list[Pair]:
    """Pair images and targets by stem, and note each file that is in no pair as a problem."""
    pairs = []
    for name in sorted(images.keys() | targets.keys()):
        doubled = [group for group in (images.get(name, []), targets.get(name, [])) if len(group) > 1]
        for first, *others in doubled:
            findings.problem(first, "two files share one stem; keep one", f"and {' and '.join(map(str, others))}")
        if doubled:
            continue
        if name not in targets:
            findings.problem(images[name][0], f"has no target of the same stem; add one or remove the {noun}")
        elif name not in images:
            findings.problem(targets[name][0], f"has no {noun} of the same stem; add one or remove the target")
        else:
            pairs.append(Pair(name, images[name][0], targets[name][0]))
    return pairs


def common_suffix(stems: Collection[str], targets: ByStem) -> str | None:
    """Return the ending, such as `_mask`, that turns most of `stems` into those of targets, if there is one."""
    endings = Counter(
        name[cut:] for name in targets for cut in range(1, len(name)) if name[:cut] in stems and not name[cut].isdigit()
    )
    common = sorted(ending for ending, count in endings.items() if 2 * count > len(stems))
    if len(common) > 1:
        raise InputError(
            f"{next(iter(targets.values()))[0].parent}: its files end in {' and in '.join(common)}; "
            f"say which are the targets by adding a line such as `mask_suffix: {common[0]}` to dataset.yaml"
        )
    return common[0] if common else None


def without_suffix(targets: ByStem, stems: Collection[str], declared: str | None, findings: Findings) -> ByStem:
    """Return the targets under their images' stems. An undeclared ending counts only if no stem pairs without it."""
    if not declared and targets.keys() & stems:
        return targets
    suffix = normalised(declared) if declared else common_suffix(stems, targets)
    if not suffix:
        return targets
    findings.read_as.append(f"names: each target has its image's stem, followed by {suffix}")
    for name in targets:
        if not name.endswith(suffix):
            findings.warn(targets[name][0], f"does not end in {suffix}, so it is no target; ignored")
    return {name.removesuffix(suffix): paths for name, paths in targets.items() if name.endswith(suffix)}


def shuffled(names: Iterable[str], purpose: str) -> list[str]:
    """Return the names in an arbitrary order that no seed, machine or order of listing changes."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{purpose}:{name}".encode()).digest())


def pick(names: Sequence[str], count: int, purpose: str) -> set[str]:
    return set(shuffled(names, purpose)[:count])


def annotator_folders(targets: Path) -> list[Path]:
    """Return the subfolders that hold targets, or none if the folder holds targets itself."""
    if not targets.is_dir() or list_files(targets):
        return []
    return [folder for folder in sorted(targets.glob("[!.]*/")) if folder.name != "__MACOSX" and list_files(folder)]


def match_annotators(
    images: ByStem, annotators: Mapping[str, ByStem], findings: Findings, noun: str = "image"
) -> list[Pair]:
    """Pair each image with its annotators' targets. An image needs a target from at least one of them.

    With several annotators, `targets` holds a folder for each and no files of its own. Every folder there counts as an
    annotator, so do not keep one for each class. An annotator who saw no object needs an empty mask. If a file is
    missing, the image is judged by the others. All targets of an image must have one size.

    A training step takes one annotator for each image at random, and the calibrators are fitted to all of them.
    """
    findings.read_as.append(f"annotators: {len(annotators)} ({', '.join(annotators)})")
    found: dict[str, list[Pair]] = {name: [] for name in images}
    for targets in annotators.values():
        for pair in match({name: images[name] for name in images.keys() & targets.keys()}, targets, findings, noun):
            found[pair.name].append(pair)
    seen = {name for targets in annotators.values() for name in targets}
    match({name: files for name, files in images.items() if name not in seen}, {}, findings, noun)
    for annotator, targets in annotators.items():
        for name in sorted(images.keys() & seen - targets.keys()):
            cure = "if that annotator saw no object there, save an empty mask"
            findings.warn(images[name][0], f"has no target in {annotator}, and is judged by the others; {cure}")
    of_each_image = [pairs for _, pairs in sorted(found.items()) if pairs]
    return [replace(first, others=tuple(pair.target for pair in rest)) for first, *rest in of_each_image]


def read_target(pair: Pair, reader: "Targets") -> Target:
    """Read a pair's target, with a row for each of its annotators."""
    each = [reader.read(source) for source in pair.targets]
    first, *others = each
    geometry = geometry_of_source(pair.target)
    for source, other in zip(pair.others, others, strict=True):
        if difference := grid_difference(geometry_of_source(source), geometry):
            raise FileError(source, "lies on another grid than the other annotators' targets; resample it", difference)
        if other.size != first.size:
            both = describe_sizes(other.size, first.size, "first annotator's")
            raise FileError(source, "must be as large as the other annotators' targets of its image", both)
    if not others:
        return replace(first, geometry=geometry)
    values = np.concatenate([one.values for one in each])
    return Target(values, np.concatenate([one.labelled for one in each]), geometry, first.graded)
