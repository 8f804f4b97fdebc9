"""Masks come in several encodings, each of which is read as 0 (background) to 255 (object)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.contents import Contents, colour_codes, describe_values, format_values, is_whole, union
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
    if labels.foreground or labels.foreground_colours:
        return Listed(labels.foreground or tuple(colour_codes(labels.foreground_colours or ()).tolist()))
    if white and not labels.graded and (divided := _divided_by_255(files, values)):
        return divided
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
    if white and mid_greys(values / white).any() and values[-1] > white / 2:
        lines.append("`graded: true` reads greys as shares of the object")
    kind = "several colours" if in_colour else "values that may be class numbers"
    return (
        f"the masks hold {kind} ({describe_values(values, in_colour)}), so it is unclear what the object is. "
        f"Add a line to dataset.yaml: {'; '.join(lines)}. For classes, use --task multiclass"
    )
