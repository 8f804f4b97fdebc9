"""This module reads, writes, resizes and compares images as the networks see them, in 8-bit RGB."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, PngImagePlugin

from denseuq.config.labels import Window
from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.pixels import CHANNELS, Pixels, read_pixels
from denseuq.errors import FileError
from denseuq.files import atomic

Size = tuple[int, ...]  # height, width
FEWEST_LEVELS = 32
# Benchmark masks can be tens of pixels off. A change beyond this suggests another picture or a quarter turn.
LARGEST_ASPECT_RATIO_CHANGE = 1.3


def as_rgb(
    pixels: Pixels, source: object, window: Window | None = None, findings: Findings | None = None
) -> np.ndarray:
    """Return pixels as (height, width, 3) uint8, without transparency. The window applies to more than 8 bits."""
    if pixels.alpha_is_a_band and not pixels.declares_alpha:
        raise FileError(source, f"has a last channel that holds a band and no transparency, and {CHANNELS}")
    if pixels.alpha_is_a_band and findings:
        findings.warn(source, "is mostly translucent, and its alpha channel is not used; if that is a band, it is lost")
    pixels = pixels.as_shown()
    values = pixels.values
    if pixels.is_deep:
        values = _windowed(pixels, source, window)
        if findings:
            _warn_of_lost_contrast(pixels.values, values, source, window or (0, 2**16 - 1), findings)
    elif values.dtype == np.bool_:
        values = values * np.uint8(255)
    return np.ascontiguousarray(values) if pixels.is_colour else np.dstack([values] * 3)


def _windowed(pixels: Pixels, source: object, window: Window | None) -> np.ndarray:
    values = pixels.values
    if not np.isfinite(values).all():
        raise FileError(source, "holds numbers that are not finite; replace them")
    if window:
        return np.rint((values - np.float64(window[0])) * (255 / (window[1] - window[0]))).clip(0, 255).astype(np.uint8)
    if values.dtype.kind == "f":
        cure = "save it with 8 bits, or add `window: [lowest, highest]` or `normalise: scan` to dataset.yaml"
        raise FileError(source, f"floating-point pixels have no fixed range; {cure}")
    # All 16 bits, rounded just as for the runs that were stored without a window.
    return (values // np.float64(256) if pixels.is_colour else np.rint(values / 257)).clip(0, 255).astype(np.uint8)


def _warn_of_lost_contrast(
    stored: np.ndarray, read: np.ndarray, source: object, window: Window, findings: Findings
) -> None:
    levels = np.count_nonzero(np.bincount(read.ravel()))
    is_flattened = levels < FEWEST_LEVELS and len(np.unique(stored)) > 2 * levels
    if is_flattened or np.mean(stored > window[1]) > 0.5:
        findings.warn(
            source,
            f"loses its contrast, since {window[0]:g} is read as black and {window[1]:g} as white; "
            "add `window: [lowest, highest]` to dataset.yaml, or `normalise: scan` if each has a scale of its own",
            f"{stored.min():g} to {stored.max():g}, which leaves {levels} of 256 levels",
        )


def read_image(path: Path, window: Window | None = None, findings: Findings | None = None) -> np.ndarray:
    return as_rgb(read_pixels(path), path, window, findings)


def write_image(path: Path, pixels: np.ndarray, notes: Mapping[str, str] | None = None) -> None:
    """Write an image as PNG, with `notes` as its text."""
    text = PngImagePlugin.PngInfo()
    for key, note in (notes or {}).items():
        text.add_text(key, note)
    with atomic(path) as partial:
        Image.fromarray(pixels).save(partial, "PNG", pnginfo=text, compress_level=3)


def resize(pixels: np.ndarray, size: Size, *, nearest: bool = False) -> np.ndarray:
    """Resize RGB or one plane of any type that Pillow holds. By default it is bilinear, and antialiased."""
    if pixels.shape[: len(size)] == tuple(size):
        return pixels
    if len(size) > 2:  # within each slice of a volume, and then across them
        rows = np.stack([resize(one, size[1:], nearest=nearest).ravel() for one in pixels])
        return resize(rows, (size[0], rows.shape[1]), nearest=nearest).reshape(size)
    method = Image.Resampling.NEAREST if nearest else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(pixels).resize((size[1], size[0]), method))


def resize_channels(values: np.ndarray, size: Size) -> np.ndarray:
    """Resize (height, width, channels) floats. Each channel lies together in memory, as a network's does."""
    if values.shape[:-1] == tuple(size):
        return values
    resized = np.empty((values.shape[2], *size), np.float32)
    for channel, plane in zip(resized, np.moveaxis(values, 2, 0), strict=True):
        channel[:] = resize(plane, size)
    return np.moveaxis(resized, 0, 2)


def have_like_shape(first: Size, second: Size, largest_change: float = LARGEST_ASPECT_RATIO_CHANGE) -> bool:
    """Return whether the aspect ratios of two sizes differ by at most this factor."""
    change = (first[1] / first[0]) / (second[1] / second[0])
    return max(change, 1 / change) <= largest_change


def describe_sizes(own: Size, other: Size, noun: str) -> str:
    """Describe two sizes for a message, as in "4x3, but its image is 8x6"."""
    return f"{'x'.join(map(str, own[::-1]))}, but its {noun} is {'x'.join(map(str, other[::-1]))}"


class Picture(NamedTuple):
    name: str
    pixels: np.ndarray  # (height, width, 3) uint8, or (z, y, x, 3)
    values: np.ndarray | None = None  # (channels, height, width) floats, which a user's module gets in their place
    valid: np.ndarray | None = None  # where it has data, unless that is everywhere
    geometry: Geometry | None = None
    scaled: np.ndarray | None = None  # a scan as our networks get it: float16, upright, and with its channels last

    @property
    def size(self) -> Size:
        return self.pixels.shape[:-1]

    def as_input(self, size: Size | None) -> np.ndarray:
        """Return the image as it is stored for a network of this size. A volume's slices are resized only later."""
        if self.scaled is None:
            return resize(self.pixels, size or self.size)
        if size is None or len(self.size) == 3:
            return self.scaled
        return np.ascontiguousarray(resize_channels(self.scaled.astype(np.float32), size), np.float16)
