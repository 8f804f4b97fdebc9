"""Judging uncertainty maps against the errors they should reveal. Nothing here depends on the task."""

import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from denseuq.metrics.agreement import correlation, correlation_scores
from denseuq.metrics.pavpu import patch_counts, pavpu_scores
from denseuq.metrics.ranking import fine_histogram, ranking_scores
from denseuq.metrics.statistics import Sums

JUDGED_MAPS = ("total", "aleatoric", "epistemic", "latent", "noise")
ORACLE = "control_error"


def judge_maps(
    image_name: str,
    maps: Mapping[str, np.ndarray],
    wrong: np.ndarray,
    error: np.ndarray,
    regions: np.ndarray,
    thresholds: tuple[float, float] | None,
    to_share: Callable[[str, np.ndarray], np.ndarray] | None = lambda name, values: values,
) -> dict[str, Any]:
    """Statistics for each map, and for two controls: a random map, and the true error.

    `to_share` brings a map between 0 and 1 for PAvPU, which is left out without it.
    """
    rng = np.random.default_rng(zlib.crc32(image_name.encode(errors="replace")))
    statistics: dict[str, Any] = {}
    for name, values in {**maps, "control_random": rng.random(error.shape, np.float32), ORACLE: error}.items():
        statistics[f"level.{name}"] = _mean(values)
        statistics[f"ranking.{name}"] = fine_histogram(values, wrong, error)
        if to_share:
            statistics[f"pavpu.{name}"] = patch_counts(regions, ~wrong, to_share(name, values), thresholds)
    for name in sorted({"epistemic", "noise"} & maps.keys()) if "aleatoric" in maps else ():
        statistics |= correlation(f"aleatoric_{name}", maps["aleatoric"], maps[name])
    for name in sorted({"aleatoric", "noise"} & maps.keys()):
        statistics[f"square.{name}"] = _mean(np.square(maps[name], dtype=np.float64))
    return statistics


def levels(maps: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Of `judge_maps`, only what gives each map's mean."""
    return {f"level.{name}": _mean(values) for name, values in maps.items()}


def _mean(values: np.ndarray) -> float:
    return float(values.sum(dtype=np.float64) / max(values.size, 1))


def map_scores(sums: Sums) -> dict[str, np.ndarray]:
    """`ause` judges the total map and `ause_epistemic` that one. A part that is zero throughout is no map."""
    scores: dict[str, np.ndarray] = {}
    images = sums.get("scored", sums["images"])  # a depth image may have no pixel to score
    for name in (key.removeprefix("level.") for key in sums if key.startswith("level.")):
        if name in JUDGED_MAPS[1:] and not sums[f"level.{name}"].any():
            continue
        found = pavpu_scores(sums[f"pavpu.{name}"]) if f"pavpu.{name}" in sums else {}
        if f"ranking.{name}" in sums:
            found |= ranking_scores(sums[f"ranking.{name}"], sums[f"ranking.{ORACLE}"])
        if name in JUDGED_MAPS:
            found["mean_uncertainty"] = sums[f"level.{name}"] / images
        if f"square.{name}" in sums:  # how far the map is from a constant
            found["deviation"] = np.sqrt((sums[f"square.{name}"] / images - found["mean_uncertainty"] ** 2).clip(0))
        scores |= {metric if name == "total" else f"{metric}_{name}": value for metric, value in found.items()}
    return scores | correlation_scores(sums)
