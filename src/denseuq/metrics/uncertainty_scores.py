"""This module judges uncertainty maps against the errors that they should reveal, whatever the task."""

import zlib
from collections.abc import Callable, Mapping

import numpy as np

from denseuq.metrics.agreement import correlation, correlation_scores
from denseuq.metrics.pavpu import certain_gain, patch_counts, pavpu_scores
from denseuq.metrics.ranking import fine_histogram, kept_precision, ranking_scores
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images, scored_images
from denseuq.planes import OnDemand, makers_of, summed

JUDGED_MAPS = ("total", "aleatoric", "epistemic", "latent", "noise", "novelty")
ORACLE = "control_error"
KEPT_PERCENTS = (90, 80, 50)


def judged_among(planes: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    return OnDemand(makers_of(planes, JUDGED_MAPS))


def judge_maps(
    image_name: str,
    maps: Mapping[str, np.ndarray],
    wrong: np.ndarray,
    error: np.ndarray,
    regions: np.ndarray,
    thresholds: tuple[float, float] | None,
    to_share: Callable[[str, np.ndarray], np.ndarray] | None = lambda name, values: values,
) -> ImageStatistics:
    """Return the statistics of each map, and of two controls: a random map, and the true error.

    `to_share` brings a map between 0 and 1 for PAvPU, which is left out without it.
    """
    rng = np.random.default_rng(zlib.crc32(image_name.encode(errors="replace")))
    statistics: ImageStatistics = {}
    controls = {"control_random": lambda: rng.random(error.shape, np.float32), ORACLE: lambda: error}
    for name, make in (makers_of(maps) | controls).items():
        values = make()
        statistics[f"level.{name}"] = _mean(values)
        statistics[f"ranking.{name}"] = fine_histogram(values, wrong, error)
        if to_share and name != "novelty":  # which has no largest value
            statistics[f"pavpu.{name}"] = patch_counts(regions, ~wrong, to_share(name, values), thresholds)
        del values  # before the next is made
    for name in sorted({"epistemic", "noise"} & maps.keys()) if "aleatoric" in maps else ():
        statistics |= correlation(f"aleatoric_{name}", maps["aleatoric"], maps[name])
    for name in sorted({"aleatoric", "noise"} & maps.keys()):
        statistics[f"square.{name}"] = summed(_squares, maps[name]) / max(error.size, 1)
    return statistics


def levels(maps: Mapping[str, np.ndarray]) -> ImageStatistics:
    """Return only those statistics of `judge_maps` that give each map's mean."""
    return {f"level.{name}": _mean(values) for name, values in maps.items()}


def _squares(values: np.ndarray) -> np.ndarray:
    return np.square(values, dtype=np.float64).sum()


def _mean(values: np.ndarray) -> float:
    return float(values.sum(dtype=np.float64) / max(values.size, 1))


def map_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return the scores of every map. A bare name, such as `ause`, judges the total map; `ause_epistemic` another."""
    scores: dict[str, np.ndarray] = {}
    images = scored_images(sums)
    for name in maps_in(sums):
        found = pavpu_scores(sums[f"pavpu.{name}"]) if f"pavpu.{name}" in sums else {}
        if found and name in JUDGED_MAPS:
            found["p_accurate_gain"] = certain_gain(sums[f"pavpu.{name}"])
        if f"ranking.{name}" in sums:
            found |= ranking_scores(sums[f"ranking.{name}"], sums[f"ranking.{ORACLE}"])
        if name in JUDGED_MAPS:
            found["mean_uncertainty"] = sums[f"level.{name}"] / images
        if f"square.{name}" in sums:  # how far the map is from a constant
            found["deviation"] = np.sqrt((sums[f"square.{name}"] / images - found["mean_uncertainty"] ** 2).clip(0))
        scores |= {_score_name(metric, name): value for metric, value in found.items()}
    return scores | correlation_scores(sums)


def kept_precision_scores(sums: Sums) -> dict[str, np.ndarray]:
    """Return Kendall and Gal's precision: the share that is right among the pixels that a map is surest of."""
    return {
        _score_name(f"precision_kept_{percent}", name): kept_precision(sums[f"ranking.{name}"], percent / 100)
        for name in maps_in(sums)
        if f"ranking.{name}" in sums
        for percent in KEPT_PERCENTS
    }


def maps_in(sums: Sums) -> list[str]:
    """Return the names of the maps that have sums, without any part of the total that is zero throughout."""
    names = (key.removeprefix("level.") for key in sums if key.startswith("level."))
    return [name for name in names if name == "total" or name not in JUDGED_MAPS or sums[f"level.{name}"].any()]


def _score_name(metric: str, name: str) -> str:
    return metric if name == "total" else f"{metric}_{name}"


def location_sums(maps: Mapping[str, np.ndarray], boundary: np.ndarray) -> ImageStatistics:
    """Return where the maps lie (section 4.4.1), on labelled pixels of which `boundary` marks those at an outline."""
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
