"""This module reads the images for a model, and refuses those that the model cannot take."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from denseuq.config.recipe import OwnModule
from denseuq.data.decoding import MOST_VALUES
from denseuq.data.findings import Findings, readable
from denseuq.data.images import Picture
from denseuq.data.reader import ImageReader
from denseuq.data.scans import case_header
from denseuq.data.volumes import is_series
from denseuq.errors import FileError, InputError
from denseuq.io.pictures import each_of, is_in_range, pictures_of
from denseuq.tasks.task import Task


class Intake:
    """An intake belongs to one model, and remembers the range of the tensors that the model was given."""

    def __init__(self, task: Task, reader: ImageReader, encoder: object) -> None:
        self._task = task
        self._reader = reader
        self._encoder = encoder
        self._has_seen_other_ranges = False

    def pictures(self, images: object) -> Iterator[Picture]:
        """Return the images that a user gave, after a look at the header of each file."""
        each = each_of(images, self._reader.axes_of_arrays)
        for path in (Path(image) for image in each if isinstance(image, str | os.PathLike)):
            self._check_header(readable(str(path)), [path])
        return pictures_of(each, self._reader)

    def read(self, name: str, files: Sequence[Path], reader: ImageReader, findings: Findings) -> Picture:
        """Read an image for this model. A volume or a raster that is too large is refused from its header."""
        self._check_header(name, files)
        return self.checked(reader.read(name, files, findings))

    def _check_header(self, name: str, files: Sequence[Path]) -> None:
        if (not files[0].is_dir() or is_series(files[0])) and (header := case_header(files)):
            self._require_few_enough(name, header.geometry.size)

    def _require_few_enough(self, name: str, size: tuple[int, ...]) -> None:
        classes = self._task.channels
        if math.prod(size) * classes > MOST_VALUES:
            raise FileError(name, f"its pixels times {classes} classes exceed {MOST_VALUES:,}; scale it down")

    def checked(self, picture: Picture) -> Picture:
        """Return the picture, unless it is too large, or a module would get it normalised twice or not at all."""
        self._require_few_enough(picture.name, picture.size)
        if len(picture.size) == 3 and self._task.likelihood == "gaussian":
            raise FileError(
                picture.name, f"is a volume, which can be segmented only, and this model is for {self._task.name}"
            )
        if picture.geometry or self._reader.normalise or len(picture.size) == 3:  # a scan has a scale of its own
            return picture
        if picture.values is None and self._has_seen_other_ranges:
            warnings.warn(
                "this model was given tensors outside the range from 0 to 1, but files and uint8 images reach its "
                "module within that range; give wrap the module's mean and std",
                stacklevel=2,
            )
        elif picture.values is not None and not is_in_range(picture.values):
            own = self._encoder
            if isinstance(own, OwnModule) and (own.mean, own.std) != ((0,), (1,)):
                raise InputError(f"{picture.name} must run from 0 to 1, since the model applies mean and std itself")
            self._has_seen_other_ranges = True
        return picture
