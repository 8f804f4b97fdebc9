"""This module reads a file's numbers as they are stored, and upright. The content decides the format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from denseuq.errors import FileError, InputError
from denseuq.work import safe_on_threads

if TYPE_CHECKING:
    from tifffile import TiffPage

MOST_PIXELS = 120_000_000
MOST_VALUES = 3 * MOST_PIXELS
NPY = b"\x93NUMPY"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TURNS = range(2, 9)
CMYK = 5  # TIFF's number for it
UNSPECIFIED = 0  # TIFF's number for an extra channel that is no transparency
TOO_LARGE = f"has over {MOST_PIXELS // 10**6} million pixels; scale it down"
STRETCHED = "is a PGM with a maximum of its own, by which a reader rescales its numbers; save it as PNG"
STACK = "is a stack of pages or frames; save each slice as a file of its own, or three channels as one RGB image"
CHANNELS = "only one channel or three can be read; save those that matter as a grey or an RGB image"


@dataclass(frozen=True)
class Pixels:
    values: np.ndarray  # (height, width), or (height, width, 3) for colours
    alpha: np.ndarray | None = None  # (height, width) uint8
    palette: np.ndarray | None = None  # (entries, 4) RGBA, if the values are its indices
    lossy: bool = False
    stretched: bool = False  # from a PGM's own maximum to that of its type
    # Whether the last channel, which became `alpha`, looks like a measured band and not like transparency.
    alpha_is_a_band: bool = False
    # Whether the format keeps that channel for transparency. TIFF writers call any fourth band alpha.
    declares_alpha: bool = False

    @property
    def is_colour(self) -> bool:
        return len(self.values.shape) == 3

    @property
    def is_deep(self) -> bool:
        """Return whether the values have more than 8 bits, or a sign."""
        return self.values.dtype not in (np.uint8, np.bool_)

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[:2]

    def as_shown(self) -> "Pixels":
        """Return the pixels with a palette's colours in place of its indices."""
        if self.palette is None:
            return self
        rgba = self.palette.take(self.values, axis=0, mode="clip")
        return replace(self, values=rgba[..., :3], alpha=rgba[..., 3], palette=None)


def read_pixels(path: Path) -> Pixels:
    """Read an .npy, or a picture through Pillow. What Pillow would damage goes to tifffile or imagecodecs."""
    with _decoding(path):
        if is_npy(path):
            return from_array(np.array(read_npy(path)), path)
        if _start(path).startswith(TIFF):
            with _tiff_page(path) as page:
                _require_no_further_channels(page.samplesperpixel, page.extrasamples, path)
                if _beyond_pillow(page) or _has_three_grey_bands(page):
                    values = np.moveaxis(page.asarray(), 0, -1) if page.axes.startswith("S") else page.asarray()
                    return _upright(from_array(values, path), page.tags.valueof("Orientation", 1))
        with _opened(path) as image:
            if not _is_deep_colour_png(image):
                return _from_file(image)
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        from imagecodecs import png_decode

        values = png_decode(path.read_bytes())
        pixels = from_array(values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values, path)
        return _upright(replace(pixels, declares_alpha=True), orientation)


def is_deep(path: Path) -> bool:
    """Return whether a file has more than 8 bits or a sign, from its header alone."""
    with _decoding(path):
        if is_npy(path):
            return read_npy(path).dtype not in (np.uint8, np.bool_)
        if _start(path).startswith(TIFF):
            with _tiff_page(path) as page:
                return _beyond_pillow(page) and page.dtype != np.bool_
        with _opened(path) as image:
            return image.mode.startswith(("I", "F")) or _is_deep_colour_png(image)


def pixels_in(path: Path) -> int:
    """Return the number of pixels from a file's header alone. A file that does not say counts as the largest."""
    try:
        if is_npy(path):
            return read_npy(path).size
        with _decoding(path), _opened(path) as image:
            return image.width * image.height
    except InputError:
        return MOST_PIXELS


def orientation_of(path: Path) -> int:
    """Return the EXIF tag by which a file is turned upright. From 5 on it swaps the two sides."""
    with _decoding(path):
        if is_npy(path):
            return 1
        if _start(path).startswith(TIFF):
            with _tiff_page(path) as page:
                return page.tags.valueof("Orientation", 1)
        with _opened(path) as image:
            exif = Image.Exif()
            exif.load(image.info.get("exif", b""))  # `getexif` would decode a PNG
            return exif.get(ExifTags.Base.Orientation, 1)


def is_npy(path: Path) -> bool:
    with _decoding(path):
        return _start(path).startswith(NPY)


def read_npy(path: Path) -> np.ndarray:
    """Map an .npy into memory, so that nothing is read before its size is known."""
    with _decoding(path):
        values = safe_on_threads(np.load)(path, mmap_mode="r", allow_pickle=False)
    if values.size > MOST_VALUES:
        raise FileError(path, TOO_LARGE)
    return values


def from_array(values: np.ndarray, source: object) -> Pixels:
    """Return the pixels of an array. One channel or three may come first or last, and four only last."""
    if values.dtype.kind not in "biuf":
        raise FileError(source, "holds no real numbers", values.dtype.name)
    shape = values.shape
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3, 4):
        values = np.moveaxis(values, 0, 2)
    if len(shape) < 2 or values.shape[2:] not in ((), (1,), (3,), (4,)) or not values.size:
        cure = "save one plane, or three of colours; for one-hot classes, their argmax"
        raise FileError(source, f"is not one picture; {cure}", f"shaped {shape}")
    if values.shape[2:] == (1,):
        return Pixels(values[..., 0])
    if values.shape[2:] == (4,):
        opaque = np.iinfo(values.dtype).max if values.dtype.kind == "u" else max(values[..., 3].max(), 1)
        alpha = np.rint(values[..., 3] / opaque * 255).clip(0, 255).astype(np.uint8)
        return Pixels(values[..., :3], alpha, alpha_is_a_band=is_a_band(values[..., 3]))
    return Pixels(values)


