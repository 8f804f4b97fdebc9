"""This module tells which values a file of labels holds. A colour is one number here, and a grey is its level."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from denseuq.data.pixels import Pixels
from denseuq.errors import FileError
from denseuq.planes import occurrences

COLOUR = 1 << 24  # sets a colour apart from any grey
MOST_LISTED, MOST_KEPT = 12, 1024


@dataclass(frozen=True)
class Contents:
    source: object
    storage: str  # a type of number, or palette, picture (a palette read by its greys), colour, alpha or shapes
    values: np.ndarray  # distinct and sorted. Of very many, an even sample with both ends
    areas: np.ndarray  # those that fill areas, as labels do and as the greys along an edge do not
    highest: int  # how many pixels have the highest value
    between: int  # how many have neither that nor the lowest
    ignored: int
    pixels: int


def contents_of(source: object, storage: str, plane: np.ndarray, labelled: np.ndarray) -> Contents:
    """Summarise the labelled pixels of a plane. A value fills an area if a quarter of its pixels lie inside one."""
    values, counts = count_values(plane if labelled.all() else plane[labelled])
    inside = [slice(1, -1) if side > 1 or plane.ndim == 2 else slice(None) for side in plane.shape]
    middle = plane[*inside]
    inner = labelled[*inside].copy()
    for axis in np.flatnonzero(np.greater(plane.shape, 1)):
        for beside in slice(None, -2), slice(2, None):
            inner &= middle == plane[*inside[:axis], beside, *inside[axis + 1 :]]
    filled, inner_counts = count_values(middle[inner])
    areas = filled[4 * inner_counts >= counts[np.searchsorted(values, filled)]]
    if len(values) > MOST_KEPT:
        values = values[np.linspace(0, len(values) - 1, MOST_KEPT).astype(int)]
    highest = int(counts[-1:].sum())
    between = int(counts[1:-1].sum())
    return Contents(source, storage, values, areas[:MOST_KEPT], highest, between, int((~labelled).sum()), plane.size)


def count_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values, and how often each occurs."""
    if values.dtype not in (np.bool_, np.uint8, np.uint16):
        return np.unique(values, return_counts=True)
    counts = occurrences(values, int(values.max(initial=0)) + 1)  # many times faster than sorting
    return np.flatnonzero(counts), counts[counts > 0]


def is_among(values: np.ndarray, few: Sequence[int]) -> np.ndarray:
    """Return where the values are one of a few, which for so few is quicker than `numpy.isin`."""
    found = np.zeros(values.shape, bool)
    for value in few:
        found |= values == value
    return found


def union(arrays: Iterable[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, int), *arrays]))


def is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or np.array_equal(values, np.rint(values))


def as_labels(pixels: Pixels, source: object) -> Pixels:
    """Return pixels that are finite and have any colours in 8 bits, or raise if they cannot be labels."""
    if pixels.no_data is not None and np.isnan(pixels.no_data):
        pixels = replace(pixels, values=np.where(np.isnan(pixels.values), -1, pixels.values), no_data=-1)
    if pixels.values.dtype.kind == "f" and not np.isfinite(pixels.values).all():
        raise FileError(source, "holds numbers that are not finite; replace them, if need be by an `ignore_index`")
    if _is_one_hot(pixels):
        raise FileError(source, "holds four one-hot planes, not colours with transparency; save their argmax")
    if not pixels.is_colour or pixels.values.dtype == np.uint8:
        return pixels
    if is_grey(pixels.values):
        return replace(pixels, values=pixels.values[..., 0])
    if not (is_whole(pixels.values) and 0 <= pixels.values.min() <= pixels.values.max() <= 255):
        raise FileError(source, "holds colours of more than 8 bits; save one plane of numbers")
    return replace(pixels, values=pixels.values.astype(np.uint8))


def without_data(pixels: Pixels) -> np.ndarray | None:
    """Return where a file of labels marks no data. A tag that names 0 does not count, since 0 is the background."""
    if pixels.valid is not None:
        return ~pixels.valid
    return stored_numbers(pixels) == pixels.no_data if pixels.no_data else None


def _is_one_hot(pixels: Pixels) -> bool:
    """Return whether each pixel is set in just one of four channels, of which the last was taken for transparency."""
    if pixels.alpha is None or pixels.values.max() not in (1, 255) or not pixels.is_colour:
        return False
    return bool((np.count_nonzero(pixels.values, axis=2) + (pixels.alpha > 0) == 1).all() and pixels.alpha.any())


def is_grey(colours: np.ndarray) -> bool:
    return bool((colours[..., 0] == colours[..., 1]).all() and (colours[..., 0] == colours[..., 2]).all())


def colour_codes(colours: ArrayLike) -> np.ndarray:
    """Return one number for each colour: a grey's level, or else `COLOUR` with the three levels packed in."""
    red, green, blue = np.moveaxis(np.asarray(colours, np.int32)[..., :3], -1, 0)
    return np.where((red == green) & (red == blue), red, COLOUR | red << 16 | green << 8 | blue)


def shown_colours(pixels: Pixels) -> np.ndarray:
    """Return the colour code that each pixel shows. What is transparent is black."""
    if pixels.palette is not None:
        return (colour_codes(pixels.palette) * (pixels.palette[:, 3] > 0))[pixels.values]
    codes = colour_codes(pixels.values) if pixels.is_colour else pixels.values
    codes = codes * np.uint8(255) if codes.dtype == np.bool_ else codes
    # Some writers leave the fourth channel at 0 all over.
    return codes if pixels.alpha is None or not pixels.alpha.any() else codes * (pixels.alpha > 0)


def stored_numbers(pixels: Pixels) -> np.ndarray:
    """Return the number that each pixel stores, which in a palette is its index."""
    return shown_colours(pixels) if pixels.is_colour else pixels.values


def as_colour(code: int) -> str:
    levels = (code >> 16 & 255, code >> 8 & 255, code & 255) if code >= COLOUR else (code,) * 3
    return f"[{', '.join(map(str, levels))}]"


def format_values(values: Iterable[float], as_colours: bool = False) -> list[str]:
    """Return each number, or with `as_colours` each colour code, as the text that dataset.yaml takes for it."""
    return [as_colour(int(value)) if as_colours else f"{value:.10g}" for value in np.asarray(list(values), float)]


def describe_values(values: np.ndarray, as_colours: bool = False) -> str:
    """List sorted values for a message, or sum them up if they are many."""
    if len(values) > MOST_LISTED:
        first, last = format_values(values[[0, -1]], as_colours)
        return f"over {MOST_LISTED} colours" if as_colours else f"over {MOST_LISTED} values from {first} to {last}"
    return ", ".join(format_values(values, as_colours))


def describe_share(part: int, whole: int) -> str:
    """Describe a share of the pixels for a message."""
    percent = 100 * part / max(whole, 1)
    return "under 1% of pixels" if 0 < percent < 1 else f"{percent:.0f}% of pixels"


def plain_name(name: str) -> str:
    """Return a class's name without its case and its separators, in which tools differ."""
    return " ".join(name.replace("_", " ").replace("-", " ").casefold().split())
