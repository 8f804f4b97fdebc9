"""Intervals from resampling images and seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

CONFIDENCE = 0.95


@lru_cache(4)
def resampling_weights(count: int, resamples: int) -> np.ndarray:
    """(1 + resamples, count): how often each image is taken. It depends only on `count`, so methods are paired."""
    draws = np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), resamples)
    return np.vstack([np.ones(count), draws])


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def estimate(per_seed: Sequence[np.ndarray]) -> Estimate:
    """The mean over seeds of one score, and a percentile interval that resamples both images and seeds."""
    table = np.stack(per_seed)
    seeds, resamples = len(table), table.shape[1] - 1
    picks = np.random.default_rng(seeds).integers(seeds, size=(seeds, resamples))
    resampled = np.take_along_axis(table[:, 1:], picks, axis=0).mean(0)
    defined = np.sort(resampled[np.isfinite(resampled)]) if np.isfinite(resampled).any() else table[:1, 0]
    places = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2 * (len(defined) - 1)
    low, high = np.interp(places, np.arange(len(defined)), defined)
    return Estimate(float(table[:, 0].mean()), float(low), float(high))
