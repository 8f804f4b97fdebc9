"""Pairing images with targets by file stem."""

import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from denseuq.files import visible_files

IMAGE_SUFFIXES = frozenset({".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"})


@dataclass(frozen=True)
class Pair:
    name: str
    image: Path
    target: Path


def list_files(folder: Path, suffixes: Collection[str] = IMAGE_SUFFIXES) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in suffixes]


def passed_over(folder: Path) -> list[str]:
    """A warning for all in it that `list_files` leaves out, hidden files aside."""
    others = [path for path in visible_files(folder) if path.suffix.lower() not in IMAGE_SUFFIXES]
    inner = [path for path in sorted(folder.glob("[!.]*/")) if path.name != "__MACOSX"]
    return [f"{path}: not an image type that is read; ignored" for path in others] + [
        f"{path}: subfolders are not searched; ignored" for path in inner
    ]


def readable(name: str) -> str:
    """A file name as valid text, also where its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def name_of(path: Path) -> str:
    # macOS and Linux spell the same accent with different code points.
    return unicodedata.normalize("NFC", readable(path.stem))


def by_stem(paths: Iterable[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[name_of(path)].append(path)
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


def shuffled(names: Iterable[str], purpose: str) -> list[str]:
    """An arbitrary order that no seed, machine or listing order changes."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{purpose}:{name}".encode()).digest())


def pick(names: Sequence[str], count: int, purpose: str) -> set[str]:
    return set(shuffled(names, purpose)[:count])
