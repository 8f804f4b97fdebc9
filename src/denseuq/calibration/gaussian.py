"""One factor on a predicted variance, and the scale on which PAvPU reads that variance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from denseuq.calibration.calibrators import Calibrators, Sample
from denseuq.calibration.stored import Calibration
from denseuq.data.target import Target
from denseuq.uncertainty.maps import Maps, Planes

QUANTILE, PIXELS = 0.95, 5000


class GaussianCalibrators(Calibrators):
    without_validation = True  # the scale judges nothing by the targets

    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        # Where a target is missing, as depth is in the sky, the variance was never trained and is never scored.
        known = planes["total"][target.only()[1]]
        return {"variances": rng.choice(known, min(known.size, PIXELS), replace=False)}

    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        scale = float(np.quantile(np.concatenate([sample["variances"] for sample in samples]), QUANTILE))
        # The mean squared z is the factor of least Gaussian NLL.
        return Calibration(variance_scale=scale, variance_factor=scores.get("squared_z") or None)

    def mean_and_total(
        self, calibration: Calibration, name: str, maps: Maps[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        return maps.mean, maps.total * np.float32(calibration.variance_factor)

    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        maps, factor = super().apply(calibration, name, maps), np.sqrt(np.float32(calibration.variance_factor))
        relative, shape = (None if plane is None else plane * factor for plane in (maps.relative, maps.relative_shape))
        return replace(maps, relative=relative, relative_shape=shape)
