"""This module finds a folder's own splits, and its groups, such as patients, which no split may part.

If a folder has splits, `train` learns from `train` and validates on all of `val`. Without a `val`, it holds out part of
`train`. `predict`, `score` and a study's test sets take `test`, or else `val`. `check` reads them all.

Images of one patient or one clip are much alike, so they must not fall on both sides of a split. In `groups`, the first
pair of parentheses finds the group in a stem. A set that is all one group has no validation images, and so no
calibrators.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from denseuq.data.findings import Findings
from denseuq.data.layouts import SIDE_BY_SIDE, is_laid_out, json_files, layout_of
from denseuq.data.pairs import Pair, list_files, normalised
from denseuq.errors import InputError

TRAINING = ("train", "val")
SPLITS = {"train": "train(ing)?", "val": "val(id(ation)?)?", "test": "test(ing)?"}


def split_called(name: str) -> str | None:
    """Return the split that a folder's name stands for, or None. A year may follow, as in val2017."""
    return next((split for split, names in SPLITS.items() if re.fullmatch(rf"{names}\d*", name.lower())), None)


def splits_of(path: Path) -> dict[str, Path]:
    """Return the folder or COCO file of each split, in the order of `SPLITS`. A folder of pairs has no splits."""
    sides = layout_of(path)
    if not path.is_dir() or (list_files(sides[1]) if sides else is_laid_out(path)):
        return {}
    tops = {".", *(images for images, _ in SIDE_BY_SIDE)}
    inner = [folder for top in tops for folder in (path / top).glob("*/") if split_called(folder.name)]
    files = [file for file in json_files(path) if not file.name.startswith(("captions", "person_keypoints"))]
    # Without any of these, a split's folder may hold its images and its masks together.
    has_data_folders = any(is_laid_out(folder) or json_files(folder) for folder in inner)
    of_files = {} if has_data_folders else _by_split((re.split("[_.-]", file.stem)[-1], file) for file in files)
    if of_files or (list_files(path) and not has_data_folders):
        return of_files
    return _by_split((folder.name, folder) for folder in inner)


def tested_split(path: Path) -> str | None:
    """Return the name of the split to score or predict, or None if the folder is not split."""
    return next(reversed(splits_of(path)), None)


def tested_part(path: Path) -> Path:
    """Return the folder or COCO file to score or predict: the last split's, unless the path holds pictures."""
    if path.is_dir() and list_files(path):
        return path
    return next(reversed(splits_of(path).values()), path)


def trained_part(path: Path) -> Path:
    """Return the training split's folder or COCO file, or the path itself if it is not split."""
    if not (parts := splits_of(path)):
        return path
    require_split(path, parts, "train")
    return parts["train"]


def require_split(path: Path, parts: Mapping[str, Path], split: str) -> None:
    if split not in parts:
        raise InputError(f"{path}: has no {split} split, only {' and '.join(parts)}; give the folder that you mean")


def _by_split(named: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in sorted(named):
        split = split_called(name)
        if split and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} could both be the {split} split; give the one that you mean")
    return {split: found[split] for split in SPLITS if split in found}


def with_groups(pairs: Sequence[Pair], declared: str | Mapping[str, Sequence[str]], findings: Findings) -> list[Pair]:
    """Give each pair its group, and note any image that has none or whose group lies in several splits."""
    if isinstance(declared, str):
        pattern = re.compile(declared)
        matches = (pattern.search(pair.name) for pair in pairs)
        groups = [match and match[1 if pattern.groups else 0] for match in matches]
    else:
        listed = _group_of_each_stem(declared)
        groups = [listed.get(pair.name) for pair in pairs]
    splits = defaultdict(set)
    for pair, group in zip(pairs, groups, strict=True):
        splits[group].add(pair.split)
    for pair, group in zip(pairs, groups, strict=True):
        if not group:
            findings.problem(pair.image, "is in no group; `groups` must cover the stem of every image")
        elif len(splits[group]) > 1:
            findings.problem(pair.image, "its group lies in several splits; keep each in one", f"group {group}")
    findings.read_as.append(f"groups: {len(set(filter(None, groups)))}, each kept on one side of a split")
    return [replace(pair, group=group) for pair, group in zip(pairs, groups, strict=True)]


def _group_of_each_stem(declared: Mapping[str, Sequence[str]]) -> dict[str, str]:
    listed: dict[str, str] = {}
    for group, stems in declared.items():
        for stem in stems:
            if listed.setdefault(normalised(stem), group) != group:
                raise InputError(f"groups: {stem} is in both {listed[normalised(stem)]} and {group}")
    return listed
