"""Intervals that join the spread between seeds with that from resampling images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

CONFIDENCE = 0.95
# What a seed does to single images is in both variances, so this share of it is taken from that between seeds. In
# simulations of three seeds, taking all of it covers as little as 91%, and taking none as much as 99.6%.
COUNTED_TWICE = 0.5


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


def percentile_interval(replicates: np.ndarray) -> Estimate:
    """Of one run, from its score and then its resamples. It is too narrow where few units were resampled."""
    resampled = replicates[1:]
    defined = np.sort(resampled[np.isfinite(resampled)]) if np.isfinite(resampled).any() else replicates[:1]
    places = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2 * (len(defined) - 1)
    low, high = np.interp(places, np.arange(len(defined)), defined)
    return Estimate(float(replicates[0]), float(low), float(high))


def estimate(per_seed: Sequence[np.ndarray], units: int, confidence: float = CONFIDENCE) -> Estimate:
    """The mean over seeds of one score, with an interval for the mean over all seeds and all images of that kind.

    Each side is the root of two squares: that of a t interval over the seeds, and that of the percentile interval,
    widened as a t interval over the `units` that were resampled would be (Zou and Donner, 2008).
    """
    table, quantile = np.stack(per_seed), (1 + confidence) / 2
    images = percentile_interval(table.mean(0))
    if units < 2:  # one patient or clip says nothing about the next
        return Estimate(images.value, -math.inf, math.inf)
    unbiased = units / (units - 1)
    widening = (
        math.sqrt(unbiased) * scipy.special.stdtrit(units - 1, quantile) / scipy.special.ndtri((1 + CONFIDENCE) / 2)
    )
    seeds = (
        scipy.special.stdtrit(len(table) - 1, quantile) * _error_between_seeds(table, unbiased) if len(table) > 1 else 0
    )
    below, above = (math.hypot(seeds, widening * max(side, 0)) for side in _sides(images))
    return Estimate(images.value, images.value - below, images.value + above)


def _sides(found: Estimate) -> tuple[float, float]:
    return found.value - found.low, found.high - found.value


def _error_between_seeds(table: np.ndarray, unbiased: float) -> float:
    resampled = table[:, 1:][:, np.isfinite(table[:, 1:]).all(0)]
    # How far the seeds move apart when the images change.
    interaction = unbiased * (resampled - table[:, :1]).var(0, ddof=1).mean() if resampled.size else 0
    return math.sqrt(max(table[:, 0].var(ddof=1) - COUNTED_TWICE * interaction, 0) / len(table))
