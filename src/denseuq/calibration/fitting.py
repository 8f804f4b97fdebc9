"""Fitting every calibrator of a probability map to a sample of validation pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from denseuq.calibration.features import Planes, cues
from denseuq.calibration.temperature import fit_temperature, logits_of

PIXELS = 1000  # per image
# The chance of a sure and right pixel being drawn, beside that of the most uncertain.
SURE_CHANCE = 0.02
# In nats per pixel, over the number of images. One wholly missed object can otherwise bend a temperature.
RIDGE = 0.03

Sample = dict[str, np.ndarray]


def sample_pixels(planes: Planes, mask: np.ndarray, rng: np.random.Generator) -> Sample:
    """Most of the loss lies in a few pixels, so those are drawn more often and weighted less."""
    chance = (SURE_CHANCE + planes["total"] + 4 * np.abs(planes["mean"] - mask)).ravel().astype(np.float64)
    chance /= chance.sum()
    drawn = rng.choice(mask.size, PIXELS, p=chance)
    values = {"logits": logits_of(planes["mean"]), "truth": mask, **dict(cues(planes))}
    return {"weights": 1 / (chance[drawn] * mask.size)} | {name: plane.flat[drawn] for name, plane in values.items()}


def fit_calibrators(samples: Sequence[Sample]) -> dict[str, Any]:
    """As fields of `Calibration`."""
    pooled = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
    pixels = pooled.pop("logits").astype(np.float64), pooled.pop("truth"), pooled.pop("weights")
    ridge, varying = RIDGE / len(samples), {name: cue for name, cue in pooled.items() if np.ptp(cue) > 0}
    return {
        "smoothing": _fit_smoothing(*pixels),
        "temperatures": {
            "temperature": fit_temperature(*pixels),
            "logit": fit_temperature(*pixels, ridge=ridge, by_logit=True),
            "dense": fit_temperature(*pixels, ridge=ridge, by_logit=True, cues=varying),
        },
    }


def _fit_smoothing(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    from scipy.optimize import minimize_scalar

    right = expit(np.where(truth, logits, -logits))
    fitted = minimize_scalar(lambda share: -weights @ np.log(right + share * (0.5 - right)), bounds=(0, 1))
    return round(float(fitted.x), 6)
