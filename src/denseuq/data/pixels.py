"""This module reads a file's numbers as they are stored, and upright. The content decides the format."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from denseuq.data.decoding import MOST_PIXELS, MOST_VALUES, TOO_LARGE, decoding, first_bytes
from denseuq.data.rasters import read_raster
from denseuq.data.tiffs import MARKS, STACK, UNSPECIFIED, read_tiff, tiff_header
from denseuq.data.volumes import is_volume, read_volume, volume_header
from denseuq.errors import FileError, InputError
from denseuq.work import safe_on_threads

NPY = b"\x93NUMPY"
TURNS = range(2, 9)
STRETCHED = "is a PGM with a maximum of its own, by which a reader rescales its numbers; save it as PNG"
CHANNELS = "a photograph or a target has only one channel or three"


@dataclass(frozen=True)
class Pixels:
    values: np.ndarray  # (height, width), or (height, width, 3) for colours, or (z, y, x)
    alpha: np.ndarray | None = None  # (height, width) uint8
    palette: np.ndarray | None = None  # (entries, 4) RGBA, if the values are its indices
    lossy: bool = False
    stretched: bool = False  # from a PGM's own maximum to that of its type
    # Whether the last channel, which became `alpha`, looks like a measured band and not like transparency.
    alpha_is_a_band: bool = False
    # Whether the format keeps that channel for transparency. TIFF writers call any fourth band alpha.
    declares_alpha: bool = False
    axes: int = 2  # in space
    no_data: float | None = None  # the value that the file declares as such
    valid: np.ndarray | None = None  # the file's mask of the pixels that have data

    @property
    def is_colour(self) -> bool:
        return self.values.ndim > self.axes

    @property
    def is_deep(self) -> bool:
        """Return whether the values have more than 8 bits, or a sign."""
        return self.values.dtype not in (np.uint8, np.bool_)

    @property
    def size(self) -> tuple[int, ...]:
        return self.values.shape[: self.axes]

    def as_shown(self) -> "Pixels":
        """Return the pixels with a palette's colours in place of its indices."""
        if self.palette is None:
            return self
        rgba = self.palette.take(self.values, axis=0, mode="clip")
        return replace(self, values=rgba[..., :3], alpha=rgba[..., 3], palette=None)


def read_pixels(path: Path) -> Pixels:
    """Read a volume of one channel, an .npy or a picture. What Pillow would damage goes to tifffile or imagecodecs."""
    with decoding(path):
        match format_of(path):
            case "volume":
                return _from_volume(path)
            case "array":
                return from_array(np.array(read_npy(path)), path)
            case "tiff":
                return _from_tiff(path)
        return _from_picture(path)


def format_of(path: Path) -> Literal["volume", "array", "tiff", "picture"]:
    """Return which kind of reader a file needs. A volume is known by its name, and all else by its content."""
    if is_volume(path):
        return "volume"
    start = first_bytes(path, len(NPY))
    return "array" if start == NPY else "tiff" if start.startswith(MARKS) else "picture"


def _from_volume(path: Path) -> Pixels:
    values, geometry = read_volume(path)
    if values.shape[-1] > 1:
        raise FileError(path, "has several channels; for one-hot classes, save their argmax")
    return Pixels(values[..., 0], axes=len(geometry.size))


def _from_tiff(path: Path) -> Pixels:
    header = tiff_header(path)
    if math.prod(header.size) > MOST_PIXELS:
        raise FileError(path, TOO_LARGE)
    if not header.is_picture:
        raise FileError(
            path, f"has bands beyond its grey or its colours, and {CHANNELS}", f"{header.channels} channels"
        )
    if header.suits_pillow:
        pixels = _from_picture(path)
    else:
        pixels = _upright(from_array(_with_colours_before_alpha(read_tiff(path)), path), header.orientation)
    return replace(pixels, no_data=header.no_data, valid=read_raster(path)[1] if header.has_mask else None)


def _from_picture(path: Path) -> Pixels:
    with _opened(path) as image:
        if not _is_deep_colour_png(image):
            return _from_file(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    from imagecodecs import png_decode

    pixels = from_array(_with_colours_before_alpha(png_decode(path.read_bytes())), path)
    return _upright(replace(pixels, declares_alpha=True), orientation)


def _with_colours_before_alpha(values: np.ndarray) -> np.ndarray:
    return values[..., [0, 0, 0, 1]] if values.shape[2] == 2 else values


def is_deep(path: Path) -> bool:
    """Return whether a picture has more than 8 bits or a sign, from its header alone."""
    with decoding(path):
        match format_of(path):
            case "volume":
                return False
            case "array":
                return read_npy(path).dtype not in (np.uint8, np.bool_)
            case "tiff":
                header = tiff_header(path)
                return not header.suits_pillow and header.dtype not in (np.uint8, np.bool_)
        with _opened(path) as image:
            return image.mode.startswith(("I", "F")) or _is_deep_colour_png(image)


def is_plain_grey(path: Path) -> bool:
    """Return whether a file is a PNG or a JPEG with 8 bits of grey and nothing else, from its header alone."""
    try:
        if format_of(path) != "picture":
            return False
        with decoding(path), _opened(path) as image:
            return image.format in ("PNG", "JPEG") and image.mode == "L"
    except InputError:
        return False


def pixels_in(path: Path) -> int:
    """Return the number of pixels from a file's header alone. A file that does not say counts as the largest."""
    try:
        match format_of(path):
            case "volume":
                return math.prod(volume_header(path).geometry.size)
            case "array":
                return read_npy(path).size
            case "tiff":
                return math.prod(tiff_header(path).size)
        with decoding(path), _opened(path) as image:
            return image.width * image.height
    except InputError:
        return MOST_PIXELS


def orientation_of(path: Path) -> int:
    """Return the EXIF tag by which a file is turned upright. From 5 on it swaps the two sides."""
    if (kind := format_of(path)) != "picture":
        return tiff_header(path).orientation if kind == "tiff" else 1
    with decoding(path), _opened(path) as image:
        exif = Image.Exif()
        exif.load(image.info.get("exif") or b"")  # `getexif` would decode a PNG
        return exif.get(ExifTags.Base.Orientation, 1)


def is_npy(path: Path) -> bool:
    return not path.is_dir() and first_bytes(path, len(NPY)) == NPY


def read_npy(path: Path) -> np.ndarray:
    """Map an .npy into memory, so that nothing is read before its size is known."""
    with decoding(path):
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
        extra = tags.get(ExifTags.Base.ExtraSamples, ())
        if extra and samples != 3 and (len(extra) > 1 or extra[0] == UNSPECIFIED):
            raise FileError("the image", "has bands that Pillow leaves out; give its file", f"{samples} channels")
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
    lossy = image.format in ("JPEG", "MPO", "HEIF")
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


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    """Open a file with Pillow, or raise if it is an animation or too large."""
    try:
        opened = Image.open(path)
    except Image.UnidentifiedImageError:  # only then, since the import takes a while
        from pi_heif import register_heif_opener

        register_heif_opener()
        opened = Image.open(path)
    with opened as image:
        if image.width * image.height > MOST_PIXELS:
            raise FileError(path, TOO_LARGE)
        # The further frames of a phone's photograph, or of a TIFF that is no stack, are previews.
        if image.format not in ("MPO", "HEIF", "TIFF") and getattr(image, "is_animated", False):
            raise FileError(path, STACK)
        yield image
