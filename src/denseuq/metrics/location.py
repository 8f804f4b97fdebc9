"""Where the uncertainty of a mask lies: what section 4.4.1 reads off its figures, as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from denseuq.metrics.statistics import Sums

CERTAIN_BELOW = 0.5  # bits


def location_sums(
    maps: Mapping[str, np.ndarray], predicted: np.ndarray, mask: np.ndarray, boundary: np.ndarray
) -> dict[str, Any]:
    """`boundary` marks the pixels near the true outline."""
    statistics: dict[str, Any] = {"boundary_area": np.float32(boundary.mean())}
    if "total" in maps:
        certain = predicted & (maps["total"] < CERTAIN_BELOW)
        counted = predicted & mask, predicted, certain & mask, certain
        statistics["precision"] = np.array([np.count_nonzero(pixels) for pixels in counted], np.int32)
    for name in sorted({"aleatoric", "epistemic"} & maps.keys()):
        values = maps[name].astype(np.float64)
        mean, square = values.mean(), np.square(values).mean()
        # The share of the image that a flat map of the same mean and mean square would cover.
        extent = mean**2 / square if square else 0
        near = values[boundary].sum() / values.size
        statistics[f"location.{name}"] = np.array([near, mean, extent, square > 0], np.float32)
    return statistics


def location_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = {"boundary_area": sums["boundary_area"] / sums["images"]} if "boundary_area" in sums else {}
    with np.errstate(invalid="ignore"):
        if "precision" in sums:
            hits, chosen, certain_hits, certain = sums["precision"].T
            scores |= {"precision": hits / chosen, "precision_certain": certain_hits / certain}
        for name in (key.removeprefix("location.") for key in sums if key.startswith("location.")):
            near, everywhere, extent, defined = sums[f"location.{name}"].T
            scores |= {f"boundary_share_{name}": near / everywhere, f"extent_{name}": extent / defined}
    return scores
