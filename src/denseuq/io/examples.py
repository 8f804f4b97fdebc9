"""Images with their targets, from a data folder or from batches."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from denseuq.config.labels import Labels, Window
from denseuq.data.checking import of_like_shape
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import DataFolder, open_folder
from denseuq.data.images import read_image
from denseuq.data.splits import splits_of, tested_split
from denseuq.data.target import Target
from denseuq.engine.picture import Picture
from denseuq.errors import InputError
from denseuq.evaluation.in_memory import TargetReader
from denseuq.io.pictures import each_of, is_batch, pictures_of
from denseuq.tasks.numbering import NumberingCheck
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task

Example = tuple[Picture, Target]


class Examples(NamedTuple):
    each: Iterator[Example]
    groups: dict[str, str | None]  # of each image, by its name
    numbering: NumberingCheck


def open_held_out(
    path: Path, task: Task, model: Labels, depth_scale: float | None, limit: int | None = None, *, testing: bool
) -> DataFolder[Targets]:
    """Of a folder that its maker split, `val` or else the last split. A run's `depth_scale` counts if no other does."""
    if not path.exists():
        raise InputError(f"{path}: no such folder; give one with images/ beside targets/")
    if depth_scale:
        task = task.declared(read_declarations(path, Findings())).declared(Labels(depth_scale=depth_scale))
    split = tested_split(path) if testing or not splits_of(path) else "val"
    folder = open_folder(path, task.targets, [split or "test"], limit, model)
    folder.findings.report()
    return folder


def of_folder(folder: DataFolder[Targets], window: Window | None) -> Iterator[Example]:
    """A model reads images of more than 8 bits through its own `window`."""
    for pair, image, target in folder.read(1):
        is_another = window and window != folder.targets.labels.window
        yield Picture(pair.name, read_image(pair.image, window) if is_another else image), target
    folder.findings.require_none()


def of_batches(
    batches: object, reader: TargetReader, window: Window | None, groups: dict[str, str | None], *, floats: bool
) -> Iterator[Example]:
    """It notes each image's group in `groups` as it goes."""
    if not isinstance(batches, Iterable) or isinstance(batches, str | os.PathLike):
        raise InputError(f"give a data folder, or batches of (images, targets), not {type(batches).__name__}")
    count = 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InputError("each batch must be a pair (images, targets); put a single pair in a list: [(x, y)]")
        images, targets = batch
        targets = list(targets) if is_batch(images) and isinstance(targets, Iterable) else [targets]
        if len(images := each_of(images)) != len(targets):
            raise InputError(f"a batch has {len(images)} images and {len(targets)} targets; give one for each")
        for picture, given in zip(pictures_of(images, window, floats=floats), targets, strict=True):
            target, count = reader.read(given), count + 1
            if not of_like_shape(picture.size, target.size):
                raise InputError(f"image {count - 1} is shaped {picture.size}, and its target {target.size}")
            groups[name := f"image {count - 1}"] = reader.group_of(given)
            yield picture._replace(name=name), target
