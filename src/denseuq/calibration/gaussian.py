"""A regression gets one factor on its predicted variance, and the scale on which PAvPU reads that variance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from denseuq.calibration.stored import Calibration, Calibrators, Sample
from denseuq.data.target import Target
from denseuq.uncertainty.maps import Maps, Planes

QUANTILE = 0.95
PIXELS = 5000
LOG_RATIOS = np.linspace(-8, 8, 65).tolist()  # of an offset to the mean of the rest


class GaussianCalibrators(Calibrators):
    without_validation = True  # the scale judges nothing by the targets

    def sample(self, planes: Planes, target: Target, rng: np.random.Generator) -> Sample:
        # Where a target is missing, as depth is in the sky, the variance was never trained and is never scored.
        values, known = target.only()
        chosen = rng.choice(np.flatnonzero(known), min(known.sum(), PIXELS), replace=False)
        true, mean = (each.reshape(known.size, -1)[chosen] for each in (values, planes["mean"]))
        errors = np.square(mean - (true / 255 if true.dtype == np.uint8 else true)).mean(1)
        variances, aleatoric = (planes[name].ravel()[chosen] for name in ("total", "aleatoric"))
        return {"variances": variances, "aleatoric": aleatoric, "squared_errors": errors}

    def fit(self, samples: Sequence[Sample], scores: Mapping[str, float]) -> Calibration:
        pixels = {key: np.concatenate([sample[key] for sample in samples]) for key in samples[0]}
        scale = float(np.quantile(pixels["variances"], QUANTILE))
        # The mean squared z is the factor of least Gaussian NLL.
        factor = scores.get("squared_z") or None
        offset = None
        if factor and pixels["variances"].any() and pixels["squared_errors"].any() and not pixels["aleatoric"].any():
            factor, offset = _factor_and_offset(pixels["variances"].astype(float), pixels["squared_errors"])
        return Calibration(variance_scale=scale, variance_factor=factor, variance_offset=offset)

    def apply(self, calibration: Calibration, name: str, maps: Maps[np.ndarray]) -> Maps[np.ndarray]:
        """Scale every variance by the factor. Any offset counts as aleatoric."""
        calibration.require(name)
        factor = calibration.variance_factor or 1
        total = calibration.calibrated_variance(maps.total)
        parts = {"epistemic": factor * maps.epistemic, "latent": factor * maps.latent}
        added = (calibration.variance_offset or 0) / np.square(maps.mean).clip(1e-6)
        for key in ("relative", "relative_shape"):
            if (plane := getattr(maps, key)) is not None:
                parts[key] = np.sqrt(factor * np.square(plane) + added)
        return replace(maps, total=total, aleatoric=total - parts["epistemic"], **parts)


def _factor_and_offset(variances: np.ndarray, squared_errors: np.ndarray) -> tuple[float, float]:
    """Return the pair of least NLL. With a factor alone, pixels where the draws happen to agree would decide it."""

    def with_offset(log_ratio: float) -> np.ndarray:
        return variances + variances.mean() * np.exp(log_ratio)

    def nll(log_ratio: float) -> float:
        return np.log(with_offset(log_ratio)).mean() + np.log((squared_errors / with_offset(log_ratio)).mean())

    best = min(LOG_RATIOS, key=nll)
    factor = float((squared_errors / with_offset(best)).mean())
    return factor, float(factor * variances.mean() * np.exp(best))
