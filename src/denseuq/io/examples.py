"""Images with their targets, from a data folder or from batches."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from denseuq.config.labels import Labels
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import DataFolder, open_folder
from denseuq.data.images import Picture, have_like_shape
from denseuq.data.reader import ImageReader
from denseuq.data.splits import splits_of, tested_split
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.io.in_memory import TargetReader
from denseuq.io.pictures import each_of, is_batch, pictures_of
from denseuq.tasks.task import Task


class Example(NamedTuple):
    picture: Picture
    target: Target
    group: str | None
    has_known_numbering: bool  # as a `Case` has


def open_held_out(
    path: Path, task: Task, model: Labels, depth_scale: float | None, limit: int | None = None, *, testing: bool
) -> DataFolder:
    """Open a folder for a model with these labels. If it is split, open `val` or, for `testing`, its last split.

    A run's `depth_scale` counts only if neither the task nor the folder gives one.
    """
    if not path.exists():
        raise InputError(f"{path}: no such folder; give one with images/ beside targets/")
    if depth_scale:
        task = task.declared(read_declarations(path, Findings())).declared(Labels(depth_scale=depth_scale))
    split = tested_split(path) if testing or not splits_of(path) else "val"
    folder = open_folder(path, task.targets, [split or "test"], limit, model)
    folder.findings.report()
    return folder


def examples_in(folder: DataFolder, reader: ImageReader) -> Iterator[Example]:
    """Yield a folder's examples as a model's reader gives them, through the folder's window if it has none."""
    for pair, picture, target in folder.read(1, reader.within(reader.window or folder.targets.labels.window)):
        yield Example(picture, target, pair.group, folder.targets.has_known_numbering)
    folder.findings.require_none()


def examples_of(batches: object, reader: TargetReader, image_reader: ImageReader) -> Iterator[Example]:
    """Yield the examples in batches of (images, targets), named by their numbers."""
    if not isinstance(batches, Iterable):
        raise InputError(f"give a data folder, or batches of (images, targets), not {type(batches).__name__}")
    number = 0
    for batch in batches:
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise InputError("each batch must be a pair (images, targets); put a single pair in a list: [(x, y)]")
        images, targets = batch
        targets = (
            list(targets)
            if is_batch(images, image_reader.axes_of_arrays) and isinstance(targets, Iterable)
            else [targets]
        )
        images = each_of(images, image_reader.axes_of_arrays)
        if len(images) != len(targets):
            raise InputError(f"a batch has {len(images)} images and {len(targets)} targets; give one for each")
        for picture, given in zip(pictures_of(images, image_reader), targets, strict=True):
            known = reader.read(given, len(picture.size))
            target = known.target
            is_exact = picture.geometry or picture.valid is not None or 3 in (len(picture.size), len(target.size))
            if picture.size != target.size and (is_exact or not have_like_shape(picture.size, target.size)):
                raise InputError(f"image {number} is shaped {picture.size}, and its target {target.size}")
            yield Example(
                picture._replace(name=f"image {number}"),
                target.within(picture.valid),
                known.group,
                known.has_known_numbering,
            )
            number += 1
