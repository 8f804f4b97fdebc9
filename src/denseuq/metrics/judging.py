"""Judging uncertainty maps against the errors they should reveal. Nothing here depends on the task."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from denseuq.metrics.agreement import correlation, correlation_scores
from denseuq.metrics.pavpu import patch_counts, pavpu_scores
from denseuq.metrics.ranking import fine_histogram, ranking_scores
from denseuq.metrics.statistics import Sums

JUDGED_MAPS = ("total", "aleatoric", "epistemic", "latent", "noise")
ORACLE = "control_error"


def judge_maps(
    maps: Mapping[str, np.ndarray],
    wrong: np.ndarray,
    error: np.ndarray,
    regions: np.ndarray,
    thresholds: tuple[float, float] | None,
    seed: int,
) -> dict[str, Any]:
    """Statistics for each map, and for two controls: a random map, and the true error."""
    controls = {"control_random": np.random.default_rng(seed).random(error.shape, np.float32), ORACLE: error}
    statistics: dict[str, Any] = {}
    for name, values in {**maps, **controls}.items():
        statistics[f"level.{name}"] = values.mean(dtype=np.float64)
        statistics[f"pavpu.{name}"] = patch_counts(regions, ~wrong, values, thresholds)
        statistics[f"ranking.{name}"] = fine_histogram(values, wrong, error)
    for name in sorted({"epistemic", "noise"} & maps.keys()) if "aleatoric" in maps else ():
        statistics |= correlation(f"aleatoric_{name}", maps["aleatoric"], maps[name])
    for name in sorted({"aleatoric", "noise"} & maps.keys()):
        statistics[f"square.{name}"] = np.square(maps[name], dtype=np.float64).mean()
    return statistics


def map_scores(sums: Sums) -> dict[str, np.ndarray]:
    """`ause` judges the total map and `ause_epistemic` that one. A part that is zero throughout is no map."""
    scores: dict[str, np.ndarray] = {}
    for name in (key.removeprefix("level.") for key in sums if key.startswith("level.")):
        if name in JUDGED_MAPS[1:] and not sums[f"level.{name}"].any():
            continue
        found = pavpu_scores(sums[f"pavpu.{name}"]) | ranking_scores(sums[f"ranking.{name}"], sums[f"ranking.{ORACLE}"])
        if name in JUDGED_MAPS:
            found["mean_uncertainty"] = sums[f"level.{name}"] / sums["images"]
        if f"square.{name}" in sums:  # how far the map is from a constant
            found["deviation"] = np.sqrt(
                (sums[f"square.{name}"] / sums["images"] - found["mean_uncertainty"] ** 2).clip(0)
            )
        scores |= {metric if name == "total" else f"{metric}_{name}": value for metric, value in found.items()}
    return scores | correlation_scores(sums)
