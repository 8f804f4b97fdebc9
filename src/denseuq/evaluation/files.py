"""denseuq score: any model's predictions against their targets."""

import csv
import logging
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from denseuq.config.study import Scoring
from denseuq.data.findings import Findings
from denseuq.data.images import read_image
from denseuq.data.pairs import Pair
from denseuq.data.patches import regions
from denseuq.data.sources import file_of, pixel_count
from denseuq.data.window import settled_window
from denseuq.errors import FileError, InputError, unknown
from denseuq.files import csv_text, inert, set_aside, write_text
from denseuq.guarantees.guarantee import GuaranteeInUse, as_guarantee
from denseuq.io.arrays import is_arrays
from denseuq.io.destination import mark_in
from denseuq.io.makers import maker_of, warn_of_a_mixture
from denseuq.io.pairing import photographs
from denseuq.io.predictions import open_predictions
from denseuq.metrics.sets import guarantee_scores
from denseuq.metrics.statistics import ImageStatistics, Sums, collect
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SAMPLES
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)
SCORE = re.compile(r"[-+.e\d]*")


def score(
    predictions: Path,
    targets: Path,
    task: Task,
    images: Path | None,
    settings: Scoring,
    protocol: str | None = None,
    per_image: Path | None = None,
    align: bool = False,
    guarantee: Path | None = None,
) -> dict[str, float]:
    _check_options(task, protocol, per_image)
    if align and guarantee:
        raise InputError("a guarantee holds for predictions as they are, and --align reads the targets; leave one out")
    findings, options = Findings(), ScoringOptions(settings.thresholds, protocol, settings.colour_bound, align=align)
    pairs, reader, part = open_predictions(predictions, targets, task, options, findings)
    _warn_of_the_folders(pairs)
    task, pictures = reader.predictions.task, dict[str, Path]()
    use = GuaranteeInUse(as_guarantee(guarantee), task) if guarantee else None
    if use:
        for maker in (maker_of(pair.image) for pair in pairs):
            use.note(maker.model, maker.is_unfamiliar)
    if not settings.patches.square and all(is_arrays(pair.image) for pair in pairs):
        pictures = photographs(pairs, part, images, findings)
        if not pictures:
            log.warning(
                "no images beside the targets, so PAvPU counts a grid of squares; give --images for superpixels"
            )
    findings.require_none()
    scoring, window = task.scoring, task.labels.window or settled_window(list(pictures.values()))
    alignment = scoring.alignment(reader.examples(pairs), options, findings) if align else None
    numbering = reader.targets.numbering_check()
    rows, sample_counts = dict[str, dict[str, float]](), set[int]()

    def measure(pair: Pair) -> ImageStatistics:
        (arrays, target), patches = reader.read(pair), None
        if pair.others:
            sample_counts.add(0 if arrays.samples is None else len(arrays.samples))
        if judged_among(arrays.planes):
            patches = regions(
                read_image(pictures[pair.name], window) if pictures else None, target.size, settings.patches
            )
        try:
            first = target.each()[0]
            planes = alignment(arrays.planes, first) if alignment else arrays.planes
            for doubt in scoring.doubts(planes["mean"], first, options):
                findings.warn(pair.image, doubt)
            # An aligned variance is no longer in the unit of its `scale`.
            own = replace(options, scale=None if align else arrays.scale)
            of_sets = use.measure(planes, target) if use else {}
            measured = scoring.measure(pair.name, planes, target, patches, own, arrays.samples)
            numbering.add(planes, target)
            return measured | of_sets
        except InputError as error:
            raise FileError(pair.image, str(error)) from None

    def summarise(sums: Sums) -> dict[str, np.ndarray]:
        return scoring.summarise(sums) | guarantee_scores(sums)

    def measure_and_list(pair: Pair) -> tuple[str, ImageStatistics]:
        measured: ImageStatistics = {}
        with findings.noting():
            measured = measure(pair)
        if per_image and measured:  # alone, since the bins that rank a whole set are too coarse for one image
            rows[pair.name] = collect([(pair.name, measured)]).scores(summarise) | marks
        return pair.name, measured

    marks = {"aligned": 1.0} if align else {}  # so that they are never taken for scores without the truth's help
    measured = map_within(
        measure_and_list, pairs, usable_cores(), lambda pair: pixel_count(pair.target) * task.channels
    )
    statistics = collect(progress(measured, "scoring", len(pairs)))
    findings.report()
    statistics.require_labels()
    numbering.require_agreement()
    for doubt in use.doubts() if use else ():
        log.warning(doubt)
    if "ranking.total" in statistics.columns and "pavpu.total" not in statistics.columns and not align:
        log.warning("PAvPU is left out: it needs `scale` in each .npz, the variance that counts as wholly uncertain")
    scores = statistics.scores(summarise) | marks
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


def _write_per_image(path: Path, metrics: list[str], rows: dict[str, dict[str, float]]) -> None:
    """A score that an image does not define is left empty."""
    lines = [
        [inert(name), *(f"{rows[name][m]:.6g}" if m in rows[name] else "" for m in metrics)] for name in sorted(rows)
    ]
    if path.exists() and not _holds_only_scores(path, ["image", *metrics]):
        log.warning("%s held more than these scores, and is kept as %s", path, set_aside(path))
    write_text(path, csv_text([["image", *metrics], *lines]))


def _holds_only_scores(path: Path, columns: list[str]) -> bool:
    """Return whether a table has nothing but some of these columns, with numbers below them."""
    header, *rows = [*csv.reader(path.read_text("utf-8", "replace").splitlines())] or [[]]
    are_numbers = all(len(row) == len(header) and all(map(SCORE.fullmatch, row[1:])) for row in rows)
    return set(header) <= set(columns) and are_numbers
