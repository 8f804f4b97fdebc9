"""Per-image statistics: the few numbers per image from which every score and interval follows."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.store import Store, write_store
from denseuq.metrics.ranking import FINE_BINS, FineHistogram, merge, merged_bins

# Each statistic summed over a choice of images, with a leading axis for the choices. `images` counts them.
Sums = dict[str, np.ndarray]
Summarise = Callable[[Sums], dict[str, np.ndarray]]

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Statistics:
    names: list[str]
    columns: dict[str, np.ndarray]  # each (images, ...)
    about: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        with write_store(path, "statistics", compress=True) as store:
            store.header |= {"names": self.names, "about": self.about}
            store.add("columns", self.columns)

    @classmethod
    def read(cls, path: Path) -> "Statistics":
        with Store(path, "statistics") as store:
            return cls(store.names, store["columns"], store.header["about"])

    def replicates(self, summarise: Summarise, resamples: int) -> dict[str, np.ndarray]:
        """Each score on the images as they are, then on `resamples` bootstrap resamples of them.

        The resamples depend only on the number of images, so those of two methods on one set are paired.
        Scores that the images do not define are left out.
        """
        count = len(self.names)
        draws = np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), resamples)
        weights = np.vstack([np.ones(count), draws])
        sums = {name: np.tensordot(weights, column, 1) for name, column in self.columns.items()}
        scores = summarise(sums | {"images": weights.sum(1)})
        return {name: values for name, values in scores.items() if np.isfinite(values[0])}

    def without(self, names: Collection[str]) -> "Statistics":
        rows = [row for row, name in enumerate(self.names) if name not in names]
        return Statistics([self.names[row] for row in rows], {k: c[rows] for k, c in self.columns.items()}, self.about)

    def scores(self, summarise: Summarise) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self.replicates(summarise, 0).items()}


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
    low, high = np.nanquantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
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
