"""The scoring protocol for masks: at each mask's own size, with foreground where its grey is above 128."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from denseuq.data.images import Size, eight_bit, open_image, resize
from denseuq.errors import InputError
from denseuq.metrics.calibration import calibration_scores, calibration_sums
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS, judge_maps, levels, map_scores
from denseuq.metrics.location import location_scores, location_sums
from denseuq.metrics.masks import accuracy, brief_accuracy
from denseuq.metrics.pooling import as_statistics, pooled
from denseuq.metrics.statistics import Sums, calibrated
from denseuq.metrics.weighted_f import distance_from
from denseuq.tasks import ScoringOptions
from denseuq.uncertainty.maps import Maps, entropy_bits

UNIT = "bits"
PROTOCOLS = ()
REVIEW_SCORE = "total_per_area"
ACCURACY = "mean_f"
MEANS = ("mean_f", "adaptive_f", "mae", "s_measure", "mean_e", "weighted_f")
# The edge control falls to a half at this share of the image's diagonal from the predicted edge.
EDGE_REACH = 0.01
# The boundary reaches this many times as far from the true edge.
BOUNDARY = 2
# Added to an object's extents, so that an empty prediction scores high and not infinite.
SMALLEST_EXTENT = 1e-3


def resize_maps(maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
    """Keeps total = H(mean) at the new size. The entropy that interpolation adds at edges is aleatoric."""
    mean = resize(maps.mean, size).clip(0, 1)
    # Added to the stored total, which stays exact where a float32 mean has rounded to 1 and lost its entropy.
    added = entropy_bits(mean) - resize(entropy_bits(maps.mean), size)
    total = (resize(maps.total, size) + added.clip(0)).clip(0, 1)
    epistemic = np.minimum(resize(maps.epistemic, size), total)
    aleatoric = total - epistemic
    latent = np.minimum(resize(maps.latent, size), aleatoric)
    return Maps(mean, total, aleatoric, epistemic, latent, None if maps.noise is None else resize(maps.noise, size))


def to_image(mean: np.ndarray) -> np.ndarray:
    return np.rint(mean * 255).astype(np.uint8)


def to_display(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else to_image(values)


def read_prediction(path: Path) -> np.ndarray:
    return np.asarray(eight_bit(open_image(path), path).convert("L")) / np.float32(255)


def measure_image(
    name: str,
    planes: dict[str, np.ndarray],
    target: np.ndarray,
    regions: np.ndarray | None,
    options: ScoringOptions,
) -> dict[str, Any]:
    if planes["mean"].ndim != 2 or not 0 <= planes["mean"].min() <= planes["mean"].max() <= 1:
        raise InputError("`mean` must be (height, width) probabilities between 0 and 1")
    planes = {key: resize(plane, target.shape) for key, plane in planes.items() if key != "input"}
    mean, mask = planes["mean"].clip(0, 1), target > 128
    scores = brief_accuracy if options.brief else accuracy
    statistics: dict[str, Any] = {**scores(to_image(mean), mask), **calibration_sums(mean, mask)}
    if options.calibration:
        for calibrator, p in options.calibration.probabilities(planes, options.calibration.names):
            statistics |= calibrated(calibrator, {**brief_accuracy(to_image(p), mask), **calibration_sums(p, mask)})
    maps = {key: planes[key] for key in JUDGED_MAPS if key in planes}
    if options.brief:
        statistics |= levels(maps) | as_statistics(image_scores(planes))
    if maps and regions is not None:
        predicted = mean > 0.5
        statistics |= location_sums(maps, predicted, mask, _near_edge(mask) >= 1 / (1 + BOUNDARY))
        maps["control_edge"] = _near_edge(predicted)
        statistics |= judge_maps(name, maps, predicted != mask, np.abs(mean - mask), regions, options.thresholds)
    return statistics


def image_scores(planes: dict[str, np.ndarray]) -> dict[str, float]:
    """The object's area and outline are measured with the image as a unit square."""
    predicted = planes["mean"] > 0.5
    outline = sum(np.count_nonzero(np.diff(predicted, axis=axis)) / predicted.shape[1 - axis] for axis in (0, 1))
    extents = {"area": predicted.mean() + SMALLEST_EXTENT, "outline": outline + SMALLEST_EXTENT}
    maps = {key: planes[key] for key in JUDGED_MAPS if key in planes}
    return pooled(maps, extents) | {"control_size": float(predicted.mean())}


def summarise(sums: Sums) -> dict[str, np.ndarray]:
    scores = {name: sums[name] / sums["images"] for name in MEANS if name in sums}
    if "f_curve" in sums:
        scores["max_f"] = sums["f_curve"].max(1) / sums["images"]
    return scores | calibration_scores(sums) | location_scores(sums) | map_scores(sums)


def _near_edge(predicted: np.ndarray) -> np.ndarray:
    """1 on the outline and falling with distance: what a map is worth that knows nothing else."""
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    edge = cv2.morphologyEx(predicted.astype(np.uint8), cv2.MORPH_GRADIENT, cross) > 0
    if not edge.any():
        return np.zeros(predicted.shape, np.float32)
    distance = distance_from(edge) / (EDGE_REACH * math.hypot(*predicted.shape))
    return (1 / (1 + distance)).astype(np.float32)
