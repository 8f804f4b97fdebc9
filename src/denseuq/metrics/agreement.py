"""These scores tell how alike two maps of one image are, in the order that they give its pixels.

Scores:
    correlation_<map>_<map>: Spearman's correlation of two maps on {SAMPLE} pixels of each image, averaged over the
        images.
    correlation_teacher_<map>: In a study, the same between a distilled map and its teacher's.
    correlation_uncertain_head, correlation_uncertain_stand_in, correlation_uncertain_resampled: The same with the
        teacher's epistemic map, on the pixels whose total is above the image's mean. They judge the distilled head, the
        entropy of one pass, and the teacher drawn again.
"""

import numpy as np

from denseuq.metrics.statistics import ImageStatistics, Sums

# An even sample of this many pixels gives a correlation to about 0.01 per image, at a fraction of the sorting.
SAMPLE = 10_000
PREFIX = "correlation."
UNDEFINED = (0.0, 0)


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks of the values less their mean. Ties take their mean rank."""
    _, groups, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2 - len(values) / 2)[groups]


def spearman(first: np.ndarray, second: np.ndarray) -> float | None:
    """Return Spearman's rank correlation, or None if either array is constant."""
    x, y = _ranks(first), _ranks(second)
    scale = np.sqrt((x @ x) * (y @ y))
    return float(x @ y / scale) if scale else None


def correlation(name: str, first: np.ndarray, second: np.ndarray) -> ImageStatistics:
    """Return the statistic of one image: Spearman's correlation of two maps, and whether it is defined."""
    picks = np.linspace(0, first.size - 1, min(first.size, SAMPLE)).astype(np.intp)
    found = spearman(first.ravel()[picks], second.ravel()[picks])
    return {PREFIX + name: UNDEFINED if found is None else (found, 1)}


def correlation_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the mean of each correlation over the images on which it is defined."""
    return {key.replace(".", "_"): sums[key][:, 0] / sums[key][:, 1] for key in sums if key.startswith(PREFIX)}
