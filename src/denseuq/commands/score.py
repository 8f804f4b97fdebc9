"""denseuq score: any model's predictions against their targets."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from denseuq.commands.arrays import Arrays, is_arrays, read_arrays
from denseuq.commands.destination import mark_in
from denseuq.commands.mixture import warn_of_a_mixture
from denseuq.commands.scored_files import photographs, scored_pairs
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.data.annotators import read_target
from denseuq.data.checking import of_like_shape, sizes
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import note_doubts
from denseuq.data.images import read_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import Pair, pick
from denseuq.data.patches import regions
from denseuq.data.sources import file_of
from denseuq.data.splits import tested_part
from denseuq.data.target import Target
from denseuq.data.window import settled_window
from denseuq.errors import FileError, InputError, unknown
from denseuq.files import csv_text, inert, write_text
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.tasks.scoring import Predictions, ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SAMPLES, sums_to_one
from denseuq.work import map_ahead, progress

log = logging.getLogger(__name__)
ALIGNMENT_EXAMPLES = 20
LARGEST_STRETCH = 3


@dataclass(frozen=True)
class Reader:
    targets: Targets
    predictions: Predictions
    findings: Findings

    def read(self, pair: Pair) -> tuple[Arrays, Target]:
        path, target = pair.image, read_target(pair, self.targets)
        task, read = self.predictions
        arrays = read_arrays(path, task, bool(pair.others)) if is_arrays(path) else Arrays({"mean": read(path)})
        if not np.isfinite(mean := arrays.planes["mean"]).all():
            raise FileError(path, "holds numbers that are not finite")
        if len(size := mean.shape[:2]) < 2:
            raise FileError(path, "`mean` must have a height and a width")
        if not of_like_shape(size, target.size):
            # Many networks give one shape, mostly a square, whatever the image's.
            is_plausible = size[0] == size[1] or of_like_shape(size, target.size, LARGEST_STRETCH)
            note = self.findings.warn if is_plausible else self.findings.problem
            cure = "check that they belong together, and that any channels come last"
            note(path, f"has another shape than its target; {cure}", sizes(size, target.size, "target"))
        note_doubts(pair, target, self.targets, self.findings)
        return arrays, target

    def examples(self, pairs: list[Pair]) -> Iterator[tuple[np.ndarray, Target]]:
        chosen = pick([pair.name for pair in pairs], ALIGNMENT_EXAMPLES, "alignment")
        for pair in (pair for pair in pairs if pair.name in chosen):
            with suppress(FileError):  # it is named with any others like it
                arrays, target = self.read(pair)
                yield arrays.planes["mean"], target.each()[0]


def score(
    predictions: Path,
    targets: Path,
    task: Task,
    images: Path | None,
    settings: Scoring,
    protocol: str | None = None,
    per_image: Path | None = None,
    align: bool = False,
) -> dict[str, float]:
    _check_options(task, protocol, per_image)
    findings, options = Findings(), ScoringOptions(settings.thresholds, protocol, settings.colour_bound, align=align)
    if (part := tested_part(targets)) != targets:
        findings.read_as.append(f"split: {part}")
    task = task.targets.declared(read_declarations(part, findings, is_side=not layout_of(part)), findings).task
    pairs = scored_pairs(predictions, part, task.labels.mask_suffix, findings)
    findings.require_none()
    _warn_of_the_folders(pairs)
    reader, pictures = reader_of(pairs, task, options, findings), dict[str, Path]()
    if not settings.patches.square and all(is_arrays(pair.image) for pair in pairs):
        pictures = photographs(pairs, part, images, findings)
        if not pictures:
            log.warning(
                "no images beside the targets, so PAvPU counts a grid of squares; give --images for superpixels"
            )
    findings.require_none()
    scoring, window = reader.predictions.task.scoring, task.labels.window or settled_window(list(pictures.values()))
    alignment = scoring.alignment(reader.examples(pairs), options, findings) if align else None
    rows, sample_counts = dict[str, dict[str, float]](), set[int]()

    def measure(pair: Pair) -> ImageStatistics:
        (arrays, target), patches = reader.read(pair), None
        if pair.others:
            sample_counts.add(0 if arrays.samples is None else len(arrays.samples))
        if judged_among(arrays.planes):
            photograph = read_image(pictures[pair.name], window) if pictures else None
            patches = regions(photograph, target.size, settings.patches)
        try:
            first = target.each()[0]
            planes = alignment(arrays.planes, first) if alignment else arrays.planes
            for doubt in scoring.doubts(planes["mean"], first, options):
                findings.warn(pair.image, doubt)
            # An aligned variance is no longer in the unit of its `scale`.
            own = replace(options, scale=None if align else arrays.scale)
            return scoring.measure(pair.name, planes, target, patches, own, arrays.samples)
        except InputError as error:
            raise FileError(pair.image, str(error)) from None

    def measure_and_list(pair: Pair) -> tuple[str, ImageStatistics]:
        measured: ImageStatistics = {}
        with findings.noting():
            measured = measure(pair)
        if per_image and measured:  # alone, since the bins that rank a whole set are too coarse for one image
            rows[pair.name] = collect([(pair.name, measured)]).scores(scoring.summarise) | marks
        return pair.name, measured

    marks = {"aligned": 1.0} if align else {}  # so that they are never taken for scores without the truth's help
    statistics = collect(progress(map_ahead(measure_and_list, pairs, os.cpu_count() or 1), "scoring", len(pairs)))
    findings.report()
    statistics.require_labels()
    if "ranking.total" in statistics.columns and "pavpu.total" not in statistics.columns and not align:
        log.warning("PAvPU is left out: it needs `scale` in each .npz, the variance that counts as wholly uncertain")
    scores = statistics.scores(scoring.summarise) | marks
    _warn_of_the_samples(sample_counts, scores)
    if per_image:
        _write_per_image(per_image, list(scores), rows)
    return scores | {"n": len(pairs)}


def _check_options(task: Task, protocol: str | None, per_image: Path | None) -> None:
    if protocol and not task.scoring.protocols:
        raise InputError(f"{task.name} has only one protocol; leave --protocol out")
    if protocol and protocol not in task.scoring.protocols:
        raise unknown("protocol", protocol, task.scoring.protocols)
    if per_image and (per_image.suffix.lower() != ".csv" or per_image.is_dir()):
        raise InputError(f"--per-image {per_image}: name a file that ends in .csv")


def _warn_of_the_folders(pairs: list[Pair]) -> None:
    if 0 < sum(is_arrays(pair.image) for pair in pairs) < len(pairs):
        log.warning("only some predictions have an .npz, so the uncertainty maps are not scored")
    warn_of_a_mixture(pair.image for pair in pairs)
    if mark_in(first := file_of(pairs[0].target)):
        log.warning("%s was written by denseuq predict. Are the folders swapped? The targets go second", first)


def _warn_of_the_samples(counts: set[int], scores: dict[str, float]) -> None:
    """`counts` are those of the images that have several annotators."""
    if counts == {0} and any(name.startswith("annotator_") for name in scores):
        log.warning("ged and hm_iou need whole samples; predict with --samples %d", SAMPLES)
    elif counts != {SAMPLES} and "ged" in scores:
        found = " or ".join(map(str, sorted(counts)))
        log.warning("ged and hm_iou depend on the number of samples, usually %d; these images have %s", SAMPLES, found)


def reader_of(pairs: list[Pair], task: Task, options: ScoringOptions, findings: Findings) -> Reader:
    """An .npz says how many classes there are, and through which window a sharp image must be read."""
    if path := next((pair.image for pair in pairs if is_arrays(pair.image)), None):
        with suppress(FileError):  # it is named with any others like it
            task = task.declared(Labels(window=read_arrays(path, task).window))
        if task.likelihood == "categorical":
            mean = read_arrays(path, task).planes["mean"]
            if sums_to_one(mean, 0) and not sums_to_one(mean, -1):
                raise InputError(f"{path}: `mean` has its classes first; save it shaped (height, width, classes)")
            task = task.with_channels(math.prod(mean.shape[2:]))
    targets = task.targets.settled([source for pair in pairs for source in pair.targets], findings)
    others = [pair.image for pair in pairs if not is_arrays(pair.image)]
    return Reader(targets, task.scoring.predictions(others, targets, options, findings), findings)


def _write_per_image(path: Path, metrics: list[str], rows: dict[str, dict[str, float]]) -> None:
    """A score that an image does not define is left empty."""
    lines = [
        [inert(name), *(f"{rows[name][m]:.6g}" if m in rows[name] else "" for m in metrics)] for name in sorted(rows)
    ]
    write_text(path, csv_text([["image", *metrics], *lines]))
