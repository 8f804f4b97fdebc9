"""This module reduces a mask's file to one number for each pixel. The whole folder decides what they mean."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from denseuq.config.labels import Labels
from denseuq.data.contents import (
    as_labels,
    colour_codes,
    count_values,
    is_among,
    is_grey,
    shown_colours,
    stored_numbers,
)
from denseuq.data.pixels import STRETCHED, Pixels
from denseuq.errors import FileError
from denseuq.tasks.binary.encodings import FAINTEST_GREY, MOST_CLASS_LEVELS

# Grey masks saved as RGB carry compression noise in their channels: up to 14 levels in DUTS.
LARGEST_COLOUR_NOISE = 32


class Plane(NamedTuple):
    storage: str
    values: np.ndarray
    labelled: np.ndarray


def plane_of(pixels: Pixels, labels: Labels, source: object) -> Plane:
    """Return how a mask is stored, the number that counts at each pixel, and which pixels are labelled."""
    pixels = as_labels(pixels, source)
    if pixels.stretched and (labels.ignored or labels.foreground):
        raise FileError(source, STRETCHED)
    labelled = ~is_among(stored_numbers(pixels), labels.ignored) if labels.ignored else np.ones(pixels.size, bool)
    if labels.ignore_colour:
        labelled &= shown_colours(pixels) != colour_codes(labels.ignore_colour)
    if labels.foreground_colours:
        return Plane("colour", shown_colours(pixels), labelled)
    if pixels.values.dtype == np.bool_ and 255 in (labels.foreground or ()):
        pixels = replace(pixels, values=shown_colours(pixels))
    if pixels.palette is None:
        return Plane(*_shown(pixels, labelled), labelled)
    if labels.foreground or not _is_a_picture(pixels.palette, count_values(pixels.values[labelled])[0]):
        return Plane("palette", pixels.values, labelled)
    storage, shown = _shown(pixels.as_shown(), labelled)
    return Plane("picture" if storage == "uint8" else storage, shown, labelled)


def _is_a_picture(palette: np.ndarray, used: np.ndarray) -> bool:
    """Return whether a palette only packs a picture. Index 0 is then not always the background."""
    if len(used) > 1 and (palette[used] == palette[used[0]]).all():  # it was saved without its colours
        return False
    is_black = (palette[:, :3].max(1) < FAINTEST_GREY) | (palette[:, 3] == 0)
    has_black_elsewhere = not is_black[0] and is_black[used].any()
    return bool(is_grey(palette) or (len(used) > 2 and is_grey(palette[used])) or has_black_elsewhere)


def _shown(pixels: Pixels, labelled: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the kind of storage, and what each pixel shows: its alpha, its grey or its colour code."""
    values, alpha = pixels.values, pixels.alpha
    if alpha is not None and alpha.min() < 255:
        painted = values[labelled & (alpha > 0)] if alpha.any() else values[labelled]
        if (painted == painted[:1]).all() and (alpha.min() < alpha.max() or not alpha.any()):
            return "alpha", alpha  # one colour, painted on a transparent layer
    if not pixels.is_colour:
        return values.dtype.name, values if alpha is None else shown_colours(pixels)
    codes = shown_colours(pixels)
    if codes[labelled].max(initial=0) <= 255:
        return "uint8", codes.astype(np.uint8)
    # A few dull colours are labels, and not noise, unless they include white.
    used = count_values(codes[labelled])[0]
    is_varied = len(used) > MOST_CLASS_LEVELS or (values.max() > 255 - FAINTEST_GREY and np.count_nonzero(used) > 1)
    if is_varied and np.ptp(values, axis=2).max() <= LARGEST_COLOUR_NOISE:
        return "uint8", np.asarray(Image.fromarray(values).convert("L")) * (codes > 0)
    return "colour", codes
