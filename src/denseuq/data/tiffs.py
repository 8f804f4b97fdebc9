"""This module reads a TIFF's header and its numbers through tifffile, with any number of channels."""

import logging
import math
import re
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
WORLD_FILES = (".tfw", ".tifw", ".wld")
# Pillow reads plain and CCITT data, LZW, JPEG, Deflate and PackBits.
PILLOWS_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946)
STACK = "is a stack of slices or frames; save a volume as NIfTI, and each frame as a file of its own"

# tifffile warns of the usual value of no data in floats, which is read here from its tag.
logging.getLogger("tifffile").addFilter(lambda record: "GDAL_NODATA" not in record.getMessage())


class TiffHeader(NamedTuple):
    size: tuple[int, ...]
    channels: int
    dtype: np.dtype
    is_picture: bool  # it has one grey or three colours, and at most transparency beside them
    has_alpha: bool  # its last channel is marked as transparency
    suits_pillow: bool
    orientation: int
    is_placed: bool  # on a map
    no_data: float | None
    has_mask: bool  # of the valid pixels


def is_tiff(path: Path) -> bool:
    return not path.is_dir() and first_bytes(path, 4) in MARKS


class _Image(NamedTuple):
    """An image is one series of pages, or several series of one page each, which are then its channels."""

    series: list["TiffPageSeries"]
    has_mask: bool

    @property
    def rows(self) -> int:
        """Return the axis of a series' rows, which that of its columns follows."""
        first = self.series[0]
        # tifffile stores any array with a short last axis as many narrow pages.
        is_an_array = first.kind == "shaped" and first.axes == "QYX" and first.shape[2] < min(first.shape[:2])
        return 0 if is_an_array else first.axes.index("Y")


def tiff_header(path: Path) -> TiffHeader:
    """Return what a TIFF says of itself. Its pages are channels, unless they are in colour, or it calls them slices."""
    with _opened(path) as image:
        first = image.series[0]
        page = first.keyframe
        size = first.shape[image.rows : image.rows + 2]
        values = first.size * len(image.series)
        channels = values // math.prod(size)
        extra = page.extrasamples
        has_alpha = bool(extra) and extra[-1] != UNSPECIFIED
        is_picture = values == page.size and (len(extra) == has_alpha or channels == 3)
        if page.dtype == np.bool_:  # tifffile stores True as 1, under a tag that makes a viewer show it black
            keeps_its_numbers = not page.software.startswith("tifffile")
        else:
            is_plain = page.dtype == np.uint8 and len(extra) < 2
            keeps_its_numbers = page.photometric == CMYK or (is_plain and page.compression in PILLOWS_COMPRESSIONS)
        is_placed, no_data = _in_sidecars(path)
        return TiffHeader(
            size,
            channels,
            first.dtype,
            is_picture,
            has_alpha,
            is_picture and keeps_its_numbers,
            page.tags.valueof("Orientation", 1),
            is_placed or any(tag in page.tags for tag in PLACING_TAGS),
            float(page.tags.valueof(NO_DATA_TAG)) if NO_DATA_TAG in page.tags else no_data,
            image.has_mask or Path(f"{path}.msk").is_file(),
        )


def _in_sidecars(path: Path) -> tuple[bool, float | None]:
    """Return whether a file beside a TIFF places it on a map, and any value of no data that GDAL has noted there."""
    has_world_file = any(
        path.with_suffix(ending).is_file() for suffix in WORLD_FILES for ending in (suffix, suffix.upper())
    )
    notes = Path(f"{path}.aux.xml")
    text = notes.read_text("utf-8", "replace") if notes.is_file() else ""
    no_data = re.search(r"<NoDataValue[^>]*>([^<]+)", text)
    return has_world_file or "<GeoTransform" in text or "<GCPList" in text, float(no_data[1]) if no_data else None


def read_tiff(path: Path) -> np.ndarray:
    """Return a TIFF's numbers, shaped (height, width, channels). Higher ones are brighter, as Pillow has them."""
    with _opened(path) as image:
        parts = [np.moveaxis(series.asarray(), (image.rows, image.rows + 1), (0, 1)) for series in image.series]
        values = np.dstack(parts) if len(parts) > 1 else parts[0].reshape(*parts[0].shape[:2], -1)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        page = image.series[0].keyframe
        is_negative = page.photometric == WHITE_IS_ZERO and values.dtype.kind == "u"
        return 2**page.bitspersample - 1 - values if is_negative else values


@contextmanager
def _opened(path: Path) -> Iterator[_Image]:
    """Open a TIFF's only image. Its previews are passed over."""
    from tifffile import TiffFile

    with decoding(path), TiffFile(path) as tiff:
        first, *others = tiff.series
        further = [other for other in others if not other.keyframe.is_reduced]
        pages = [other for other in further if not other.keyframe.is_mask]
        are_in_colour = first.keyframe.samplesperpixel > 1 and first.size > first.keyframe.size
        are_unlike = any((other.axes, other.shape) != ("YX", first.shape) for other in pages)
        if set(first.axes) & set("ZT") or are_in_colour or are_unlike:
            raise FileError(path, STACK)
        yield _Image([first, *pages], len(further) > len(pages))
