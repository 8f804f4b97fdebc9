"""Pairing images with targets by file stem, in any of the known folder layouts."""

import hashlib
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from denseuq.errors import InputError
from denseuq.files import visible_files

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})

# (images, targets): the plain layout, then those of the benchmarks.
LAYOUTS = [
    ("images", "targets"),
    ("DUTS-TR-Image", "DUTS-TR-Mask"),
    ("DUTS-TE-Image", "DUTS-TE-Mask"),
    ("DUT-OMRON-image", "pixelwiseGT-new-PNG"),
    ("images", "masks"),
    ("Imgs", "GT"),
]


@dataclass(frozen=True)
class Pair:
    name: str
    image: Path
    target: Path


def layout_of(folder: Path) -> tuple[Path, Path] | None:
    candidates = ((folder / images, folder / targets) for images, targets in LAYOUTS)
    return next((pair for pair in candidates if all(side.is_dir() for side in pair)), None)


def list_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in suffixes]


def by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        # macOS and Linux spell the same accent with different code points.
        groups[unicodedata.normalize("NFC", path.stem)].append(path)
    return dict(groups)


def match(images: Iterable[Path], targets: Iterable[Path], noun: str = "image") -> tuple[list[Pair], list[str]]:
    """The pairs, and a message for each file that is in none."""
    left, right = by_stem(images), by_stem(targets)
    pairs, problems = [], []
    for name in sorted(left.keys() | right.keys()):
        doubled = [group for group in (left.get(name, []), right.get(name, [])) if len(group) > 1]
        if doubled:
            problems += [f"{' and '.join(map(str, group))} share one stem; keep one" for group in doubled]
        elif name not in right:
            problems.append(f"{left[name][0]}: no target named '{name}'; add one or remove the {noun}")
        elif name not in left:
            problems.append(f"{right[name][0]}: no {noun} named '{name}'; add one or remove the target")
        else:
            pairs.append(Pair(name, left[name][0], right[name][0]))
    return pairs, problems


def find_pairs(folder: Path) -> tuple[list[Pair], list[str]]:
    layout = layout_of(folder)
    if layout is None:
        cause = "no images/ and targets/ inside" if folder.is_dir() else "no such folder"
        raise InputError(f"{folder}: {cause}; expected images/ beside targets/, paired by file stem")
    pairs, problems = match(list_files(layout[0]), list_files(layout[1]))
    if not pairs and not problems:
        problems.append(f"{layout[0]}: holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return pairs, problems


def pick(names: Sequence[str], count: int, purpose: str) -> set[str]:
    """An arbitrary subset that no seed, machine or listing order changes."""
    return set(sorted(names, key=lambda name: hashlib.sha256(f"{purpose}:{name}".encode()).digest())[:count])
