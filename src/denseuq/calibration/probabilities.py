"""Fitting smoothing and the three temperatures to a sample of validation pixels, for two classes or more."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from denseuq.calibration.calibrators import Calibrators, Sample
from denseuq.calibration.features import features
from denseuq.calibration.stored import Calibration
from denseuq.calibration.temperature import fit_temperature, logits_of
from denseuq.uncertainty.maps import Maps, Planes

PIXELS = 1000  # per image
# The chance of a sure and right pixel being drawn, beside that of the most uncertain.
SURE_CHANCE = 0.02
# In nats per pixel, over the number of images. One wholly missed object can otherwise bend a temperature.
RIDGE = 0.03


def sample_pixels(
    planes: Planes, error: np.ndarray, labelled: np.ndarray, rng: np.random.Generator, count: int = PIXELS
) -> tuple[np.ndarray, Sample]:
    """Their flat indices, and what a temperature reads there. `mean` is the one probability that it goes by.

    Most of the loss lies in a few pixels, so those are drawn more often and weighted less.
    """
    chance = ((SURE_CHANCE + planes["total"] + 4 * error) * labelled).ravel().astype(np.float64)
    chance /= chance.sum()
    drawn = rng.choice(chance.size, count, p=chance)
    read = {"logits": logits_of(planes["mean"]), **dict(features(planes))}
    return drawn, {"weights": 1 / (chance[drawn] * chance.size)} | {k: plane.flat[drawn] for k, plane in read.items()}


class ProbabilityCalibrators(Calibrators):
    """A sample also holds `margins`, (pixels, classes): each class's log-probability less the true class's."""

    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        pooled = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
        logits, margins, weights = (pooled.pop(name).astype(np.float64) for name in ("logits", "margins", "weights"))
        ridge, varying = RIDGE / len(samples), {name: values for name, values in pooled.items() if np.ptp(values) > 0}
        return Calibration(
            smoothing=_fit_smoothing(margins, weights),
            temperatures={
                "temperature": fit_temperature(logits, margins, weights),
                "logit": fit_temperature(logits, margins, weights, ridge=ridge, by_logit=True),
                "dense": fit_temperature(logits, margins, weights, ridge=ridge, by_logit=True, features=varying),
            },
        )

    @abstractmethod
    def mean_and_total(
        self, calibration: Calibration, name: str, maps: Maps[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]: ...

    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """The total follows the correction, and each of its parts keeps its share."""
        calibration.require(name)
        mean, total = self.mean_and_total(calibration, name, maps)
        epistemic, latent = (total * (part / maps.total.clip(1e-30)) for part in (maps.epistemic, maps.latent))
        return replace(maps, mean=mean, total=total, aleatoric=total - epistemic, epistemic=epistemic, latent=latent)


def _fit_smoothing(margins: np.ndarray, weights: np.ndarray) -> float:
    from scipy.optimize import minimize_scalar

    right, uniform = np.exp(-scipy.special.logsumexp(margins, 1)), 1 / margins.shape[1]
    fitted = minimize_scalar(lambda share: -weights @ np.log(right + share * (uniform - right)), bounds=(0, 1))
    return round(float(fitted.x), 6)
