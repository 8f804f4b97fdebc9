"""Per-image statistics: the few numbers per image from which every score and interval follows."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.store import Store, write_store
from denseuq.metrics.ranking import FINE_BINS, FineHistogram, merge, merged_bins

# Each statistic summed over a choice of images, with a leading axis for the choices. `images` counts them.
Sums = dict[str, np.ndarray]
Summarise = Callable[[Sums], dict[str, np.ndarray]]

CONFIDENCE = 0.95


@lru_cache(4)
def resampling_weights(count: int, resamples: int) -> np.ndarray:
    """(1 + resamples, count): how often each image is taken. It depends only on `count`, so methods are paired."""
    draws = np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), resamples)
    return np.vstack([np.ones(count), draws])


def calibrated(calibrator: str, statistics: Mapping[str, Any]) -> dict[str, Any]:
    """Under names that `Statistics.by_calibrator` takes apart again."""
    return {f"{calibrator}:{key}": value for key, value in statistics.items()}


@dataclass(frozen=True)
class Statistics:
    names: list[str]
    columns: dict[str, np.ndarray]  # each (images, ...)
    about: dict[str, Any] = field(default_factory=dict)

    def replicates(self, summarise: Summarise, resamples: int) -> dict[str, np.ndarray]:
        """Each score on the images as they are, then on `resamples` bootstrap resamples of them.

        Scores that the images do not define are left out.
        """
        weights = resampling_weights(len(self.names), resamples)
        sums = {name: np.tensordot(weights, column, 1) for name, column in self.columns.items()}
        scores = summarise(sums | {"images": weights.sum(1)})
        return {name: values for name, values in scores.items() if np.isfinite(values[0])}

    def by_calibrator(self) -> dict[str, "Statistics"]:
        """The uncalibrated ones come first, under an empty name."""
        parts: dict[str, dict[str, np.ndarray]] = {"": {}}
        for key, column in self.columns.items():
            calibrator, _, name = key.rpartition(":")
            parts.setdefault(calibrator, {})[name] = column
        return {calibrator: Statistics(self.names, columns, self.about) for calibrator, columns in parts.items()}

    def without(self, names: Collection[str]) -> "Statistics":
        rows = [row for row, name in enumerate(self.names) if name not in names]
        return Statistics([self.names[row] for row in rows], {k: c[rows] for k, c in self.columns.items()}, self.about)

    def scores(self, summarise: Summarise) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self.replicates(summarise, 0).items()}


def save_statistics(path: Path, conditions: Mapping[str, Statistics]) -> None:
    with write_store(path, "statistics", compress=True) as store:
        store.header["conditions"] = {name: {"names": s.names, "about": s.about} for name, s in conditions.items()}
        for number, statistics in enumerate(conditions.values()):
            store.add(number, statistics.columns)


def read_statistics(path: Path) -> dict[str, Statistics]:
    with Store(path, "statistics") as store:
        conditions = enumerate(store.header["conditions"].items())
        return {name: Statistics(entry["names"], store[number], entry["about"]) for number, (name, entry) in conditions}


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


def collect(measured: Iterable[tuple[str, Mapping[str, Any]]]) -> Statistics:
    """Gather (image name, statistics). A statistic that some image lacks is dropped for all."""
    names: list[str] = []
    rows: dict[str, list[np.ndarray]] = defaultdict(list)
    pooled: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, FINE_BINS)))
    spooled: list[str] = []
    # Fine histograms are too large to hold for a whole set, so they wait on disk for the merged bins.
    with tempfile.TemporaryFile() as spool:
        for name, values in measured:
            names.append(name)
            for key, value in values.items():
                if isinstance(value, FineHistogram):
                    pooled[key][:, value.bins] += value.sums
                    spooled.append(key)
                    np.save(spool, value.bins)
                    np.save(spool, value.sums)
                else:
                    rows[key].append(np.asarray(value))
        spool.seek(0)
        merged = {key: merged_bins(histogram) for key, histogram in pooled.items()}
        for key in spooled:
            rows[key].append(merge(FineHistogram(np.load(spool), np.load(spool)), merged[key]))
    return Statistics(names, {key: np.stack(column) for key, column in rows.items() if len(column) == len(names)})
