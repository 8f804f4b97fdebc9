"""A target's source is a file of its own, or its part of a COCO file. A survey looks at all of a folder's."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from denseuq.data.coco import CocoImage
from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.pixels import Pixels, pixels_in, read_pixels
from denseuq.data.scans import geometry_of
from denseuq.files import sha256_of
from denseuq.work import map_within, progress, usable_cores

Source = Path | CocoImage
File = TypeVar("File", bound=Source)
Summary = TypeVar("Summary")
MOST_THREADS = 8


def pixels_of(source: Source) -> Pixels:
    return Pixels(source.draw()) if isinstance(source, CocoImage) else read_pixels(source)


def pixel_count(source: Source) -> int:
    return source.entry.height * source.entry.width if isinstance(source, CocoImage) else pixels_in(source)


def geometry_of_source(source: Source) -> Geometry | None:
    return None if isinstance(source, CocoImage) else geometry_of(source)


def file_of(source: Source) -> Path:
    return source.file if isinstance(source, CocoImage) else source


def hash_of(source: Source) -> str:
    if isinstance(source, CocoImage):
        return hashlib.sha256(json.dumps(source.content()).encode()).hexdigest()
    return sha256_of(source)


def survey(files: Sequence[File], summarise: Callable[[File], Summary], findings: Findings) -> list[Summary]:
    """Return a summary of each file that can be read, and note the others as problems."""

    def attempt(file: File) -> list[Summary]:
        with findings.noting():
            return [summarise(file)]
        return []

    attempts = map_within(attempt, files, min(usable_cores(), MOST_THREADS), pixel_count)
    return [summary for found in progress(attempts, "surveying", len(files)) for summary in found]
