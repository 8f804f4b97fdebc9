"""These scores tell where a segmentation's uncertainty lies, which section 4.4.1 reads off its figures."""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images
from denseuq.planes import summed


def location_sums(maps: Mapping[str, np.ndarray], boundary: np.ndarray) -> ImageStatistics:
    """Return the sums of maps over the labelled pixels, of which `boundary` marks those near a true outline."""
    pixels = max(boundary.size, 1)
    statistics: ImageStatistics = {"boundary_area": np.float32(boundary.sum() / pixels)}
    for name in sorted({"aleatoric", "epistemic"} & maps.keys()):
        near, mean, square = summed(_moments, maps[name], boundary) / pixels
        # The share of the image that a flat map of the same mean and mean square would cover.
        extent = mean**2 / square if square else 0
        statistics[f"location.{name}"] = np.array([near, mean, extent, square > 0], np.float32)
    return statistics


def _moments(part: np.ndarray, boundary: np.ndarray) -> np.ndarray:
    values = part.astype(np.float64)
    return np.array([values[boundary].sum(), values.sum(), np.square(values).sum()])


def location_scores(sums: Sums) -> dict[str, np.ndarray]:
    scores = means_over_images(sums, ["boundary_area"])
    with np.errstate(invalid="ignore"):
        for name in (key.removeprefix("location.") for key in sums if key.startswith("location.")):
            near, everywhere, extent, defined = sums[f"location.{name}"].T
            scores |= {f"boundary_share_{name}": near / everywhere, f"extent_{name}": extent / defined}
    return scores
