"""denseuq score: any model's predictions against their targets."""

import logging
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.study import Scoring
from denseuq.data.checking import Findings
from denseuq.data.images import MOST_PIXELS, read_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import IMAGE_SUFFIXES, Pair, by_stem, list_files, match
from denseuq.data.patches import regions
from denseuq.errors import InputError, unknown
from denseuq.metrics.judging import JUDGED_MAPS
from denseuq.metrics.statistics import collect
from denseuq.tasks import Rules, scoring_of, targets_of, with_scale
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)

# How far below zero a map may be that was computed as a difference.
ROUNDING = 1e-3
LARGEST_ARRAY_BYTES = 3 * 4 * MOST_PIXELS + 1000


def score(
    predictions: Path,
    targets: Path,
    task: str,
    images: Path | None,
    settings: Scoring,
    protocol: str | None = None,
    depth_scale: float | None = None,
) -> dict[str, float]:
    scoring = scoring_of(task)
    if protocol and protocol not in scoring.PROTOCOLS:
        raise (
            unknown("protocol", protocol, scoring.PROTOCOLS)
            if scoring.PROTOCOLS
            else InputError(f"{task} has only one protocol; leave --protocol out")
        )
    read_target, read_prediction = (
        with_scale(read, task, depth_scale) for read in (targets_of(task).read_target, scoring.read_prediction)
    )
    targets = (layout_of(targets) or [targets])[-1]
    pairs = _pairs(predictions, targets)
    photographs = _photographs(pairs, targets, images, settings)
    findings = Findings()

    def measure(pair: Pair) -> tuple[str, dict[str, Any]]:
        try:
            target, patches = read_target(pair.target), None
            planes, scale = (
                _read_arrays(pair.image) if _is_arrays(pair.image) else ({"mean": read_prediction(pair.image)}, None)
            )
            rules = Rules(settings.thresholds, protocol, settings.colour_bound, scale)
            if len(planes) > 1:
                photograph = read_image(photographs[pair.name]) if photographs else None
                patches = regions(photograph, target.shape[:2], settings.patches)
            try:
                return pair.name, scoring.measure_image(pair.name, planes, target, patches, rules)
            except InputError as error:
                raise InputError(f"{pair.image}: {error}") from None
        except InputError as error:
            findings.problems.append(str(error))
            return pair.name, {}

    statistics = collect(progress(map_ahead(measure, pairs, os.cpu_count() or 1), "scoring", len(pairs)))
    findings.require_none()
    if "ranking.total" in statistics.columns and "pavpu.total" not in statistics.columns:
        log.warning("PAvPU is left out: it needs `scale` in each .npz, the variance that counts as wholly uncertain")
    return statistics.scores(scoring.summarise) | {"n": len(pairs)}


def _is_arrays(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def _pairs(predictions: Path, targets: Path) -> list[Pair]:
    groups = by_stem(list_files(predictions, IMAGE_SUFFIXES | {".npz"})).values()
    chosen = [path for group in groups for path in [p for p in group if _is_arrays(p)] or group]
    if not chosen:
        raise InputError(f"{predictions}: holds no .npz or image files")
    pairs, problems = match(chosen, list_files(targets), "prediction")
    Findings(problems).require_none()
    if 0 < sum(_is_arrays(pair.image) for pair in pairs) < len(pairs):
        log.warning("only some predictions have an .npz, so the uncertainty maps are not scored")
    return pairs


def _photographs(pairs: list[Pair], targets: Path, images: Path | None, settings: Scoring) -> dict[str, Path]:
    """The images to cut into superpixels: those given, else those that lie beside the targets."""
    if settings.patches.square or not all(_is_arrays(pair.image) for pair in pairs):
        return {}
    beside = layout_of(targets.absolute().parent)
    if images is None and beside and beside[1].samefile(targets):
        images = beside[0]
    if images is None:
        log.warning("no images beside the targets, so PAvPU counts a grid of squares; give --images for superpixels")
        return {}
    found = by_stem(list_files(images))
    lacking = [pair.name for pair in pairs if len(found.get(pair.name, [])) != 1]
    Findings([f"{images}: needs exactly one image named '{name}', or give --square" for name in lacking]).require_none()
    return {name: paths[0] for name, paths in found.items()}


def _read_arrays(path: Path) -> tuple[dict[str, np.ndarray], float | None]:
    try:
        with np.load(path) as stored:
            if any(entry.file_size > LARGEST_ARRAY_BYTES for entry in stored.zip.infolist()):
                raise ValueError(f"an array unpacks to over {LARGEST_ARRAY_BYTES / 1e9:.1f} GB")
            planes = {key: stored[key].astype(np.float32) for key in ("mean", *JUDGED_MAPS) if key in stored}
            scale = float(stored["scale"].item()) if "scale" in stored else None
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a readable .npz of numbers ({error})") from error
    if "mean" not in planes:
        raise InputError(f"{path}: has no array called `mean`; store the prediction under that name")
    for key, plane in planes.items():
        if (
            plane.shape not in (planes["mean"].shape, planes["mean"].shape[:2])
            or not plane.size
            or not np.isfinite(plane).all()
        ):
            raise InputError(f"{path}: `{key}` must be finite, and shaped like `mean` {planes['mean'].shape}")
        if key != "mean" and plane.min() < -ROUNDING:
            raise InputError(f"{path}: `{key}` is negative; store entropies or variances, not their logarithms")
    if scale is not None and not 0 < scale < np.inf:
        raise InputError(f"{path}: `scale` must be a positive variance")
    return planes, scale
