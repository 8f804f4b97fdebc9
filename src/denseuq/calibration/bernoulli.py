"""These calibrators correct the probability of a foreground. None crosses 0.5, so the mask does not change."""

import numpy as np
import scipy

from denseuq.calibration.calibrators import Sample
from denseuq.calibration.probabilities import ProbabilityCalibrators, sample_pixels
from denseuq.calibration.stored import Calibration
from denseuq.calibration.temperature import logits_of
from denseuq.data.target import Target, filled_from_labelled
from denseuq.uncertainty.maps import Planes, entropy_bits


def on_its_side(calibrated: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return the calibrated probability as float32, on the same side of a half as before despite rounding."""
    half = np.float32(0.5)
    below, above = np.nextafter(half, np.array([0, 1], np.float32))
    calibrated = calibrated.astype(np.float32)
    np.maximum(calibrated, above, out=calibrated, where=probability > half)
    return np.minimum(calibrated, below, out=calibrated, where=probability < half)


class BernoulliCalibrators(ProbabilityCalibrators):
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        grey, labelled = target.only()
        planes = filled_from_labelled(planes, labelled)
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
