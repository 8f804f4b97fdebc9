"""The two regression tasks share this scoring of their variance maps.

For depth and deblurring, the aleatoric map is a predicted variance (Eq. 22). A method without a noise head gets a small
extra head for it, which is fitted to the residuals and sends no gradient into the network. Those are residuals of the
training images, so its intervals are too narrow if the network overfits.

For depth, each draw is converted from its logarithm to metres before it is averaged, and its variance is multiplied by
the squared depth. So the maps are in square metres, and mostly show what is far away.

For these two tasks, `evidence`, the adversarial weight and the step of Eq. 32 are scaled by constants that follow from
the typical size of the loss and the errors. Those were not tuned.
"""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.calibration import interval_sums
from denseuq.metrics.pooling import pooled
from denseuq.metrics.statistics import ImageStatistics, calibrated
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS, ORACLE, judge_maps, judged_among, levels
from denseuq.tasks.scoring import ScoringOptions


def steepness(plane: np.ndarray) -> np.ndarray:
    """Return the edge control, which is the prediction's gradient squashed below 1. It is a half at 0.1 per pixel."""
    down = np.zeros_like(plane)
    across = np.zeros_like(plane)
    np.subtract(plane[1:], plane[:-1], out=down[:-1])
    np.subtract(plane[:, 1:], plane[:, :-1], out=across[:, :-1])
    slope = np.hypot(down, across, out=down)
    return np.divide(slope, np.add(slope, np.float32(0.1), out=across), out=slope)


def judge_variances(
    name: str,
    maps: Mapping[str, np.ndarray],
    distance: np.ndarray,
    wrong: np.ndarray,
    regions: np.ndarray | None,
    options: ScoringOptions,
) -> ImageStatistics:
    """Return the statistics of one image's variance maps.

    All arrays hold the valid pixels alone, in a row. `distance` is the absolute error, as (pixels, channels).
    """

    def to_share(map_name: str, values: np.ndarray) -> np.ndarray:
        """Return a variance as a share of PAvPU's scale, which is at most 1. A control passes as it is."""
        if map_name not in (*JUDGED_MAPS, ORACLE):
            return values
        shares = (np.square(values) if map_name == ORACLE else values) / options.scale
        return np.minimum(shares, 1, out=shares)

    statistics: ImageStatistics = {}
    if regions is not None:
        error = distance.mean(1) if distance.shape[1] > 1 else distance[:, 0]  # with no copy of a huge plane
        shares = to_share if options.scale and options.with_pavpu else None
        statistics |= judge_maps(name, maps, wrong, error, regions, options.thresholds, shares)
    elif options.brief:
        statistics |= levels(judged_among(maps))
    if "total" in maps:
        statistics |= interval_sums(distance, maps["total"][:, None])
        if options.calibration.variance_factor:
            variance = options.calibration.calibrated_variance(maps["total"][:, None])
            statistics |= calibrated("variance", interval_sums(distance, variance))
    return statistics


def variance_scores(planes: Mapping[str, np.ndarray], shown: np.ndarray) -> dict[str, float]:
    """Return the image-level scores. Their control is the mean steepness of `shown`, the prediction as one plane."""
    return pooled(judged_among(planes), {}) | {"control_edge": float(steepness(shown).mean())}
