"""A temperature T divides a pixel's logits, and may differ from pixel to pixel."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy
from pydantic import Field

from denseuq.config.section import Section
from denseuq.data.images import resize
from denseuq.uncertainty.maps import Planes

# log T is linear between these logits. Beyond the last, a float32 probability is 1.
KNOTS = (-16, -10, -6, -3, 0, 3, 6, 10, 16)
LARGEST_LOG = 4
GRID = 48  # the side of the grid on which neighbourhoods are averaged
REACHES = {"near": 1.5, "far": 6}  # the widths of their Gaussians, in cells of that grid
FAINT = np.float32(1e-3)


def logits_of(probability: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (np.log(probability) - np.log1p(-np.minimum(probability, 1))).clip(KNOTS[0], KNOTS[-1])


def _decades(values: np.ndarray) -> np.ndarray:
    """Return a logarithm that runs from -1, for anything under a thousandth, to 1."""
    return np.log10(np.minimum(values, 1) + FAINT) / np.float32(1.5) + 1


def cues(planes: Planes) -> Iterator[tuple[str, np.ndarray]]:
    """Yield by name the planes that a temperature may read besides the logit. None depends on the image's size.

    The total map is not among them: it is the entropy of the mean, which the logit all but gives.
    """
    total = planes["total"]
    for name in "epistemic", "latent":
        if name in planes:
            yield name, _decades(planes[name] / (total + np.float32(1e-12)))
    if "noise" in planes:
        yield "noise", _decades(planes["noise"])
    coarse = resize(total, (GRID,) * len(total.shape))
    for name, reach in REACHES.items():
        yield name, resize(_decades(scipy.ndimage.gaussian_filter(coarse, reach, mode="nearest")), total.shape)
    whole = coarse.mean() / (planes["mean"].mean() + FAINT)
    yield "image", np.broadcast_to(_decades(whole), total.shape)


class Temperature(Section):
    """log T is `overall`, plus a function of the logit, plus a sum of cues with weights for each side of 0.5."""

    overall: float
    by_logit: tuple[float, ...] | None = Field(default=None, min_length=len(KNOTS), max_length=len(KNOTS))
    by_cue: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def inverse(self, planes: Planes) -> np.ndarray:
        """Return 1 / T at each pixel. `planes["mean"]` is the one probability that it goes by."""
        logits = logits_of(planes["mean"])
        log_t = np.full_like(logits, self.overall)
        if self.by_logit:
            log_t += np.interp(logits, KNOTS, self.by_logit)
        for name, cue in cues(planes) if self.by_cue else ():
            if name in self.by_cue:
                below, above = map(np.float32, self.by_cue[name])
                log_t += np.where(logits > 0, above, below) * cue
        return np.exp(-log_t.clip(-LARGEST_LOG, LARGEST_LOG))


def fit_temperature(
    logits: np.ndarray,
    margins: np.ndarray,
    weights: np.ndarray,
    *,
    ridge: float = 0,
    by_logit: bool = False,
    cue_values: Mapping[str, np.ndarray] | None = None,
) -> Temperature:
    """Return the temperature of least weighted NLL.

    The arrays have one row per pixel, and `ridge` penalises all coefficients but `overall`.
    """
    cue_values = cue_values or {}
    columns = [np.ones_like(logits)]
    if by_logit:
        columns += [np.interp(logits, KNOTS, hat) for hat in np.eye(len(KNOTS))]
    columns += [cue * side for cue in cue_values.values() for side in (logits <= 0, logits > 0)]
    overall, *rest = _least_nll(columns, np.ascontiguousarray(margins.T), weights / weights.sum(), ridge)
    knots, sides = (rest[: len(KNOTS)], rest[len(KNOTS) :]) if by_logit else (None, rest)
    by_cue = dict(zip(cue_values, zip(sides[::2], sides[1::2], strict=True), strict=True))
    return Temperature(overall=overall, by_logit=knots, by_cue=by_cue)


def _least_nll(columns: Sequence[np.ndarray], margins: np.ndarray, weights: np.ndarray, penalty: float) -> list[float]:
    """Return the coefficients of the columns whose sum, as log T, gives the least NLL.

    With m = margins / T, a pixel's NLL is log sum exp m. By log T, its slope is -E[m] and its curvature E[m] + Var[m],
    both under softmax(m).
    """
    from scipy.optimize import minimize

    design = np.array(columns, np.float64)
    ridge = penalty * (np.arange(len(columns)) > 0)

    def scaled(coefficients: np.ndarray) -> np.ndarray:
        return margins * np.exp(-(coefficients @ design).clip(-LARGEST_LOG, LARGEST_LOG))

    def nll(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        m = scaled(coefficients)
        value = weights @ scipy.special.logsumexp(m, 0) + ridge @ coefficients**2
        return value, design @ (-weights * (scipy.special.softmax(m, 0) * m).sum(0)) + 2 * ridge * coefficients

    def curvature(coefficients: np.ndarray) -> np.ndarray:
        m = scaled(coefficients)
        weighted = scipy.special.softmax(m, 0) * m
        mean = weighted.sum(0)
        square = (weighted * m).sum(0)
        return (design * (weights * (mean + square - mean**2))) @ design.T + np.diag(2 * ridge)

    start = np.zeros(len(columns))
    fitted = minimize(nll, start, jac=True, hess=curvature, method="trust-exact", options={"gtol": 1e-6, "maxiter": 50})
    return [round(float(value), 6) for value in fitted.x]
