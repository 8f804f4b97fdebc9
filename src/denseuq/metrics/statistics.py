"""Per-image statistics: the few numbers per image from which every score and interval follows."""

import lzma
import math
import tempfile
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from denseuq.data.store import Store, write_store
from denseuq.metrics.bootstrap import resampling_weights
from denseuq.metrics.intervals import equal_coverage_scores, guaranteed_interval_scores
from denseuq.metrics.queue import case_scores, queue_scores
from denseuq.metrics.ranking import FINE_BINS, FineHistogram, mean_histogram, merge, merged_bins

# Four decimal digits. A score sums many values, and so keeps more.
SIGNIFICANT_BITS = 14
FLOAT = np.dtype("<f4")
# Each statistic summed over a choice of images, with a leading axis for the choices. `images` counts them.
Sums = dict[str, np.ndarray]
# It may divide by zero without a warning. A score that is then not finite is left out.
Summarise = Callable[[Sums], dict[str, np.ndarray]]
# These scores follow from no sum, and read the statistics of each case.
OF_SINGLE_CASES = (queue_scores, case_scores, equal_coverage_scores, guaranteed_interval_scores)


def rounded(values: np.ndarray) -> np.ndarray:
    fraction, exponent = np.frexp(values.astype(float))
    return np.ldexp(np.rint(np.ldexp(fraction, SIGNIFICANT_BITS)), exponent - SIGNIFICANT_BITS).astype(FLOAT)