def is_a_band(channel: np.ndarray) -> bool:
    """Return whether a channel holds measurements. Transparency is constant, or opaque on most of what it shows."""
    highest = channel.max()
    if channel.min() == highest:
        return False
    is_opaque = highest in (1, 255, 65535)
    return bool(not is_opaque or 2 * np.count_nonzero(channel == highest) < np.count_nonzero(channel))


def from_pillow(image: Image.Image) -> Pixels:
    """Return the numbers of an image that Pillow holds."""
    if tags := getattr(image, "tag_v2", None):  # Pillow opens a TIFF without the bands that it has no name for
        samples = tags.get(ExifTags.Base.SamplesPerPixel, 1)
        _require_no_further_channels(samples, tags.get(ExifTags.Base.ExtraSamples, ()), "the image")
    if image.mode == "P":
        entries = image.crop((0, 0, 256, 1))  # a copy that keeps the palette and its transparency
        entries.frombytes(bytes(range(256)))
        return Pixels(np.asarray(image), palette=np.asarray(entries.convert("RGBA"))[0])
    if image.mode == "1":
        return Pixels(np.asarray(image.convert("L")) > 0)
    if image.mode.startswith(("I", "F")) or image.mode == "L":
        return from_array(np.asarray(image), "the image")
    if image.mode == "RGB" and not image.has_transparency_data:
        return Pixels(np.asarray(image))
    rgba = np.asarray(image.convert("RGBA"))
    return Pixels(rgba[..., :3], rgba[..., 3], alpha_is_a_band=is_a_band(rgba[..., 3]), declares_alpha=not tags)


def _from_file(image: ImageFile) -> Pixels:
    arguments = image.tile[0].args if image.format == "PPM" else None
    stretched = isinstance(arguments, tuple) and arguments[-1] not in (255, 65535)
    pixels = from_pillow(ImageOps.exif_transpose(image))
    lossy = image.format in ("JPEG", "MPO")
    return replace(pixels, lossy=lossy, stretched=stretched, declares_alpha=image.format != "TIFF")


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    """Turn the pixels upright from one of EXIF's eight orientations."""
    if orientation not in TURNS:
        return pixels

    def turn(values: np.ndarray) -> np.ndarray:
        values = values.swapaxes(0, 1) if orientation > 4 else values
        return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]

    return replace(pixels, values=turn(pixels.values), alpha=None if pixels.alpha is None else turn(pixels.alpha))


def _is_deep_colour_png(image: ImageFile) -> bool:
    """Return whether it is a 16-bit PNG with colours or alpha, of which Pillow keeps only the high bytes."""
    return image.format == "PNG" and image.mode != "I;16" and ";16" in str(image.tile[0].args)


def _beyond_pillow(page: "TiffPage") -> bool:
    """Return whether Pillow would change the numbers of a TIFF's page."""
    if page.dtype == np.bool_:  # tifffile stores True as 1, under a tag that makes a viewer show it black
        return page.software.startswith("tifffile")
    return page.dtype != np.uint8 and page.photometric != CMYK


def _has_three_grey_bands(page: "TiffPage") -> bool:
    return page.samplesperpixel == 3 and len(page.extrasamples) == 2


def _require_no_further_channels(channels: int, extra: Sequence[int], source: object) -> None:
    """Raise unless a TIFF has three channels, or its only `extra` one is marked as transparency."""
    is_alpha = len(extra) == 1 and extra[0] != UNSPECIFIED
    if extra and channels != 3 and not is_alpha:
        raise FileError(source, f"has bands beyond its grey or its colours, and {CHANNELS}", f"{channels} channels")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(len(NPY))


@contextmanager
def _tiff_page(path: Path) -> Iterator["TiffPage"]:
    """Open a TIFF's only page, or raise if it is a stack or too large."""
    from tifffile import TiffFile

    with TiffFile(path) as tiff:
        page = tiff.pages.first
        if tiff.series[0].size > page.size or any(not other.keyframe.is_reduced for other in tiff.series[1:]):
            raise FileError(path, STACK)
        if page.imagelength * page.imagewidth > MOST_PIXELS or page.size > 4 * MOST_PIXELS:
            raise FileError(path, TOO_LARGE)
        yield page


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    """Open a file with Pillow, or raise if it is an animation or too large."""
    with Image.open(path) as image:
        if image.width * image.height > MOST_PIXELS:
            raise FileError(path, TOO_LARGE)
        # The further frames of a phone's JPEG, or of a TIFF that is no stack, are previews.
        if image.format not in ("MPO", "TIFF") and getattr(image, "is_animated", False):
            raise FileError(path, STACK)
        yield image


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    """Turn any failure to read the file into a `FileError`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        if path.is_symlink():
            raise FileError(path, "is a link to a file that is not there", f"to {path.readlink()}") from None
        raise FileError(path, "no such file") from None
    except Image.DecompressionBombError:
        raise FileError(path, TOO_LARGE) from None
    except Exception as error:  # four decoders, each with errors of its own for a damaged file
        detail = str(error).replace(repr(str(path)), "").strip()
        raise FileError(path, "not a readable image; replace or remove it", detail) from None
