"""The scoring protocols for depth: in metres, at each target's own size, on the pixels where it is known."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.images import Size, resize
from denseuq.errors import InputError
from denseuq.metrics.depth import NAMES, RATIO, accuracy, ratio
from denseuq.metrics.intervals import interval_scores
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS, map_scores
from denseuq.metrics.pooling import as_statistics
from denseuq.metrics.statistics import Sums
from denseuq.tasks import ScoringOptions
from denseuq.tasks.depth.targets import MILLIMETRES, read_target
from denseuq.tasks.regression import judge_variances, steepness, variance_scores
from denseuq.uncertainty.maps import Maps, planes_of

UNIT = "m²"
NEAREST = 0.001


@dataclass(frozen=True)
class Benchmark:
    cap: float
    rows: tuple[float, float]  # as shares of the side
    columns: tuple[float, float]


BENCHMARKS = {
    None: Benchmark(np.inf, (0, 1), (0, 1)),
    "nyu": Benchmark(10, (45 / 480, 471 / 480), (41 / 640, 601 / 640)),  # Eigen's crop
    "kitti": Benchmark(80, (0.40810811, 0.99189189), (0.03594771, 0.96405229)),  # Garg's
}
PROTOCOLS = ("nyu", "kitti")
REVIEW_SCORE = "total_mean"
ACCURACY = "delta1"


def resize_maps(maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
    return Maps(**{name: resize(plane, size) for name, plane in planes_of(maps).items()})


def to_image(mean: np.ndarray, scale: float = MILLIMETRES) -> np.ndarray:
    """Never 0, which would say that the depth is missing."""
    return np.rint(mean * scale).clip(1, 2**16 - 1).astype(np.uint16)


def to_display(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Near is bright, and missing is black."""
    known = like[like > 0]
    near, far = np.log(np.quantile(known, (0.01, 0.99))) if known.size else (0, 1)
    nearness = (far - np.log(values.clip(NEAREST))) / max(far - near, 0.1)
    return np.where(values > 0, 40 + 215 * nearness.clip(0, 1), 0).astype(np.uint8)


def read_prediction(path: Path, scale: float | None = None) -> np.ndarray:
    return read_target(path, scale)


def scored_pixels(target: np.ndarray, protocol: str | None) -> np.ndarray:
    benchmark, inside = BENCHMARKS[protocol], np.zeros(target.shape, bool)
    rows, columns = (
        slice(*(int(share * side + 1e-9) for share in shares))
        for shares, side in zip((benchmark.rows, benchmark.columns), target.shape, strict=True)
    )
    inside[rows, columns] = True
    return inside & (target > (NEAREST if protocol else 0)) & (target < benchmark.cap)


def measure_image(
    name: str, planes: dict[str, np.ndarray], target: np.ndarray, regions: np.ndarray | None, options: ScoringOptions
) -> dict[str, Any]:
    if planes["mean"].ndim != 2:
        raise InputError("`mean` must be (height, width) depths in metres")
    valid = scored_pixels(target, options.protocol)
    depth = resize(planes["mean"], target.shape).clip(NEAREST, BENCHMARKS[options.protocol].cap)
    predicted, true = depth[valid], target[valid].astype(np.float32)
    statistics: dict[str, Any] = accuracy(predicted, true)
    maps = {key: resize(planes[key], target.shape)[valid] for key in JUDGED_MAPS if key in planes}
    if options.brief:
        statistics |= as_statistics(image_scores(planes))
    if maps:
        # Errors in metres grow with the depth, so the depth itself ranks them well.
        maps |= {"control_edge": steepness(np.log(depth))[valid], "control_depth": predicted / (predicted + 5)}
        if "total" in maps:  # a pixel is wrong by a ratio, which a variance in metres does not rank
            deviation = np.sqrt(maps["total"]) / predicted
            maps["relative"] = deviation / (deviation + RATIO - 1)
        wrong = ratio(predicted, true) >= RATIO
        statistics |= judge_variances(
            name, maps, (predicted - true)[:, None], wrong, None if regions is None else regions[valid], options
        )
    return statistics


def image_scores(planes: dict[str, np.ndarray]) -> dict[str, float]:
    return variance_scores(planes, np.log(planes["mean"].clip(NEAREST)))


def summarise(sums: Sums) -> dict[str, np.ndarray]:
    with np.errstate(invalid="ignore"):
        means = {name: sums[name] / sums["scored"] for name in NAMES if name in sums}
        return means | interval_scores(sums) | map_scores(sums)