def packed(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """Compress the columns. To put like beside like, each quantity runs down its rows, and first bytes come first."""
    values = np.concatenate([column.astype(FLOAT).ravel("F") for column in columns.values()])
    return np.frombuffer(lzma.compress(values.view(np.uint8).reshape(-1, FLOAT.itemsize).tobytes("F")), np.uint8)


def unpacked(pack: np.ndarray, shapes: Mapping[str, Sequence[int]]) -> dict[str, np.ndarray]:
    planes = np.frombuffer(lzma.decompress(pack.tobytes()), np.uint8).reshape(FLOAT.itemsize, -1)
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = zip(shapes, np.split(np.frombuffer(planes.tobytes("F"), FLOAT), ends[:-1]), strict=True)
    return {name: part.reshape(shapes[name], order="F").copy() for name, part in parts}


@dataclass(frozen=True)
class Occasional:
    """A number that only some images have. Its column holds (number, 1) for those, and (0, 0) for the others."""

    value: float


ImageStatistics = dict[str, ArrayLike | FineHistogram | Occasional]


def as_arrays(statistics: ImageStatistics) -> dict[str, np.ndarray]:
    """Return an image's statistics as plain arrays, each named by its kind and then its key."""
    arrays: dict[str, np.ndarray] = {}
    for key, value in statistics.items():
        if isinstance(value, FineHistogram):
            arrays |= {f"bins {key}": value.bins, f"sums {key}": value.sums}
        elif isinstance(value, Occasional):
            arrays[f"occasional {key}"] = np.asarray(value.value)
        else:
            arrays[f"plain {key}"] = np.asarray(value)
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> ImageStatistics:
    """Return the statistics that `as_arrays` was given."""
    statistics: ImageStatistics = {}
    for name, array in arrays.items():
        kind, _, key = name.partition(" ")
        if kind == "bins":
            statistics[key] = FineHistogram(array, arrays[f"sums {key}"])
        elif kind != "sums":
            statistics[key] = Occasional(array.item()) if kind == "occasional" else array
    return statistics


def scored_images(sums: Sums) -> np.ndarray:
    """Return the number of images that had a labelled pixel to score."""
    return sums.get("scored", sums["images"])


def means_over_images(sums: Sums, names: Iterable[str]) -> dict[str, np.ndarray]:
    return {name: sums[name] / scored_images(sums) for name in names if name in sums}


def _defined(scores: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values for name, values in scores.items() if np.isfinite(values[0]).any()}


def calibrated(calibrator: str, statistics: ImageStatistics) -> ImageStatistics:
    """Return a calibrator's statistics under names that `Statistics.by_calibrator` takes apart again."""
    return {f"{calibrator}:{key}": value for key, value in statistics.items()}


def averaged(each: Sequence[ImageStatistics]) -> ImageStatistics:
    """Return the mean of one image's statistics against each of its annotators."""
    if len(each) == 1:
        return each[0]
    mean: ImageStatistics = {}
    for key in (key for key in each[0] if all(key in other for other in each)):
        histograms = [value for one in each if isinstance(value := one[key], FineHistogram)]
        mean[key] = mean_histogram(histograms) if histograms else sum(np.asarray(one[key]) for one in each) / len(each)
    return mean


@dataclass(frozen=True)
class Statistics:
    names: list[str]
    columns: dict[str, np.ndarray]  # each (images, ...)
    about: dict[str, Any] = field(default_factory=dict)
    # Each image's block, if the columns that hold arrays have a row per block. Blocks are then resampled whole.
    blocks: np.ndarray | None = None

    @property
    def units(self) -> int:
        """Return how many images, or blocks of them, a resample draws."""
        return len(self.names) if self.blocks is None else int(self.blocks.max()) + 1

    def replicates(self, summarise: Summarise, resamples: int) -> dict[str, np.ndarray]:
        """Return each score on the images as they are, and then on `resamples` bootstrap resamples of them.

        Scores that the images do not define are left out.
        """
        blocks = np.arange(len(self.names)) if self.blocks is None else self.blocks
        weights = resampling_weights(self.units, resamples)
        return self.weighted_scores(summarise, weights, weights[:, blocks])

    def image_weights(self, resamples: int) -> np.ndarray:
        """Return how often each resample takes each image. Only the images of a declared group are taken together."""
        if self.about.get("groups"):
            return resampling_weights(self.units, resamples)[:, self.blocks]
        return resampling_weights(len(self.names), resamples)

    def weighted_scores(self, summarise: Summarise, of_rows: np.ndarray, of_images: np.ndarray) -> Sums:
        """Return the scores under each row of weights. Those `of_rows` weigh the blocks, or else the images again."""
        sums = {name: np.tensordot(of_rows if c.ndim > 1 else of_images, c, 1) for name, c in self.columns.items()}
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = summarise(sums | {"images": of_images.sum(1)})
            for scores_of in OF_SINGLE_CASES:
                scores |= scores_of(self.columns, of_images)
            return _defined(scores)

    def by_calibrator(self) -> dict[str, "Statistics"]:
        """Return each calibrator's statistics. The uncalibrated ones come first, under an empty name."""
        parts: dict[str, dict[str, np.ndarray]] = {"": {}}
        for key, column in self.columns.items():
            calibrator, _, name = key.rpartition(":")
            parts.setdefault(calibrator, {})[name] = column
        return {calibrator: replace(self, columns=columns) for calibrator, columns in parts.items()}

    def in_blocks(
        self, count: int | None, apart: Collection[str] = (), groups: Sequence[str] | None = None
    ) -> "Statistics":
        """Return statistics small enough to publish, rounded and with arrays summed over about `count` blocks.

        The images that are `apart` share no block with the others, so that `without` can remove them. With each image's
        group, such as its patient, a block holds whole groups, and by default one.
        """
        if count is None and groups is None:
            return self
        units = np.arange(len(self.names)) if groups is None else np.unique(groups, return_inverse=True)[1]
        size = math.ceil((units.max() + 1) / count) if count else 1
        blocks = np.empty(len(self.names), int)
        used = 0
        for side in False, True:
            rows = np.flatnonzero([(name in apart) == side for name in self.names])
            distinct, places = np.unique(units[rows], return_inverse=True)
            blocks[rows] = used + places % max(own := math.ceil(len(distinct) / size), 1)
            used += own
        members = blocks == np.arange(used)[:, None]
        columns = {k: np.tensordot(members, c.astype(float), 1) if c.ndim > 1 else c for k, c in self.columns.items()}
        return replace(self, columns={k: rounded(c) for k, c in columns.items()}, blocks=blocks)

    def without(self, names: Collection[str]) -> "Statistics":
        rows = np.flatnonzero([name not in names for name in self.names])
        kept, blocks = (rows, None) if self.blocks is None else np.unique(self.blocks[rows], return_inverse=True)
        columns = {key: column[kept if column.ndim > 1 else rows] for key, column in self.columns.items()}
        return Statistics([self.names[row] for row in rows], columns, self.about, blocks)

    def scores(self, summarise: Summarise) -> dict[str, float]:
        return {name: float(values[0]) for name, values in self.replicates(summarise, 0).items()}


def save_statistics(path: Path, conditions: Mapping[str, Statistics]) -> None:
    """Write the statistics of each condition to one store.

    `statistics/.../<set>.npz` holds `<number>/<statistic>` for each condition in the header, with one row for each
    image. Those of a calibrator are named `<calibrator>:<statistic>`. If the study has `blocks`, then `<number>/blocks`
    gives each image's block, and histograms and curves have one row for each block. All then lie in `<number>/packed`,
    as float32 arrays of the header's `shapes` in column-major order, regrouped byte by byte and compressed with xz.
    """
    with write_store(path, "statistics", compress=True) as store:
        entries = store.header["conditions"] = {}
        for number, (condition, statistics) in enumerate(conditions.items()):
            entries[condition] = {"names": statistics.names, "about": statistics.about}
            if statistics.blocks is None:
                store.add(number, statistics.columns)
            else:
                entries[condition]["shapes"] = {name: column.shape for name, column in statistics.columns.items()}
                store.add(number, {"blocks": statistics.blocks, "packed": packed(statistics.columns)})


def read_descriptions(path: Path) -> dict[str, dict[str, Any]]:
    """Return each condition's `names` and `about`, without reading its statistics."""
    with Store(path, "statistics") as store:
        return dict(store.header["conditions"])


def read_statistics(path: Path) -> dict[str, Statistics]:
    with Store(path, "statistics") as store:
        found = {}
        for number, (condition, entry) in enumerate(store.header["conditions"].items()):
            arrays = store[number]
            columns = unpacked(arrays["packed"], entry["shapes"]) if "blocks" in arrays else arrays
            found[condition] = Statistics(entry["names"], columns, entry["about"], arrays.get("blocks"))
        return found


class _Column:
    """One statistic's rows, packed as they come, since a list of small arrays takes several times their size."""

    def __init__(self) -> None:
        self.rows = 0
        self._bytes = bytearray()

    def append(self, value: ArrayLike) -> None:
        row = np.asarray(value)
        if not self.rows:
            self._type = row.dtype if row.itemsize == 4 else np.dtype(float)
            self._shape = row.shape
        if self._type.kind == "i" and row.dtype.kind == "f":  # a mean over annotators, after counts from one
            self._bytes = bytearray(self.array().astype(float).tobytes())
            self._type = np.dtype(float)
        self._bytes += row.astype(self._type).tobytes()
        self.rows += 1

    def array(self) -> np.ndarray:
        return np.frombuffer(self._bytes, self._type).reshape(self.rows, *self._shape).copy()


class Collector:
    """A collector keeps each image's statistics, and drops any that some image lacks and is not `Occasional`."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._columns: dict[str, _Column] = defaultdict(_Column)
        self._occasional: dict[str, dict[int, float]] = defaultdict(dict)
        # Fine histograms are too large to hold for a whole set, so they wait on disk until their sum settles the bins.
        self._histogram_sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((3, FINE_BINS)))
        self._waiting_keys: list[str] = []
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._waiting.close)
        self._gathered: Statistics | None = None

    def add(self, name: str, statistics: ImageStatistics) -> None:
        self._gathered = None
        for key, value in statistics.items():
            if isinstance(value, FineHistogram):
                self._histogram_sums[key][:, value.bins] += value.sums
                self._waiting_keys.append(key)
                np.save(self._waiting, value.bins)
                np.save(self._waiting, value.sums)
            elif isinstance(value, Occasional):
                self._occasional[key][len(self._names)] = value.value
            else:
                self._columns[key].append(value)
        self._names.append(name)

    def statistics(self) -> Statistics:
        """Return the statistics so far. More may be added afterwards."""
        self._gathered = self._gathered or self._gather()
        return self._gathered

    def _gather(self) -> Statistics:
        count = len(self._names)
        columns = defaultdict(_Column, self._columns)
        bins = {key: merged_bins(histogram) for key, histogram in self._histogram_sums.items()}
        self._waiting.seek(0)
        for key in self._waiting_keys:
            columns[key].append(merge(FineHistogram(np.load(self._waiting), np.load(self._waiting)), bins[key]))
        for key, found in self._occasional.items():
            for row in range(count):
                columns[key].append((found.get(row, 0.0), row in found))
        return Statistics(list(self._names), {key: rows.array() for key, rows in columns.items() if rows.rows == count})

    def scores(self, summarise: Summarise) -> dict[str, float]:
        return self.statistics().scores(summarise)


class RunningSums:
    """Running sums give a `Collector`'s scores in fixed memory, but none that judges a map or single cases."""

    def __init__(self) -> None:
        self._images = 0
        self._sums: dict[str, np.ndarray] = {}
        self._holders = Counter[str]()  # how many images had each statistic that is not occasional

    def add(self, name: str, statistics: ImageStatistics) -> None:
        for key, value in statistics.items():
            if isinstance(value, Occasional):
                row = np.array([value.value, 1.0])
            else:
                row = np.asarray(value, float)
                self._holders[key] += 1
            self._sums[key] = self._sums.get(key, 0) + row
        self._images += 1

    def scores(self, summarise: Summarise) -> dict[str, float]:
        sums = {key: total[None] for key, total in self._sums.items() if self._holders[key] in (0, self._images)}
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = _defined(summarise(sums | {"images": np.array([self._images])}))
        return {name: float(values[0]) for name, values in scores.items()}


def collect(measured: Iterable[tuple[str, ImageStatistics]]) -> Statistics:
    """Gather the statistics of these named images."""
    collector = Collector()
    for name, statistics in measured:
        collector.add(name, statistics)
    return collector.statistics()
