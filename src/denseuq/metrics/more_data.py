"""These scores compare a model's maps with what more data changes in its prediction.

Two references were trained on all the images, with different seeds. The change at a pixel is the mean
KL(reference || model), less what the luck of the seeds alone would give. For one network, that is the mean KL between
the two references. Half of it is the model's own luck, which a mean of several networks divides by their number.
"""

from collections.abc import Mapping

import numpy as np

from denseuq.metrics.calibration import SMALLEST_PROBABILITY
from denseuq.metrics.ranking import average_precision, fine_histogram
from denseuq.metrics.statistics import ImageStatistics, Sums
from denseuq.metrics.uncertainty_scores import maps_in


def _divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Return KL(p || q) in bits, for probabilities with their classes last."""
    return (p * np.log2(p / q)).sum(-1)


def _product_sums(x: np.ndarray, y: np.ndarray) -> list[float]:
    """Return the sums from which Pearson's correlation follows."""
    return [x.size, x.sum(), y.sum(), x @ x, y @ y, x @ y]


def _pearson(sums: np.ndarray) -> np.ndarray:
    x, y, xx, yy, xy = (sums[:, 1:] / sums[:, :1]).T
    return (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y))


def change_sums(
    maps: Mapping[str, np.ndarray], own: np.ndarray, first: np.ndarray, second: np.ndarray, networks: int = 1
) -> ImageStatistics:
    """Return one image's statistics, from a model's maps and probabilities and the two references' probabilities."""
    pixels = maps["total"].size

    def by_class(probability: np.ndarray) -> np.ndarray:
        p = probability.reshape(pixels, -1).astype(np.float64)
        return (np.hstack([1 - p, p]) if p.shape[1] == 1 else p).clip(SMALLEST_PROBABILITY)

    own, first, second = map(by_class, (own, first, second))
    of_the_seed = (_divergence(first, second) + _divergence(second, first)) / 2
    change = (_divergence(first, own) + _divergence(second, own)) / 2 - of_the_seed * (1 + 1 / networks) / 2
    agreed = first.argmax(1)
    is_overturned = (agreed == second.argmax(1)) & (agreed != own.argmax(1))
    statistics: ImageStatistics = {"change": [change.mean(), of_the_seed.mean(), is_overturned.mean()]}
    for name, plane in maps.items():
        values = plane.ravel().astype(np.float64)
        statistics[f"change.{name}"] = _product_sums(values, change)
        statistics[f"image_change.{name}"] = _product_sums(values.mean(keepdims=True), change.mean(keepdims=True))
        statistics[f"overturned.{name}"] = fine_histogram(values, is_overturned, is_overturned)
    return statistics


def change_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the size of the change, and how well each map matches it in size and in place.

    Scores:
        change, change_of_seed, overturned: The mean change in bits, the mean divergence between the references, and the
            share of the pixels to which both references give one class and the model another.
        change_share: A map's mean over the mean change. It should be 1 for an epistemic map.
        change_correlation, change_image_correlation: Pearson's correlation of a map with the change, over all pixels
            and over the images' means.
        change_ap: The average precision of finding the overturned pixels.
    """
    scores = {}
    if "change" in sums:
        scores = dict(zip(("change", "change_of_seed", "overturned"), sums["change"].T / sums["images"], strict=True))
    for name in (name for name in maps_in(sums) if f"change.{name}" in sums):
        of_pixels = sums[f"change.{name}"]
        if name != "novelty":  # which is not in bits
            scores[f"change_share_{name}"] = of_pixels[:, 1] / of_pixels[:, 2]
        scores[f"change_correlation_{name}"] = _pearson(of_pixels)
        scores[f"change_image_correlation_{name}"] = _pearson(sums[f"image_change.{name}"])
        count, overturned, _ = np.moveaxis(sums[f"overturned.{name}"], -2, 0)
        scores[f"change_ap_{name}"] = average_precision(count, overturned)
    return scores
