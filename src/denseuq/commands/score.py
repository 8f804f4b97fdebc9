"""denseuq score: any model's predictions against their targets."""

import logging
import math
import os
from pathlib import Path

from denseuq.commands.arrays import read_arrays
from denseuq.commands.destination import mark_in
from denseuq.commands.mixture import warn_of_a_mixture
from denseuq.config.study import Scoring
from denseuq.data.checking import Findings
from denseuq.data.images import read_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import IMAGE_SUFFIXES, Pair, by_stem, list_files, match
from denseuq.data.patches import regions
from denseuq.errors import InputError, unknown
from denseuq.files import csv_text, inert, write_text
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import sums_to_one
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)


def score(
    predictions: Path,
    targets: Path,
    task: Task,
    images: Path | None,
    settings: Scoring,
    protocol: str | None = None,
    per_image: Path | None = None,
) -> dict[str, float]:
    if protocol and protocol not in task.scoring.protocols:
        raise (
            unknown("protocol", protocol, task.scoring.protocols)
            if task.scoring.protocols
            else InputError(f"{task.name} has only one protocol; leave --protocol out")
        )
    if per_image and (per_image.suffix.lower() != ".csv" or per_image.is_dir()):
        raise InputError(f"--per-image {per_image}: name a file that ends in .csv")
    targets = (layout_of(targets) or [targets])[-1]
    pairs = _pairs(predictions, targets)
    task = _settled(task, pairs)
    scoring, photographs, findings = task.scoring, _photographs(pairs, targets, images, settings), Findings()

    def measure(pair: Pair) -> tuple[str, ImageStatistics]:
        try:
            target, patches = task.targets.read(pair.target), None
            planes, scale = (
                read_arrays(pair.image, task)
                if _is_arrays(pair.image)
                else ({"mean": scoring.read_prediction(pair.image)}, None)
            )
            options = ScoringOptions(settings.thresholds, protocol, settings.colour_bound, scale)
            if len(planes) > 1:
                photograph = read_image(photographs[pair.name]) if photographs else None
                patches = regions(photograph, target.size, settings.patches)
            try:
                return pair.name, scoring.measure_image(pair.name, planes, target, patches, options)
            except InputError as error:
                raise InputError(f"{pair.image}: {error}") from None
        except InputError as error:
            findings.problems.append(str(error))
            return pair.name, {}

    rows: dict[str, dict[str, float]] = {}

    def measure_and_list(pair: Pair) -> tuple[str, ImageStatistics]:
        name, measured = measure(pair)
        if per_image and measured:  # alone, since the bins that rank a whole set are too coarse for one image
            rows[name] = collect([(name, measured)]).scores(scoring.summarise)
        return name, measured

    statistics = collect(progress(map_ahead(measure_and_list, pairs, os.cpu_count() or 1), "scoring", len(pairs)))
    findings.require_none()
    statistics.require_labels()
    if "ranking.total" in statistics.columns and "pavpu.total" not in statistics.columns:
        log.warning("PAvPU is left out: it needs `scale` in each .npz, the variance that counts as wholly uncertain")
    scores = statistics.scores(scoring.summarise)
    if per_image:
        _write_per_image(per_image, list(scores), rows)
    return scores | {"n": len(pairs)}


def _settled(task: Task, pairs: list[Pair]) -> Task:
    """An array of probabilities says how many classes there are. Without one, all the files do."""
    first = next((pair.image for pair in pairs if _is_arrays(pair.image)), None)
    if first is None:
        return task.settled(path for pair in pairs for path in (pair.image, pair.target))
    if task.likelihood != "categorical":
        return task
    mean = read_arrays(first, task)[0]["mean"]
    if sums_to_one(mean, 0) and not sums_to_one(mean, -1):
        raise InputError(f"{first}: `mean` has its classes first; save it shaped (height, width, classes)")
    return task.with_channels(math.prod(mean.shape[2:]))


def _write_per_image(path: Path, metrics: list[str], rows: dict[str, dict[str, float]]) -> None:
    """A score that an image does not define is left empty."""
    lines = [
        [inert(name), *(f"{rows[name][m]:.6g}" if m in rows[name] else "" for m in metrics)] for name in sorted(rows)
    ]
    write_text(path, csv_text([["image", *metrics], *lines]))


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
    warn_of_a_mixture(pair.image for pair in pairs)
    if mark_in(pairs[0].target):
        log.warning(
            "%s was written by denseuq predict. Are the folders swapped? The targets go second", pairs[0].target
        )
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
