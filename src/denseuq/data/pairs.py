"""Images are paired with their targets by the stems of their files."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from denseuq.data.findings import Findings, readable
from denseuq.data.sources import Source
from denseuq.errors import InputError
from denseuq.files import visible_files
from denseuq.work import grouped

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})
ARRAY = ".npy"
DECLARATIONS = ("dataset.yaml", "dataset.yml")

ByStem = dict[str, list[Path]]


@dataclass(frozen=True)
class Pair:
    name: str
    image: Path
    target: Source
    split: str | None = None  # if its folder says
    group: str | None = None  # if one is declared
    others: tuple[Source, ...] = ()  # the targets of further annotators

    @property
    def targets(self) -> tuple[Source, ...]:
        return self.target, *self.others


def list_files(folder: Path, wanted: Collection[str] = (), suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return a folder's pictures, or else its arrays.

    Among pictures, an array counts only for a `wanted` stem that has no picture.
    """
    dangling = [path for path in folder.glob("[!.]*") if path.is_symlink() and not path.exists()]
    files = sorted([*visible_files(folder), *dangling])
    pictures = [path for path in files if path.suffix.lower() in suffixes]
    lacking = set(wanted) - by_stem(pictures).keys()
    arrays = [path for path in files if path.suffix.lower() == ARRAY and (not pictures or name_of(path) in lacking)]
    return sorted(pictures + arrays)


def note_passed_over(folder: Path, listed: Iterable[Path], findings: Findings) -> None:
    """Warn of each visible file and subfolder that was not listed."""
    for path in sorted(set(visible_files(folder)) - set(listed)):
        if path.suffix.lower() == ARRAY:
            findings.warn(path, "an array among pictures; ignored")
        elif path.name not in DECLARATIONS:
            findings.warn(path, "not an image type that is read; ignored")
    for path in sorted(folder.glob("[!.]*/")):
        if path.name != "__MACOSX":
            findings.warn(path, "subfolders are not searched; ignored")


def normalised(text: str) -> str:
    # macOS and Linux spell the same accent with different code points.
    return unicodedata.normalize("NFC", readable(text))


def name_of(path: Path) -> str:
    return normalised(path.stem)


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
