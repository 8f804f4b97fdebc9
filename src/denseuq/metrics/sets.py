"""The risk and the size of prediction sets, from each image's curves over the levels of a rule."""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Occasional, Sums

# Rules are compared at these risks, in percent. Shift is measured at the last.
RISKS = (5, 10)
CURVES = "sets."


def guarantee_sums(curves: tuple[np.ndarray, np.ndarray] | None) -> ImageStatistics:
    """At a guarantee's one level."""
    if curves is None:
        return {}
    return {name: Occasional(float(curve[0])) for name, curve in zip(("risk", "set_size"), curves, strict=True)}


def guarantee_scores(sums: Sums) -> dict[str, np.ndarray]:
    with np.errstate(invalid="ignore"):
        return {name: sums[name][:, 0] / sums[name][:, 1] for name in ("risk", "set_size") if name in sums}


def curve_sums(rule: str, curves: tuple[np.ndarray, np.ndarray] | None, levels: int) -> ImageStatistics:
    """The last row counts the images that have labels."""
    return {CURVES + rule: np.zeros((3, levels)) if curves is None else np.stack([*curves, np.ones(levels)])}


def has_curves(sums: Sums) -> bool:
    return any(key.startswith(CURVES) for key in sums)


def _mean_curves(sums: Sums) -> dict[str, np.ndarray]:
    """By rule: (resamples, loss or size, levels)."""
    with np.errstate(invalid="ignore"):
        return {k.removeprefix(CURVES): v[:, :2] / v[:, 2:] for k, v in sums.items() if k.startswith(CURVES)}


def _place_of(risk: float, losses: np.ndarray) -> np.ndarray:
    """Where each row of rising losses passes the risk, as a level's number with a fraction."""
    rows, last = np.arange(len(losses)), losses.shape[1] - 1
    within = (losses <= risk).sum(1) - 1
    low, high = losses[rows, within], losses[rows, np.minimum(within + 1, last)]
    fraction = np.divide(risk - low, high - low, out=np.zeros(len(rows)), where=high > low)
    return np.where(within < 0, np.nan, within + fraction)


def _at(places: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Between two levels it is what picking one of them at random would give."""
    return np.array([np.interp(place, range(len(row)), row) for place, row in zip(places, curves, strict=True)])


def equal_risk_sizes(sums: Sums) -> dict[str, np.ndarray]:
    return {
        f"set_size_{percent}_{rule}": _at(_place_of(percent / 100, curves[:, 0]), curves[:, 1])
        for rule, curves in _mean_curves(sums).items()
        for percent in RISKS
    }


def fitted_places(sums: Sums) -> dict[str, np.ndarray]:
    return {rule: _place_of(RISKS[-1] / 100, curves[:, 0]) for rule, curves in _mean_curves(sums).items()}


def shifted_scores(sums: Sums, places: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """With the levels that other images gave."""
    return {
        f"shifted_{name}_{rule}": _at(places[rule], curves[:, row])
        for rule, curves in _mean_curves(sums).items()
        for row, name in enumerate(("risk", "set_size"))
        if rule in places
    }
