"""Calibrating the probability of a foreground. None is moved across 0.5, so the binary mask does not change."""

import numpy as np
import scipy

from denseuq.calibration.calibrators import Sample
from denseuq.calibration.probabilities import ProbabilityCalibrators, sample_pixels
from denseuq.calibration.stored import Calibration
from denseuq.calibration.temperature import logits_of
from denseuq.data.target import Target, filled_from_labelled
from denseuq.uncertainty.maps import Maps, Planes, entropy_bits, planes_of


def on_its_side(calibrated: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """As float32. Rounding must not carry a pixel onto a half."""
    half = np.float32(0.5)
    below, above = np.nextafter(half, np.array([0, 1], np.float32))
    calibrated = calibrated.astype(np.float32)
    np.maximum(calibrated, above, out=calibrated, where=probability > half)
    return np.minimum(calibrated, below, out=calibrated, where=probability < half)


class BernoulliCalibrators(ProbabilityCalibrators):
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        grey, labelled = target.only()
        planes, mask = filled_from_labelled(planes, labelled), grey > 128
        drawn, sample = sample_pixels(planes, np.abs(planes["mean"] - mask), labelled, rng)
        of_the_other = np.where(mask.flat[drawn], -sample["logits"], sample["logits"])
        return sample | {"margins": np.stack([np.zeros_like(of_the_other), of_the_other], 1)}

    def probabilities(self, calibration: Calibration, name: str, planes: Planes) -> np.ndarray:
        mean = planes["mean"]
        if name == "smoothing":
            return on_its_side(mean + np.float32(calibration.smoothing) * (0.5 - mean), mean)
        return on_its_side(scipy.special.expit(logits_of(mean) * calibration.temperatures[name].inverse(planes)), mean)

    def mean_and_total(
        self, calibration: Calibration, name: str, maps: Maps[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        mean = self.probabilities(calibration, name, planes_of(maps))
        return mean, entropy_bits(mean)
