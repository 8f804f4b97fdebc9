"""Where a target comes from: a file of its own, or its part of a COCO file."""

import hashlib
import json
from pathlib import Path

from denseuq.data.coco import CocoImage
from denseuq.data.pixels import Pixels, pixels_in, read_pixels
from denseuq.files import sha256_of

Source = Path | CocoImage


def pixels_of(source: Source) -> Pixels:
    return Pixels(source.drawn()) if isinstance(source, CocoImage) else read_pixels(source)


def pixel_count(source: Source) -> int:
    return source.entry.height * source.entry.width if isinstance(source, CocoImage) else pixels_in(source)


def file_of(source: Source) -> Path:
    return source.file if isinstance(source, CocoImage) else source


def hash_of(source: Source) -> str:
    if isinstance(source, CocoImage):
        return hashlib.sha256(json.dumps(source.content()).encode()).hexdigest()
    return sha256_of(source)
