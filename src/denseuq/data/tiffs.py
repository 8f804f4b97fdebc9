"""This module reads a TIFF's header and its numbers through tifffile, with any number of channels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from denseuq.data.decoding import decoding, first_bytes
from denseuq.errors import FileError

if TYPE_CHECKING:
    from tifffile import TiffPageSeries

MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
WHITE_IS_ZERO, CMYK = 0, 5  # TIFF's numbers for them
UNSPECIFIED = 0  # TIFF's number for an extra channel that is no transparency
NO_DATA_TAG = 42113  # GDAL's
PLACING_TAGS = (33550, 33922, 34264)  # GeoTIFF's scale, tie points and transformation
SIDECARS = (".tfw", ".tifw", ".wld")
# Pillow reads plain and CCITT data, LZW, JPEG, Deflate and PackBits.
PILLOWS_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946)
STACK = "is a stack of slices or frames; save a volume as NIfTI, and each frame as a file of its own"


class TiffHeader(NamedTuple):
    size: tuple[int, ...]
    channels: int
    dtype: np.dtype
    is_picture: bool  # it has one grey or three colours, and at most transparency beside them
    has_alpha: bool
    suits_pillow: bool
    orientation: int
    is_placed: bool  # on a map
    no_data: float | None
    has_mask: bool  # of the valid pixels


def is_tiff(path: Path) -> bool:
    return not path.is_dir() and first_bytes(path, 4) in MARKS


def tiff_header(path: Path) -> TiffHeader:
    """Return what a TIFF says of itself. Its pages are channels, unless they are in colour, or it calls them slices."""
    with _opened(path) as (series, has_mask):
        page = series.keyframe
        size = _size_of(series)
        channels = series.size // math.prod(size)
        has_alpha = len(page.extrasamples) == 1 and page.extrasamples[0] != UNSPECIFIED
        is_one_page = series.size == page.size
        is_picture = is_one_page and (not page.extrasamples or has_alpha or channels == 3)
        if page.dtype == np.bool_:  # tifffile stores True as 1, under a tag that makes a viewer show it black
            keeps_its_numbers = not page.software.startswith("tifffile")
        else:
            is_plain = page.dtype == np.uint8 and len(page.extrasamples) < 2
            keeps_its_numbers = page.photometric == CMYK or (is_plain and page.compression in PILLOWS_COMPRESSIONS)
        has_sidecar = any(path.with_suffix(suffix).is_file() for suffix in SIDECARS)
        return TiffHeader(
            size,
            channels,
            series.dtype,
            is_picture,
            has_alpha and is_one_page,
            is_picture and keeps_its_numbers,
            page.tags.valueof("Orientation", 1),
            has_sidecar or any(tag in page.tags for tag in PLACING_TAGS),
            float(page.tags.valueof(NO_DATA_TAG)) if NO_DATA_TAG in page.tags else None,
            has_mask,
        )


def read_tiff(path: Path) -> np.ndarray:
    """Return a TIFF's numbers, shaped (height, width, channels). Higher ones are brighter, as Pillow has them."""
    with _opened(path) as (series, _):
        rows = series.axes.index("Y")
        values = np.moveaxis(series.asarray(), (rows, rows + 1), (0, 1))
        values = values.reshape(*values.shape[:2], -1).astype(values.dtype.newbyteorder("="), copy=False)
        if series.keyframe.photometric == WHITE_IS_ZERO and values.dtype.kind == "u":
            return 2**series.keyframe.bitspersample - 1 - values
        return values


def _size_of(series: "TiffPageSeries") -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


@contextmanager
def _opened(path: Path) -> Iterator[tuple["TiffPageSeries", bool]]:
    """Open a TIFF's only image, and tell whether it has a mask. Its previews are passed over."""
    from tifffile import TiffFile

    with decoding(path), TiffFile(path) as tiff:
        first, *others = tiff.series
        further = [other.keyframe for other in others if not other.keyframe.is_reduced]
        are_frames = set(first.axes) & set("ZT") or first.size > first.keyframe.size > math.prod(_size_of(first))
        if are_frames or not all(page.is_mask for page in further):
            raise FileError(path, STACK)
        yield first, bool(further)
