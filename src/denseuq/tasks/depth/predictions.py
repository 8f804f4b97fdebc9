"""This module reads predicted depth from files, and lays relative depth onto the truth."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.findings import Findings
from denseuq.errors import FileError
from denseuq.tasks.depth.targets import USUAL_SCALES, DepthTargets, is_at_maximum, kind_of, stored_depths
from denseuq.uncertainty.maps import Planes

SMALLEST = 1e-6


def depth_reader(targets: DepthTargets, is_relative: bool, findings: Findings) -> Callable[[Path], np.ndarray]:
    """Return the function that reads a prediction in metres or, if it is relative, as stored."""

    def read(path: Path) -> np.ndarray:
        values = stored_depths(path)
        if is_relative:
            return values.astype(np.float32)
        kind = kind_of(values)
        # A declared scale is the targets'. It says nothing of floats if they are whole numbers, or the reverse.
        is_like_the_targets = (kind == "floating-point") == ("floating-point" in targets.kinds)
        scale = targets.scale_of(kind) if is_like_the_targets else USUAL_SCALES[kind]
        if not scale:
            raise FileError(path, "8-bit depth has no usual unit; give --depth-scale, or --align if it is relative")
        if kind != "8-bit" and is_at_maximum(values).any():
            findings.warn(path, "holds its type's highest value, which is scored as a depth")
        findings.read_as.append(f"predictions: {kind}, with {scale:g} as one metre")
        return values.astype(np.float32) / np.float32(scale)

    return read


class Form(NamedTuple):
    """A form says that scale * prediction ** of_prediction + shift = depth ** of_depth."""

    formula: str
    of_prediction: int
    of_depth: int


FORMS = (
    Form("1 / depth = scale * prediction + shift", 1, -1),  # MiDaS's, for a prediction of inverse depth
    Form("1 / depth = scale / prediction + shift", -1, -1),  # the same, after the prediction was inverted
    Form("depth = scale * prediction + shift", 1, 1),
)


def best_form(examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Form:
    """Return the form that best fits a whole set's pairs of predicted and true values, without reversing them."""
    errors, reversals = np.zeros(len(FORMS)), np.zeros(len(FORMS))
    for predicted, true in examples:
        for number, form in enumerate(FORMS if true.size else ()):
            aligned = align_depth({"mean": predicted}, predicted, true, form, np.inf)["mean"]
            errors[number] += np.mean(np.abs(aligned - true) / true)
            reversals[number] += np.sign(-_scale_and_shift(predicted, true, form)[0])
    return FORMS[np.lexsort((errors, reversals > 0))[0]]


def align_depth(planes: Planes, predicted: np.ndarray, true: np.ndarray, form: Form, cap: float) -> Planes:
    """Return the planes in metres, by a fit of the scored pixels of `predicted` to `true` (Ranftl et al., 2020).

    Without a `cap`, no depth lies beyond the farthest of those.
    """
    if not true.size:
        return planes
    scale, shift = _scale_and_shift(predicted, true, form)
    given = _raised(planes["mean"], form.of_prediction)
    farthest = cap if np.isfinite(cap) else float(true.max())
    depth = scale * given + shift
    depth = 1 / np.maximum(depth, 1 / farthest) if form.of_depth < 0 else np.minimum(depth, farthest)
    # A variance grows with the square of the slope.
    slope = scale * (given**2 if form.of_prediction < 0 else 1) * (depth**2 if form.of_depth < 0 else 1)
    most = np.finfo(np.float32).max
    maps = {name: np.minimum(plane * slope**2, most) for name, plane in planes.items() if name != "mean"}
    if "novelty" in planes:  # which is no variance
        maps["novelty"] = planes["novelty"]
    return {name: plane.astype(np.float32) for name, plane in ({"mean": depth} | maps).items()}


def _scale_and_shift(predicted: np.ndarray, true: np.ndarray, form: Form) -> tuple[float, float]:
    """Return the least-squares scale and shift. A constant prediction gets a scale of 0."""
    given, wanted = _raised(predicted, form.of_prediction), _raised(true, form.of_depth)
    scale = np.mean((given - given.mean()) * wanted) / given.var() if np.ptp(given) else 0
    return float(scale), float(wanted.mean() - scale * given.mean())


def _raised(values: np.ndarray, power: int) -> np.ndarray:
    values = values.astype(np.float64)
    return values if power > 0 else 1 / np.maximum(values, SMALLEST)
