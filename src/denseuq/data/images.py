"""Image files as arrays. The content decides the format, never the extension."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from denseuq.errors import InputError
from denseuq.files import atomic

Size = tuple[int, ...]  # height, width
MOST_PIXELS = 120_000_000


def open_image(path: Path) -> Image.Image:
    """Decode `path` whole, upright as a viewer shows it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            return ImageOps.exif_transpose(image)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: has over {MOST_PIXELS // 10**6} million pixels; scale it down") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path}: not a readable image ({error}); replace or remove it") from error


def eight_bit(image: Image.Image, source: object) -> Image.Image:
    """Pillow's own conversion clips 16-bit grey at 255 in place of scaling it."""
    if image.mode == "F":
        raise InputError(f"{source}: floating-point pixels have no fixed range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):
        return Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
    return image


def as_rgb(image: Image.Image, source: object) -> np.ndarray:
    """(height, width, 3) uint8. Going through RGBA drops transparency of any kind alike."""
    return np.asarray(eight_bit(image, source).convert("RGBA").convert("RGB"))


def read_image(path: Path) -> np.ndarray:
    return as_rgb(open_image(path), path)


def write_image(path: Path, pixels: np.ndarray, notes: Mapping[str, str] | None = None) -> None:
    """As PNG, with `notes` as its text."""
    text = PngImagePlugin.PngInfo()
    for key, note in (notes or {}).items():
        text.add_text(key, note)
    with atomic(path) as partial:
        Image.fromarray(pixels).save(partial, "PNG", pnginfo=text, compress_level=3)


def resize(pixels: np.ndarray, size: Size, *, nearest: bool = False) -> np.ndarray:
    """Bilinear, and antialiased when shrinking. For RGB or for one plane of any type Pillow holds."""
    if pixels.shape[:2] == tuple(size):
        return pixels
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(pixels).resize((size[1], size[0]), method))


def resize_channels(values: np.ndarray, size: Size) -> np.ndarray:
    """(height, width, channels) floats. Each channel lies together in memory, as in a network's output."""
    if values.shape[:2] == tuple(size):
        return values
    resized = np.empty((values.shape[2], *size), np.float32)
    for channel, plane in zip(resized, np.moveaxis(values, 2, 0), strict=True):
        channel[:] = resize(plane, size)
    return np.moveaxis(resized, 0, 2)
