"""An interval joins the spread between seeds with the spread from resampling the images.

In a study, a {CONFIDENCE:%} interval is meant to hold the mean over all seeds and all images of that kind. Its
half-width is the root of the sum of two squares. The first is a t interval over the seeds, less {COUNTED_TWICE:%} of
the noise that a seed adds to single images, which both parts would count. The second is a bootstrap interval over the
test set, widened as a t interval over as many units would be. A unit is an image, a group, or one of a study's `blocks`
of those.

A comparison pairs the images and the seeds. With one seed, an interval says nothing about other trainings, nor about
the luck of the draws, which all images share. An interval may pass the end of a score's range.

`metrics.csv` has a row for each seed, whose interval is `ci_low` to `ci_high`. A published table that also has `t_low`
and `t_high` holds that interval there, and plain percentiles in the other two.
"""

import math
from collections.abc import Iterator, Sequence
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
    """Return how often each image is taken, shaped (1 + resamples, count). The first row takes each once.

    The draws depend only on `count`, so that all methods are scored on the same resamples.
    """
    return next(resampling_weights_in_parts(count, resamples, max(resamples, 1)))


def resampling_weights_in_parts(count: int, resamples: int, at_once: int) -> Iterator[np.ndarray]:
    """Yield the same weights for a few resamples at a time. The first row of every part takes each image once."""
    rng = np.random.default_rng(count)
    for done in range(0, max(resamples, 1), at_once):
        draws = rng.multinomial(count, np.full(count, 1 / count), min(at_once, resamples - done))
        yield np.vstack([np.ones(count), draws])


@dataclass(frozen=True)
class Estimate:
    """A value, with the ends of its interval."""

    value: float
    low: float
    high: float

    @property
    def numbers(self) -> tuple[float, float, float]:
        return self.value, self.low, self.high


def estimate(per_seed: Sequence[np.ndarray], units: int, confidence: float = CONFIDENCE) -> Estimate:
    """Return the mean of one score over seeds, with an interval for the mean over all seeds and all such images.

    Each array holds a seed's score and then its resamples. Each side of the interval is the root of two squares: that
    of a t interval over the seeds, and that of the percentile interval, widened as a t interval over the `units` that
    were resampled would be (Zou and Donner, 2008).
    """
    table = np.array(per_seed)
    means = table.mean(0)
    value = float(means[0])
    if units < 2:  # one patient or clip says nothing about the next
        return Estimate(value, -math.inf, math.inf)
    quantile = (1 + confidence) / 2
    bessel = units / (units - 1)
    widening = (
        math.sqrt(bessel) * scipy.special.stdtrit(units - 1, quantile) / scipy.special.ndtri((1 + CONFIDENCE) / 2)
    )
    of_seeds = 0.0
    if len(table) > 1:
        of_seeds = scipy.special.stdtrit(len(table) - 1, quantile) * _error_between_seeds(table, bessel)
    low, high = _percentile_interval(means)
    below = math.hypot(of_seeds, widening * max(value - low, 0))
    above = math.hypot(of_seeds, widening * max(high - value, 0))
    return Estimate(value, value - below, value + above)


def _percentile_interval(replicates: np.ndarray) -> list[float]:
    """Return the ends of the middle 95% of the resamples on which the score is defined."""
    resampled = replicates[1:][np.isfinite(replicates[1:])]
    ordered = np.sort(resampled) if resampled.size else replicates[:1]
    places = np.array([1 - CONFIDENCE, 1 + CONFIDENCE]) / 2 * (len(ordered) - 1)
    return [float(end) for end in np.interp(places, np.arange(len(ordered)), ordered)]


def _error_between_seeds(table: np.ndarray, bessel: float) -> float:
    """Return the standard error of the mean over the seeds, less a part of what resampling already counts."""
    resampled = table[:, 1:][:, np.isfinite(table[:, 1:]).all(0)]
    # This is how far the seeds move apart when the images change.
    interaction = bessel * (resampled - table[:, :1]).var(0, ddof=1).mean() if resampled.size else 0
    return math.sqrt(max(table[:, 0].var(ddof=1) - COUNTED_TWICE * interaction, 0) / len(table))
