"""Relative depth is laid onto the truth by a least-squares scale and shift (Ranftl et al., 2020)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from denseuq.uncertainty.maps import Planes

SMALLEST = 1e-6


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
            aligned = laid_onto({"mean": predicted}, predicted, true, form, np.inf)["mean"]
            errors[number] += np.mean(np.abs(aligned - true) / true)
            reversals[number] += np.sign(-_scale_and_shift(predicted, true, form)[0])
    return FORMS[np.lexsort((errors, reversals > 0))[0]]


def laid_onto(planes: Planes, predicted: np.ndarray, true: np.ndarray, form: Form, cap: float) -> Planes:
    """Return the planes in metres, by a fit of `predicted` to `true`, which hold the scored pixels.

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
