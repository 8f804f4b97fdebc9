"""Relative depth, laid onto the truth by a least-squares scale and shift (Ranftl et al., 2020)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from denseuq.uncertainty.maps import Planes

SMALLEST = 1e-6


class Form(NamedTuple):
    """scale * prediction ** of_prediction + shift = depth ** of_depth"""

    formula: str
    of_prediction: int
    of_depth: int


FORMS = (
    Form("1 / depth = scale * prediction + shift", 1, -1),  # MiDaS's, for a prediction of inverse depth
    Form("1 / depth = scale / prediction + shift", -1, -1),  # the same, after the prediction was inverted
    Form("depth = scale * prediction + shift", 1, 1),
)


def best_form(examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Form:
    """One for the whole set, from pairs of predicted and true values. A form that would reverse them is out."""
    errors, reversals = np.zeros(len(FORMS)), np.zeros(len(FORMS))
    for predicted, true in examples:
        for number, form in enumerate(FORMS if true.size else ()):
            aligned = laid_onto({"mean": predicted}, predicted, true, form, np.inf)["mean"]
            errors[number] += np.mean(np.abs(aligned - true) / true)
            reversals[number] += np.sign(-_fitted(predicted, true, form)[0])
    return FORMS[np.lexsort((errors, reversals > 0))[0]]


def laid_onto(planes: Planes, predicted: np.ndarray, true: np.ndarray, form: Form, cap: float) -> Planes:
    """The fit is to the scored pixels. Without a `cap`, no depth lies beyond the farthest of them."""
    if not true.size:
        return planes
    (scale, shift), given = _fitted(predicted, true, form), _raised(planes["mean"], form.of_prediction)
    farthest = cap if np.isfinite(cap) else float(true.max())
    depth = scale * given + shift
    depth = 1 / np.maximum(depth, 1 / farthest) if form.of_depth < 0 else np.minimum(depth, farthest)
    # A variance grows with the square of the slope.
    slope = scale * (given**2 if form.of_prediction < 0 else 1) * (depth**2 if form.of_depth < 0 else 1)
    most = np.finfo(np.float32).max
    maps = {name: np.minimum(plane * slope**2, most) for name, plane in planes.items() if name != "mean"}
    maps |= {"novelty": planes["novelty"]} if "novelty" in planes else {}  # which is no variance
    return {name: plane.astype(np.float32) for name, plane in ({"mean": depth} | maps).items()}


def _fitted(predicted: np.ndarray, true: np.ndarray, form: Form) -> tuple[float, float]:
    """A constant prediction gets a scale of 0."""
    given, wanted = _raised(predicted, form.of_prediction), _raised(true, form.of_depth)
    scale = np.mean((given - given.mean()) * wanted) / given.var() if np.ptp(given) else 0
    return float(scale), float(wanted.mean() - scale * given.mean())


def _raised(values: np.ndarray, power: int) -> np.ndarray:
    values = values.astype(np.float64)
    return values if power > 0 else 1 / np.maximum(values, SMALLEST)
