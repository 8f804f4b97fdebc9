"""The risk and the size of prediction sets, from each image's curves over the levels of a rule."""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Occasional, Sums

# Rules are compared at these risks, in percent. Shift is measured at the last.
RISKS = (5, 10)
CURVES, COUNTS = "sets.", "set_counts."

# An image's losses and sizes, each (parts, levels). A part is a class, or the whole truth. Its loss is NaN if absent.
Curves = tuple[np.ndarray, np.ndarray]


def guarantee_sums(curves: Curves | None) -> ImageStatistics:
    """Return one image's statistics at a guarantee's own levels."""
    if curves is None:
        return {}
    losses, sizes = (curve[:, 0] for curve in curves)
    names = ["risk"] if len(losses) == 1 else [f"risk_class_{number}" for number in range(len(losses))]
    held = {name: Occasional(float(loss)) for name, loss in zip(names, losses, strict=True) if not np.isnan(loss)}
    return {**held, "set_size": Occasional(float(sizes.sum()))}


def guarantee_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the risk and the set size. For classes, the risk is the mean of those of each class.

    Scores:
        risk, risk_class_<n>: The mean share of an image's truth that its set leaves out, over the images that hold an
            object or that class. For classes, `risk` is the mean of the others.
        set_size: The share of the image in the set, the classes for each pixel, or the width of the interval.
        missed_objects, false_objects_kept: The share of the true objects that the kept ones miss, and the number of
            false ones that are kept in a case.
    """
    of_classes = sorted((name for name in sums if name.startswith("risk_class_")), key=lambda name: (len(name), name))
    means = {name: sums[name][:, 0] / sums[name][:, 1] for name in ("risk", "set_size", *of_classes) if name in sums}
    scores = {"risk": _mean_of_parts(np.stack([means[name] for name in of_classes], 1))} if of_classes else {}
    return scores | means | _object_scores(sums)


def _object_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the mean over the classes of the share of objects that is missed, and the false ones kept in a case."""
    missed = [sums[name][:, 0] / sums[name][:, 1] for name in sums if name.startswith("missed_objects.")]
    scores = {"missed_objects": _mean_of_parts(np.stack(missed, 1))} if missed else {}
    false = sums.get("false_objects_kept")
    return scores if false is None else scores | {"false_objects_kept": false[:, 0] / false[:, 1]}


def _mean_of_parts(values: np.ndarray) -> np.ndarray:
    """Return the mean of each row, without the parts that are NaN."""
    return np.nansum(values, 1) / np.isfinite(values).sum(1)


def curve_sums(rule: str, curves: Curves | None, shape: tuple[int, int]) -> ImageStatistics:
    """Return an image's curves of this shape, and beside them whether it counts for each part's loss and size."""
    both = np.full((2, *shape), np.nan) if curves is None else np.stack(curves)
    return {CURVES + rule: np.nan_to_num(both), COUNTS + rule: np.isfinite(both[..., :1]).astype(float)}


def has_curves(sums: Sums) -> bool:
    return any(key.startswith(CURVES) for key in sums)


def _mean_curves(sums: Sums) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return each rule's mean losses and sizes, both shaped (resamples, parts, levels)."""
    found = {}
    for rule in (key.removeprefix(CURVES) for key in sums if key.startswith(CURVES)):
        curves = sums[CURVES + rule]
        counts = sums.get(COUNTS + rule)
        if counts is None:  # earlier releases stored one part, with a third row that counts the images
            curves, counts = curves[:, :2, None], curves[:, 2:, None]
        means = curves / counts
        found[rule] = means[:, 0], means[:, 1]
    return found


def _place_of(risk: float, losses: np.ndarray) -> np.ndarray:
    """Return where each curve of rising losses passes the risk, as a level's number with a fraction."""
    within = (losses <= risk).sum(-1) - 1
    low, high = _around(within, losses)
    fraction = np.divide(risk - low, high - low, out=np.zeros(low.shape), where=high > low)
    return np.where(within < 0, np.nan, within + fraction)


def _around(numbers: np.ndarray, curves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's value at its level's number and at the next."""
    both = np.stack([numbers, numbers + 1], -1).clip(0, curves.shape[-1] - 1)
    values = np.take_along_axis(curves, both, -1)
    return values[..., 0], values[..., 1]


def _at(places: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Return each curve at its place. Between two levels, that is what picking one of them at random would give."""
    numbers = np.nan_to_num(places).astype(int)
    low, high = _around(numbers, curves)
    return low + (places - numbers) * (high - low)


def _size_at(places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the size of the whole set, without any class that no image holds."""
    return np.where(np.isnan(places).all(1), np.nan, np.nansum(_at(places, sizes), 1))


def equal_risk_sizes(sums: Sums) -> dict[str, np.ndarray]:
    """Return each rule's set size at the levels that give every part the same risk.

    Scores:
        set_size_<n>_<rule>: Under `shift`, the size of a rule's sets at a risk of n percent, where n is {RISKS:or}.
            Lower is better.
        shifted_risk_<rule>, shifted_set_size_<rule>: The risk and the size on shifted images, of the sets that have a
            risk of 10% on the uncorrupted ones.
    """
    return {
        f"set_size_{percent}_{rule}": _size_at(_place_of(percent / 100, losses), sizes)
        for rule, (losses, sizes) in _mean_curves(sums).items()
        for percent in RISKS
    }


def fitted_places(sums: Sums) -> dict[str, np.ndarray]:
    """Return each rule's levels at which shift is measured."""
    return {rule: _place_of(RISKS[-1] / 100, losses) for rule, (losses, _) in _mean_curves(sums).items()}


def shifted_scores(sums: Sums, places: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return each rule's risk and set size at the levels that other images gave."""
    scores = {}
    for rule, (losses, sizes) in _mean_curves(sums).items():
        if rule in places:
            scores[f"shifted_risk_{rule}"] = _mean_of_parts(_at(places[rule], losses))
            scores[f"shifted_set_size_{rule}"] = _size_at(places[rule], sizes)
    return scores
