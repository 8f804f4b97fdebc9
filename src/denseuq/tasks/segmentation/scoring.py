"""The scoring protocol for masks: at each mask's own size, with foreground where its grey is above 128."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.special import entr

from denseuq.data.images import Size, eight_bit, open_image, resize
from denseuq.errors import InputError
from denseuq.metrics.calibration import calibration_scores, calibration_sums
from denseuq.metrics.judging import JUDGED_MAPS, judge_maps, map_scores
from denseuq.metrics.masks import accuracy
from denseuq.metrics.statistics import Sums
from denseuq.tasks import Rules
from denseuq.uncertainty.maps import Maps

UNIT = "bits"
PROTOCOLS = ()
# The edge control falls to a half at this share of the image's diagonal from the predicted edge.
EDGE_REACH = 0.01


def resize_maps(maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
    """Keeps total = H(mean) at the new size. The entropy that interpolation adds at edges is aleatoric."""
    mean = resize(maps.mean, size).clip(0, 1)
    # Added to the stored total, which stays exact where a float32 mean has rounded to 1 and lost its entropy.
    added = _entropy(mean) - resize(_entropy(maps.mean), size)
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
    rules: Rules,
) -> dict[str, Any]:
    if planes["mean"].ndim != 2 or not 0 <= planes["mean"].min() <= planes["mean"].max() <= 1:
        raise InputError("`mean` must be (height, width) probabilities between 0 and 1")
    planes = {key: resize(plane, target.shape) for key, plane in planes.items() if key != "input"}
    mean, mask = planes["mean"].clip(0, 1), target > 128
    statistics: dict[str, Any] = {**accuracy(to_image(mean), mask), **calibration_sums(mean, mask)}
    maps = {key: planes[key] for key in JUDGED_MAPS if key in planes}
    if maps and regions is not None:
        predicted = mean > 0.5
        maps["control_edge"] = _near_edge(predicted)
        statistics |= judge_maps(name, maps, predicted != mask, np.abs(mean - mask), regions, rules.thresholds)
    return statistics


def summarise(sums: Sums) -> dict[str, np.ndarray]:
    curve = sums["f_curve"] / sums["images"][:, None]
    means = {name: sums[name] / sums["images"] for name in ("adaptive_f", "mae", "s_measure", "mean_e", "weighted_f")}
    return {
        "mean_f": curve.mean(1),
        "max_f": curve.max(1),
        **means,
        **calibration_scores(sums),
        **map_scores(sums),
    }


def _near_edge(predicted: np.ndarray) -> np.ndarray:
    """1 on the predicted outline and falling with distance: what a map is worth that knows nothing else."""
    edge = ndimage.binary_dilation(predicted) & ndimage.binary_dilation(~predicted)
    if not edge.any():
        return np.zeros(predicted.shape, np.float32)
    distance = ndimage.distance_transform_edt(~edge) / (EDGE_REACH * math.hypot(*predicted.shape))
    return (1 / (1 + distance)).astype(np.float32)


def _entropy(p: np.ndarray) -> np.ndarray:
    return (entr(p) + entr(1 - p)) / np.float32(math.log(2))
