"""Smoothing and three temperatures are fitted to a sample of pixels. None changes the likeliest class."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from denseuq.calibration.stored import Calibration, Calibrators, Sample
from denseuq.calibration.temperature import cues, fit_temperature, logits_of
from denseuq.data.target import Target, filled_from_labelled
from denseuq.uncertainty.maps import Maps, Planes, class_entropy_bits, class_error, entropy_bits, planes_of

PIXELS = 1000  # per image
IN_A_VOLUME = 4  # times as many, since volumes are fewer and more of each is sure
# The chance of a sure and right pixel being drawn, beside that of the most uncertain.
SURE_CHANCE = 0.02
# In nats per pixel, over the number of images. One wholly missed object can otherwise bend a temperature.
RIDGE = 0.03
SMALLEST_PROBABILITY = np.float32(1e-30)
# Per image. With many classes fewer pixels are drawn, so that a fit stays small.
MOST_MARGINS = 32_000


def sample_pixels(
    planes: Planes, error: np.ndarray, labelled: np.ndarray, rng: np.random.Generator, count: int = PIXELS
) -> tuple[np.ndarray, Sample]:
    """Draw labelled pixels. Return their flat indices, and their weights and what a temperature reads there.

    `planes["mean"]` is the one probability that a temperature goes by. Most of the loss lies in a few pixels, so those
    are drawn more often and weighted less.
    """
    chance = ((SURE_CHANCE + planes["total"] + 4 * error) * labelled).ravel().astype(np.float64)
    chance /= chance.sum()
    drawn = rng.choice(chance.size, count * (IN_A_VOLUME if len(labelled.shape) > 2 else 1), p=chance)
    sample = {"logits": logits_of(planes["mean"].flat[drawn])}
    sample |= {name: plane.flat[drawn] for name, plane in cues(planes)}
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


def on_its_side(calibrated: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return the calibrated probability as float32, on the same side of a half as before despite rounding."""
    half = np.float32(0.5)
    below, above = np.nextafter(half, np.array([0, 1], np.float32))
    calibrated = calibrated.astype(np.float32)
    np.maximum(calibrated, above, out=calibrated, where=probability > half)
    return np.minimum(calibrated, below, out=calibrated, where=probability < half)


def _sample_of_votes(planes: Planes, shares: np.ndarray, labelled: np.ndarray, rng: np.random.Generator) -> Sample:
    """Return each drawn pixel twice, as object and as background, with its weight split as its votes are."""
    mean = planes["mean"]
    drawn, once = sample_pixels(planes, shares * (1 - mean) + (1 - shares) * mean, labelled, rng)
    twice = {name: np.tile(values, 2) for name, values in once.items()}
    votes = np.concatenate([shares.flat[drawn], 1 - shares.flat[drawn]])
    wrong_class = np.concatenate([-once["logits"], once["logits"]])
    margins = np.stack([np.zeros_like(wrong_class), wrong_class], 1)
    return twice | {"weights": twice["weights"] * votes, "margins": margins}


class BernoulliCalibrators(ProbabilityCalibrators):
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        grey, labelled = target.only()
        planes = filled_from_labelled(planes, labelled)
        if target.graded:
            return _sample_of_votes(planes, grey / np.float32(255), labelled, rng)
        mask = grey > 128
        drawn, sample = sample_pixels(planes, np.abs(planes["mean"] - mask), labelled, rng)
        wrong_class = np.where(mask.flat[drawn], -sample["logits"], sample["logits"])
        return sample | {"margins": np.stack([np.zeros_like(wrong_class), wrong_class], 1)}

    def probabilities(self, calibration: Calibration, name: str, planes: Planes) -> np.ndarray:
        mean = planes["mean"]
        if name == "smoothing":
            return on_its_side(mean + np.float32(calibration.smoothing) * (0.5 - mean), mean)
        return on_its_side(scipy.special.expit(logits_of(mean) * calibration.temperatures[name].inverse(planes)), mean)

    def entropy(self, probabilities: np.ndarray) -> np.ndarray:
        return entropy_bits(probabilities)


def _by_confidence(planes: Planes) -> Planes:
    """Return the planes with the likeliest class's probability as `mean`, which is what a temperature reads."""
    return {**planes, "mean": planes["mean"].max(-1)}


class CategoricalCalibrators(ProbabilityCalibrators):
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        true, labelled = target.only()
        planes = filled_from_labelled(planes, labelled)
        mean = planes["mean"]
        error = class_error(mean, true)
        count = min(PIXELS, MOST_MARGINS // mean.shape[-1])
        drawn, sample = sample_pixels(_by_confidence(planes), error, labelled, rng, count)
        logs = np.log(np.maximum(mean[np.unravel_index(drawn, true.shape)], SMALLEST_PROBABILITY))
        return sample | {"margins": logs - np.take_along_axis(logs, true.flat[drawn][:, None], 1)}

    def probabilities(self, calibration: Calibration, name: str, planes: Planes) -> np.ndarray:
        mean = planes["mean"]
        if name == "smoothing":
            share = np.float32(calibration.smoothing)
            return mean * (1 - share) + share / mean.shape[-1]
        read = _by_confidence(planes)
        # In place, since these arrays are large.
        scaled = np.maximum(mean, SMALLEST_PROBABILITY)
        np.log(np.divide(scaled, read["mean"][..., None], out=scaled), out=scaled)
        scaled *= calibration.temperatures[name].inverse(read)[..., None]
        np.exp(scaled, out=scaled)
        return np.divide(scaled, scaled.sum(-1, keepdims=True), out=scaled)

    def entropy(self, probabilities: np.ndarray) -> np.ndarray:
        return class_entropy_bits(probabilities)
