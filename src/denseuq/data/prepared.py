"""A data set checked and resized once, for every method to share."""

import logging
from pathlib import Path

from denseuq.data.checking import Findings, TargetReader, read_pairs
from denseuq.data.images import Size, resize
from denseuq.data.pairs import Pair, find_pairs, pick
from denseuq.data.store import Store, write_store

log = logging.getLogger(__name__)


def chosen_pairs(folder: Path, limit: int | None) -> tuple[list[Pair], Findings]:
    pairs, problems = find_pairs(folder)
    chosen = pick([pair.name for pair in pairs], limit or len(pairs), "limit")
    return [pair for pair in pairs if pair.name in chosen], Findings(problems)


def prepare(
    folder: Path, out: Path, read_target: TargetReader, size: Size, limit: int | None = None, threads: int = 1
) -> None:
    """Store each pair's `image` and `target` at the network's size. Any bad file stops it."""
    pairs, findings = chosen_pairs(folder, limit)
    with write_store(out, "prepared") as store:
        for index, (_, image, target) in enumerate(read_pairs(pairs, read_target, findings, threads)):
            store.add(index, {"image": resize(image, size), "target": resize(target, size)})
        findings.require_none()
        store.header["names"] = [pair.name for pair in pairs]
    for warning in findings.warnings:
        log.warning(warning)


def open_prepared(path: Path) -> Store:
    return Store(path, "prepared")


def split(names: list[str], validation_fraction: float) -> tuple[list[int], list[int]]:
    """Item numbers for training and for validation. The same for every method and seed."""
    count = min(round(validation_fraction * len(names)), len(names) - 1)
    held_out = pick(names, count, "validation")
    return (
        [index for index, name in enumerate(names) if name not in held_out],
        [index for index, name in enumerate(names) if name in held_out],
    )
