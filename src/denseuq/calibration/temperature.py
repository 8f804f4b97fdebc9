"""p' = sigmoid(logit / T). T is positive, so every pixel stays on its side of a half."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pydantic import Field
from scipy.special import expit

from denseuq.config.section import Section

# log T is linear between these logits. Beyond the last, a float32 probability is 1.
KNOTS = (-16, -10, -6, -3, 0, 3, 6, 10, 16)
LARGEST_LOG = 4


def logits_of(probability: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return (np.log(probability) - np.log1p(-probability)).clip(KNOTS[0], KNOTS[-1])


def on_its_side(calibrated: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """As float32. Rounding must not carry a pixel onto a half."""
    half = np.float32(0.5)
    below, above = np.nextafter(half, np.array([0, 1], np.float32))
    calibrated = calibrated.astype(np.float32)
    np.maximum(calibrated, above, out=calibrated, where=probability > half)
    return np.minimum(calibrated, below, out=calibrated, where=probability < half)


class Temperature(Section):
    """log T = `overall` + a function of the logit + a weighted sum of cues, with weights for each side of a half."""

    overall: float
    by_logit: tuple[float, ...] | None = Field(default=None, min_length=len(KNOTS), max_length=len(KNOTS))
    by_cue: dict[str, tuple[float, float]] = Field(default_factory=dict)

    def apply(self, probability: np.ndarray, cues: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
        logits = logits_of(probability)
        log_t = np.full_like(logits, self.overall)
        if self.by_logit:
            log_t += np.interp(logits, KNOTS, self.by_logit)
        for name, cue in cues:
            if name in self.by_cue:
                background, foreground = map(np.float32, self.by_cue[name])
                log_t += np.where(logits > 0, foreground, background) * cue
        return on_its_side(expit(logits * np.exp(-log_t.clip(-LARGEST_LOG, LARGEST_LOG))), probability)


def fit_temperature(
    logits: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    *,
    ridge: float = 0,
    by_logit: bool = False,
    cues: Mapping[str, np.ndarray] | None = None,
) -> Temperature:
    """The least weighted NLL. The arrays hold one value per pixel, and `ridge` penalises all but `overall`."""
    cues = cues or {}
    columns = [np.ones_like(logits)]
    columns += [np.interp(logits, KNOTS, hat) for hat in np.eye(len(KNOTS))] if by_logit else []
    columns += [cue * side for cue in cues.values() for side in (logits <= 0, logits > 0)]
    overall, *rest = _least_nll(columns, np.where(truth, logits, -logits), weights / weights.sum(), ridge)
    knots, sides = (rest[: len(KNOTS)], rest[len(KNOTS) :]) if by_logit else (None, rest)
    return Temperature(
        overall=overall, by_logit=knots, by_cue=dict(zip(cues, zip(sides[::2], sides[1::2], strict=True), strict=True))
    )


def _least_nll(columns: Sequence[np.ndarray], margins: np.ndarray, weights: np.ndarray, penalty: float) -> list[float]:
    from scipy.optimize import minimize

    design, ridge = np.array(columns, np.float64), penalty * (np.arange(len(columns)) > 0)

    def scaled(coefficients: np.ndarray) -> np.ndarray:
        return margins * np.exp(-(coefficients @ design).clip(-LARGEST_LOG, LARGEST_LOG))

    def nll(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        m = scaled(coefficients)
        value = weights @ np.logaddexp(0, -m) + ridge @ coefficients**2
        return value, design @ (weights * m * expit(-m)) + 2 * ridge * coefficients

    def curvature(coefficients: np.ndarray) -> np.ndarray:
        m = scaled(coefficients)
        return (design * (weights * m * expit(-m) * (m * expit(m) - 1))) @ design.T + np.diag(2 * ridge)

    start = np.zeros(len(columns))
    fitted = minimize(nll, start, jac=True, hess=curvature, method="trust-exact", options={"gtol": 1e-6, "maxiter": 50})
    return [round(float(value), 6) for value in fitted.x]
