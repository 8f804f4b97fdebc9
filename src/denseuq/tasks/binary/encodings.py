"""Masks come in several encodings, each of which is read as 0 (background) to 255 (object).

A folder's masks are read by the first of these rows that fits them all.

The masks hold | They are read as:
    Anything, with `foreground` or `foreground_colours`: Those values are the object
    Anything, with `instances`: Every value but 0 is the object
    Fractions up to 1/255: Background and object
    Other fractions from 0 to 1: Shares of the object, unless they are class numbers divided by 255
    0 and one other value in each file, or one colour on black or on a transparent layer: Background and object
    Black, white, and greys only along the edges: Shares of the object
    Black and white with a few stray pixels, or over {MOST_CLASS_LEVELS} levels of which some fill areas: Shares of the
        object, with a warning unless `graded` is declared
    Anything else, such as 0, 1 and 255: A problem

A palette is read by its indices, unless it is all grey or has black at another index than 0.

Shares are soft labels in training, and count as object above a half in scoring. With `graded`, the calibrators and the
scores of calibration use the shares themselves. Save votes from 0 to 255, and not as counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from denseuq.config.labels import Labels
from denseuq.data.contents import (
    Contents,
    as_labels,
    colour_codes,
    count_values,
    describe_values,
    format_values,
    is_among,
    is_grey,
    is_whole,
    shown_colours,
    stored_numbers,
    union,
    without_data,
)
from denseuq.data.pixels import STRETCHED, Pixels
from denseuq.errors import FileError

WHITES = (1, 255, 65535)
# Below this, a value that fills an area is a class number. The faintest vote in a graded benchmark mask is 21.
FAINTEST_GREY = 16
# Up to this many levels that fill areas may as well be classes. PASCAL-S has the votes of twelve people.
MOST_CLASS_LEVELS = 8
MOST_CLASSES_IN_A_FILE = 16
MOST_STRAYS = 0.01  # as a share of the object's pixels
HALF_PRECISION = 0.01  # the relative rounding of a mask in bfloat16
# Kinds of storage whose values have no order, and so cannot be shares.
UNORDERED = ("palette", "colour", "shapes")
# Grey masks saved as RGB carry compression noise in their channels: up to 14 levels in DUTS.
LARGEST_COLOUR_NOISE = 32


@dataclass(frozen=True)
class NonZero:
    """In this encoding, every value but 0 is the object."""

    def read(self, values: np.ndarray, source: object) -> np.ndarray:
        return (values != 0) * np.uint8(255)


@dataclass(frozen=True)
class Listed:
    foreground: tuple[int, ...]

    def read(self, values: np.ndarray, source: object) -> np.ndarray:
        return np.isin(values, self.foreground) * np.uint8(255)


@dataclass(frozen=True)
class Shares:
    """In this encoding, a value is a share of the object, out of `white`."""

    white: float

    def read(self, values: np.ndarray, source: object) -> np.ndarray:
        if self.white == 255 and values.dtype == np.uint8:
            return values
        return np.rint(values * (255 / self.white)).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Unrecognised:
    mistake: str
    culprits: frozenset[object]

    def read(self, values: np.ndarray, source: object) -> np.ndarray:
        """Raise for a culprit. Any other file is read only so that its own problems are found."""
        if source in self.culprits:
            raise FileError(source, self.mistake)
        return NonZero().read(values, source)


Encoding = NonZero | Listed | Shares | Unrecognised


def encoding_of(files: Sequence[Contents], labels: Labels) -> Encoding:
    """Return the first encoding that fits all of these masks, which are stored in one way."""
    storage = files[0].storage
    values = union(file.values for file in files)
    white = white_of(values) if storage not in UNORDERED else None
    if labels.instances:
        return NonZero()
    if labels.foreground or labels.foreground_colours:
        return Listed(labels.foreground or tuple(colour_codes(labels.foreground_colours or ()).tolist()))
    if white and not labels.graded and (divided := _divided_by_255(files, values)):
        return divided
    if labels.graded and white and 1 < values.max(initial=0) < FAINTEST_GREY:
        mistake = (
            f"the masks hold {describe_values(values)}, which seem to count votes. Save each pixel's share of the "
            "votes, from 0 to 255"
        )
        return Unrecognised(mistake, frozenset(file.source for file in files if file.values.any()))
    if white and (labels.graded or not is_whole(values)):
        return Shares(white)
    if storage == "shapes" or all(has_one_object_value(file.values) for file in files):
        return NonZero()
    numbered = list(filter(has_class_numbers, files))
    if white and not numbered and (top := _white_among_greys(files, values, white)):
        return Shares(top)
    culprits = numbered or [file for file in files if not has_one_object_value(file.values)]
    found = union(file.values for file in culprits) if len(values) > MOST_CLASSES_IN_A_FILE else values
    return Unrecognised(_what_would_settle(found, storage, white), frozenset(file.source for file in culprits))


def _divided_by_255(files: Sequence[Contents], values: np.ndarray) -> Encoding | None:
    """Return the encoding of masks whose small whole numbers were divided by 255, as torchvision's ToTensor does."""
    if is_whole(values):
        return None
    if np.isclose(values[-1] * 255, 1, atol=HALF_PRECISION):
        return Shares(float(values[-1]))
    culprits = frozenset(file.source for file in files if _has_divided_class_numbers(file))
    if not culprits:
        return None
    levels = np.unique(np.rint(values * 255))
    mistake = (
        f"the masks hold {describe_values(levels)} divided by 255, which may be class numbers. "
        "Do not divide them, and name a void with ignore_index"
    )
    return Unrecognised(mistake, culprits)


