"""These calibrators correct the probabilities of classes. A pixel has one temperature, so their order stays."""

import numpy as np

from denseuq.calibration.calibrators import Sample
from denseuq.calibration.probabilities import PIXELS, ProbabilityCalibrators, sample_pixels
from denseuq.calibration.stored import Calibration
from denseuq.data.target import Target, filled_from_labelled
from denseuq.uncertainty.maps import Planes, class_entropy_bits

SMALLEST_PROBABILITY = np.float32(1e-30)
# Per image. With many classes fewer pixels are drawn, so that a fit stays small.
MOST_MARGINS = 32_000


def _by_confidence(planes: Planes) -> Planes:
    """Return the planes with the likeliest class's probability as `mean`, which is what a temperature reads."""
    return {**planes, "mean": planes["mean"].max(2)}


class CategoricalCalibrators(ProbabilityCalibrators):
    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        true, labelled = target.only()
        planes = filled_from_labelled(planes, labelled)
        mean = planes["mean"]
        error = (1 - np.take_along_axis(mean, true[..., None], 2)[..., 0]).clip(0)
        count = min(PIXELS, MOST_MARGINS // mean.shape[2])
        drawn, sample = sample_pixels(_by_confidence(planes), error, labelled, rng, count)
        logs = np.log(np.maximum(mean[np.unravel_index(drawn, true.shape)], SMALLEST_PROBABILITY))
        return sample | {"margins": logs - np.take_along_axis(logs, true.flat[drawn][:, None], 1)}

    def probabilities(self, calibration: Calibration, name: str, planes: Planes) -> np.ndarray:
        mean = planes["mean"]
        if name == "smoothing":
            share = np.float32(calibration.smoothing)
            return mean * (1 - share) + share / mean.shape[2]
        read = _by_confidence(planes)
        # In place, since these arrays are large.
        scaled = np.maximum(mean, SMALLEST_PROBABILITY)
        np.log(np.divide(scaled, read["mean"][..., None], out=scaled), out=scaled)
        scaled *= calibration.temperatures[name].inverse(read)[..., None]
        np.exp(scaled, out=scaled)
        return np.divide(scaled, scaled.sum(2, keepdims=True), out=scaled)

    def entropy(self, probabilities: np.ndarray) -> np.ndarray:
        return class_entropy_bits(probabilities)
