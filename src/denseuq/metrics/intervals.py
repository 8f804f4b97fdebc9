"""NLL, CRPS and interval coverage tell how well a Gaussian with the predicted mean and variance covers the truth."""

import math

import numpy as np
import scipy

from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.planes import summed

COVERAGES = (50, 90, 95)
# A variance of exactly 0 must not make the NLL infinite.
SMALLEST_VARIANCE = 1e-12


def interval_sums(residual: np.ndarray, variance: np.ndarray) -> ImageStatistics:
    nll, squared_z, crps, *covered = summed(_sums_of, *np.broadcast_arrays(residual, variance))
    return {"values": residual.size, "nll": nll, "squared_z": squared_z, "crps": crps, "covered": np.array(covered)}


def _sums_of(residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
    deviation = np.sqrt(np.maximum(variance, SMALLEST_VARIANCE, dtype=np.float64))
    z = np.abs(residual) / deviation
    density = np.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    nll = (z * z / 2 + np.log(deviation)).sum() + z.size * math.log(2 * math.pi) / 2
    crps = (deviation * (z * (2 * scipy.special.ndtr(z) - 1) + 2 * density - 1 / math.sqrt(math.pi))).sum()
    covered = [np.count_nonzero(z <= scipy.special.ndtri(0.5 + percent / 200)) for percent in COVERAGES]
    return np.array([nll, np.square(z).sum(), crps, *covered])


def interval_scores(sums: Sums) -> dict[str, np.ndarray]:
    if "values" not in sums:
        return {}
    covered = {f"coverage_{percent}": sums["covered"][:, place] for place, percent in enumerate(COVERAGES)}
    totals = {name: sums[name] for name in ("nll", "crps", "squared_z")} | covered
    return {name: total / sums["values"] for name, total in totals.items()}