def _has_divided_class_numbers(file: Contents) -> bool:
    levels = np.rint(file.values * 255)
    if len(levels) > MOST_CLASSES_IN_A_FILE or not np.allclose(file.values * 255, levels, HALF_PRECISION):
        return False
    faint = (file.values > 0) & (levels < FAINTEST_GREY)
    return bool(faint[-1:].any() or np.isin(file.values[faint], file.areas).any())


def white_of(values: np.ndarray) -> int | None:
    """Return the value that stands for 1, or None if the values cannot be shares."""
    whites = WHITES if is_whole(values) else (1,)
    return next((white for white in whites if values.min(initial=0) >= 0 and values.max(initial=0) <= white), None)


def has_one_object_value(values: np.ndarray) -> bool:
    others = values[values != 0]
    return not others.size or bool(0 < others.min() == others.max() and is_whole(others))


def has_class_numbers(file: Contents) -> bool:
    is_few = 2 < len(file.values) <= MOST_CLASSES_IN_A_FILE
    return is_few and is_whole(file.values) and bool(((file.areas > 0) & (file.areas < FAINTEST_GREY)).any())


def mid_greys(shares: np.ndarray) -> np.ndarray:
    return (shares >= FAINTEST_GREY / 255) & (shares <= 1 - FAINTEST_GREY / 255)


def _white_among_greys(files: Sequence[Contents], values: np.ndarray, white: int) -> int | None:
    """Return the object's value if the others are greys between it and black, or else None."""
    areas = union(file.areas for file in files)
    if areas[areas > 0].tolist() == [values[-1]] and values[-1] >= FAINTEST_GREY:  # a dim object with soft edges
        white = int(values[-1])
    shares = values / white
    if mid_greys(shares[[0, -1]]).any() or not shares[0] < 0.5 < shares[-1]:
        return None
    are_strays = sum(file.between for file in files) <= MOST_STRAYS * sum(file.highest for file in files)
    if are_strays and np.isin(areas, values[[0, -1]]).all():
        return white
    # Soft edges, compression and votes all leave greys on both sides of a half. Class numbers crowd near 0.
    darker, lighter = int((shares[1:-1] < 0.5).sum()), int((shares[1:-1] >= 0.5).sum())
    may_be_classes = len(values) <= MOST_CLASS_LEVELS and mid_greys(areas / white).any()
    return white if 0 < darker <= 3 * lighter and not may_be_classes else None


def _what_would_settle(values: np.ndarray, storage: str, white: int | None) -> str:
    """Return the message for masks of an unclear encoding, with the lines of dataset.yaml that would settle it."""
    if not is_whole(values):
        return f"the masks hold fractions from {values[0]:.4g} to {values[-1]:.4g}; save shares from 0 to 1"
    # In a palette a number would mean an index.
    in_colour = storage in ("colour", "picture")
    objects = values[values > 0]
    # A void is usually negative, the type's highest value, or the grey between background and object.
    void = values[0] if values[0] < 0 else values[-1]
    void = values[1] if len(values) == 3 and values[1] in (127, 128) else void
    objects = objects[objects != void] if len(values) > 2 else objects[-1:]
    void_text = format_values([void], in_colour)[0]
    examples = ", ".join(format_values(objects[-3:], in_colour))
    object_key, void_key = ("foreground_colours", "ignore_colour") if in_colour else ("foreground", "ignore_index")
    lines = [f"`{object_key}: [{examples}]` names the object"]
    if len(values) > 2 or void < 0:
        flag = "" if in_colour else " (or --ignore-index)"
        lines.insert(0, f"`{void_key}: {void_text}`{flag} says that {void_text} has no label")
    if len(values) > MOST_CLASSES_IN_A_FILE and values[0] >= 0:
        lines.append("`instances: true` says that every value but 0 is an object")
    if white and mid_greys(values / white).any() and values[-1] > white / 2:
        lines.append("`graded: true` reads greys as shares of the object")
    kind = "several colours" if in_colour else "values that may be class numbers"
    return (
        f"the masks hold {kind} ({describe_values(values, in_colour)}), so it is unclear what the object is. "
        f"Add a line to dataset.yaml: {'; '.join(lines)}. For classes, use --task multiclass"
    )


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
    # A mask that calls its white no data would have no object.
    if (missing := without_data(pixels)) is not None and (pixels.no_data != 255 or (pixels.values == 1).any()):
        labelled &= ~missing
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
