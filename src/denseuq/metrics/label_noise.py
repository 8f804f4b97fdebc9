"""These scores tell how well a map finds the label noise that scenes were generated with.

Scores:
    noisy_level, quiet_level: Under `label_noise`, a map's mean on the noisy pixels, and on the others.
    recovery_error: Its error against the true noise, which is 0 for the true map and 1 for zeros.
    noise_auroc: The chance that it is higher on a noisy pixel than on a quiet one.
"""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.ranking import fine_histogram, ranking_auroc
from denseuq.metrics.statistics import ImageStatistics, Sums


def recovery_sums(maps: Mapping[str, np.ndarray], truth: np.ndarray) -> ImageStatistics:
    """Return each map's sums and squared errors against the true noise, on noisy and on quiet pixels."""
    noisy = truth > 0
    statistics: ImageStatistics = {"noisy": [noisy.sum(), (~noisy).sum(), np.square(truth, dtype=np.float64).sum()]}
    for name, plane in {**maps, "truth": truth}.items():
        values = plane.astype(np.float64)
        errors = np.square(values - truth)
        statistics[f"recovery.{name}"] = [part[side].sum() for part in (values, errors) for side in (noisy, ~noisy)]
        statistics[f"separation.{name}"] = fine_histogram(plane, noisy, truth)
    return statistics


def recovery_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return how well each map recovers the noise.

    `recovery_error` is 0 for the true map and 1 for zeros. In it, the few noisy pixels weigh as much as the rest.
    """
    scores: dict[str, np.ndarray] = {}
    for name in (key.removeprefix("recovery.") for key in sums if key.startswith("recovery.")):
        noisy, quiet, squares = sums["noisy"].T
        inside, outside, error_inside, error_outside = sums[f"recovery.{name}"].T
        if inside.any() or outside.any():
            found = {"noisy_level": inside / noisy, "quiet_level": outside / quiet}
            found["recovery_error"] = np.sqrt((error_inside + error_outside * noisy / quiet) / squares)
            count, noisy_count, _ = np.moveaxis(sums[f"separation.{name}"], -2, 0)
            found["noise_auroc"] = ranking_auroc(count, noisy_count)
            scores |= {f"{metric}_{name}": value for metric, value in found.items()}
    return scores
