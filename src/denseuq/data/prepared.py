"""A data set checked and resized once, for every method to share."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denseuq.data.checking import Findings, TargetReader, read_pairs
from denseuq.data.images import Size, resize
from denseuq.data.layouts import find_pairs
from denseuq.data.pairs import Pair, pick
from denseuq.data.store import Store, write_store

log = logging.getLogger(__name__)


def chosen_pairs(folder: Path, limit: int | None) -> tuple[list[Pair], Findings]:
    pairs, problems = find_pairs(folder)
    chosen = pick([pair.name for pair in pairs], limit or len(pairs), "limit")
    return [pair for pair in pairs if pair.name in chosen], Findings(problems)


def prepare(
    folder: Path,
    out: Path,
    read_target: TargetReader,
    size: Size | None,
    limit: int | None = None,
    threads: int = 1,
    depth_scale: float | None = None,
) -> None:
    """Store each pair's `image` and `target`, at the network's size if it has one. Any bad file stops it."""
    pairs, findings = chosen_pairs(folder, limit)
    with write_store(out, "prepared") as store:
        for index, (_, image, target) in enumerate(read_pairs(pairs, read_target, findings, threads)):
            image = resize(image, size or image.shape[:2])
            if target.dtype == np.float32:  # depth, where a blend with a missing 0 would be a false depth
                target = (
                    resize(target, image.shape[:2], nearest=True).clip(0, np.finfo(np.float16).max).astype(np.float16)
                )
            store.add(index, {"image": image, "target": resize(target, image.shape[:2])})
        findings.require_none()
        store.header |= {"names": [pair.name for pair in pairs], "depth_scale": depth_scale}
    for warning in findings.warnings:
        log.warning(warning)


def open_prepared(path: Path) -> Store:
    return Store(path, "prepared")


def subset(names: list[str], indices: Sequence[int], count: int, purpose: str) -> list[int]:
    """At most `count` of `indices`. For one purpose, a smaller subset lies within a larger one."""
    chosen = pick([names[index] for index in indices], count, purpose)
    return [index for index in indices if names[index] in chosen]


def split(names: list[str], validation_fraction: float) -> tuple[list[int], list[int]]:
    """Item numbers for training and for validation. The same for every method and seed."""
    count = min(round(validation_fraction * len(names)), len(names) - 1)
    held_out = pick(names, count, "validation")
    return (
        [index for index, name in enumerate(names) if name not in held_out],
        [index for index, name in enumerate(names) if name in held_out],
    )
