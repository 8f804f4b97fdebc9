"""The scoring protocol for deblurring: on the whole RGB image, rounded to 8 bits, with colours between 0 and 1."""

from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.images import Size, read_image, resize
from denseuq.errors import InputError
from denseuq.metrics.fidelity import psnr, ssim
from denseuq.metrics.intervals import interval_scores
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS, map_scores
from denseuq.metrics.pooling import as_statistics
from denseuq.metrics.statistics import Sums
from denseuq.tasks import ScoringOptions
from denseuq.tasks.deblurring.alignment import aligned
from denseuq.tasks.regression import judge_variances, steepness, variance_scores
from denseuq.uncertainty.maps import Maps, planes_of

UNIT = "colour²"
PROTOCOLS = ("realblur",)
REVIEW_SCORE = "total_mean"
ACCURACY = "psnr"
MEANS = ("psnr", "psnr_gain", "ssim", "ssim_matlab", "unaligned_share")


def resize_maps(maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
    """Only figures need another size than the image's."""
    mean = np.dstack([resize(maps.mean[..., colour], size) for colour in range(3)])
    return Maps(mean, **{name: resize(plane, size) for name, plane in planes_of(maps).items() if name != "mean"})


def to_image(mean: np.ndarray) -> np.ndarray:
    return np.rint(mean.clip(0, 1) * 255).astype(np.uint8)


def to_display(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else to_image(values)


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels / np.float32(255)


def read_prediction(path: Path) -> np.ndarray:
    return _colours(read_image(path))


def _compared(
    planes: dict[str, np.ndarray], true: np.ndarray, options: ScoringOptions
) -> tuple[dict[str, np.ndarray], np.ndarray, bool]:
    return aligned(planes, true) if options.protocol else (planes, np.ones(true.shape[:2], bool), True)


def measure_image(
    name: str, planes: dict[str, np.ndarray], target: np.ndarray, regions: np.ndarray | None, options: ScoringOptions
) -> dict[str, Any]:
    if planes["mean"].shape != target.shape or planes["mean"].max() > 2:
        raise InputError(f"the prediction must be shaped like its target, {target.shape}, with colours from 0 to 1")
    true = _colours(target)
    given = {key: planes[key].reshape(*true.shape[:2], -1).mean(2) for key in JUDGED_MAPS if key in planes}
    maps, valid, found = _compared(given | {"mean": _colours(to_image(planes["mean"]))}, true, options)
    mean = maps.pop("mean")
    statistics: dict[str, Any] = {"psnr": psnr(mean, true, valid)}
    statistics |= ssim(mean * valid[..., None], true * valid[..., None], valid)
    if options.protocol:
        statistics["unaligned_share"] = float(not found)
    if "input" in planes:
        blurred, covered, _ = _compared({"mean": _colours(planes["input"])}, true, options)
        statistics["psnr_gain"] = statistics["psnr"] - psnr(blurred["mean"], true, covered)
    if options.brief:
        statistics |= as_statistics(image_scores(planes))
    if maps:
        maps = {key: plane[valid] for key, plane in (maps | {"control_edge": steepness(mean.mean(2))}).items()}
        residual = (mean - true)[valid]
        wrong = np.abs(residual).mean(1) >= options.colour_bound
        statistics |= judge_variances(name, maps, residual, wrong, None if regions is None else regions[valid], options)
    return statistics


def image_scores(planes: dict[str, np.ndarray]) -> dict[str, float]:
    return variance_scores(planes, planes["mean"].mean(2))


def summarise(sums: Sums) -> dict[str, np.ndarray]:
    means = {name: sums[name] / sums["images"] for name in MEANS if name in sums}
    return means | interval_scores(sums) | map_scores(sums)
