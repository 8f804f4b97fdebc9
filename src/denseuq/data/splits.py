"""This module finds the parts of a folder that its maker has already split into train, val and test."""

import re
from collections.abc import Iterable
from pathlib import Path

from denseuq.data.coco_layout import json_files
from denseuq.data.layouts import SIDE_BY_SIDE, is_laid_out, layout_of
from denseuq.data.pairs import list_files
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
    if "train" not in parts:
        raise InputError(f"{path}: has no train split, only {' and '.join(parts)}; give the folder that you mean")
    return parts["train"]


def _by_split(named: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, path in sorted(named):
        split = split_called(name)
        if split and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} could both be the {split} split; give the one that you mean")
    return {split: found[split] for split in SPLITS if split in found}
