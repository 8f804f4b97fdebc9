"""Smoothing and the three temperatures are fitted to a sample of validation pixels, for two classes or more."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from denseuq.calibration.calibrators import Calibrators, Sample
from denseuq.calibration.stored import Calibration
from denseuq.calibration.temperature import cues, fit_temperature, logits_of
from denseuq.uncertainty.maps import Maps, Planes, planes_of

PIXELS = 1000  # per image
# The chance of a sure and right pixel being drawn, beside that of the most uncertain.
SURE_CHANCE = 0.02
# In nats per pixel, over the number of images. One wholly missed object can otherwise bend a temperature.
RIDGE = 0.03


def sample_pixels(
    planes: Planes, error: np.ndarray, labelled: np.ndarray, rng: np.random.Generator, count: int = PIXELS
) -> tuple[np.ndarray, Sample]:
    """Draw labelled pixels. Return their flat indices, and their weights and what a temperature reads there.

    `planes["mean"]` is the one probability that a temperature goes by. Most of the loss lies in a few pixels, so those
    are drawn more often and weighted less.
    """
    chance = ((SURE_CHANCE + planes["total"] + 4 * error) * labelled).ravel().astype(np.float64)
    chance /= chance.sum()
    drawn = rng.choice(chance.size, count, p=chance)
    read = {"logits": logits_of(planes["mean"]), **dict(cues(planes))}
    sample = {name: plane.flat[drawn] for name, plane in read.items()}
    return drawn, {"weights": 1 / (chance[drawn] * chance.size), **sample}


class ProbabilityCalibrators(Calibrators):
    """A sample also holds `margins`, (pixels, classes): each class's log-probability less the true class's."""

    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        pooled = {name: np.concatenate([sample[name] for sample in samples]) for name in samples[0]}
        logits, margins, weights = (pooled.pop(name).astype(np.float64) for name in ("logits", "margins", "weights"))
        ridge = RIDGE / len(samples)
        varying = {name: values for name, values in pooled.items() if np.ptp(values) > 0}
        return Calibration(
            smoothing=_fit_smoothing(margins, weights),
            temperatures={
                "temperature": fit_temperature(logits, margins, weights),
                "logit": fit_temperature(logits, margins, weights, ridge=ridge, by_logit=True),
                "dense": fit_temperature(logits, margins, weights, ridge=ridge, by_logit=True, cue_values=varying),
            },
        )

    @abstractmethod
    def probabilities(self, calibration: Calibration, name: str, planes: Planes) -> np.ndarray:
        """Return the mean as the calibrator of that name corrects it."""

    @abstractmethod
    def entropy(self, probabilities: np.ndarray) -> np.ndarray:
        """Return each pixel's entropy in bits."""

    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """Correct the mean. The total follows it, and each part of the total keeps its share."""
        calibration.require(name)
        mean = self.probabilities(calibration, name, planes_of(maps))
        total = self.entropy(mean)
        epistemic, latent = (total * (part / maps.total.clip(1e-30)) for part in (maps.epistemic, maps.latent))
        return replace(maps, mean=mean, total=total, aleatoric=total - epistemic, epistemic=epistemic, latent=latent)


def _fit_smoothing(margins: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of a uniform distribution that gives the least NLL when it is mixed in."""
    from scipy.optimize import minimize_scalar

    right = np.exp(-scipy.special.logsumexp(margins, 1))
    uniform = 1 / margins.shape[1]
    fitted = minimize_scalar(lambda share: -weights @ np.log(right + share * (uniform - right)), bounds=(0, 1))
    return round(float(fitted.x), 6)
