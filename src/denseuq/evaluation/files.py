"""Scoring a folder of any model's predictions, as `denseuq score` does."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from denseuq.config.study import Scoring
from denseuq.data.findings import Findings, readable
from denseuq.data.pairs import Pair, pick
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError, blaming, unknown
from denseuq.evaluation.evaluator import Evaluator
from denseuq.evaluation.scores import Scores
from denseuq.guarantees.guarantee import Guarantees
from denseuq.io.case import Case
from denseuq.io.predictions import PredictionFolder
from denseuq.io.tables import require_table_path, write_table
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)
ALIGNMENT_EXAMPLES = 20


def score(
    predictions: Path,
    targets: Path,
    task: Task,
    images: Path | None,
    settings: Scoring,
    protocol: str | None = None,
    per_image: Path | None = None,
    align: bool = False,
    guarantee: Guarantees | None = None,
    *,
    with_pavpu: bool = True,
) -> Scores:
    """Return the folder's scores, log any warnings, and write each image's scores to any `per_image` table."""
    _check_options(task, protocol, per_image)
    if align and guarantee:
        raise InputError("a guarantee holds for predictions as they are, and --align reads the targets; leave one out")
    findings = Findings()
    options = ScoringOptions(
        settings.thresholds,
        protocol,
        settings.colour_bound,
        align=align,
        patches=settings.patches,
        with_pavpu=with_pavpu,
    )
    folder = PredictionFolder.open(predictions, targets, task, options, findings, images)
    findings.require_none()
    evaluator = Evaluator.for_cases(folder.task, options, findings, guarantee)
    alignment = folder.task.scoring.alignment(_examples(folder), options, findings) if align else None
    marks = {"aligned": 1.0} if align else {}  # so that they are never taken for scores without the truth's help

    def measured(pair: Pair) -> tuple[Case, ImageStatistics] | None:
        with findings.noting():
            case = folder.case(pair)
            if alignment:  # its variances are then no longer in the unit of its `scale`
                with blaming(case.place):
                    case = case._replace(planes=alignment(case.planes, case.target.each()[0]), scale=None)
            return case, evaluator.measure(case)
        return None

    rows = {}
    each = map_within(measured, folder.pairs, usable_cores(), folder.values_of)
    for case, statistics in filter(None, progress(each, "scoring", len(folder.pairs))):
        evaluator.add(case, statistics)
        if per_image:  # alone, since the bins that rank a whole set are too coarse for one image
            rows[case.name] = collect([(case.name, statistics)]).scores(evaluator.summarise) | marks
        del case  # or a large image's maps would outlive it
    for line in dict.fromkeys(findings.read_as):
        log.info(readable(line))
    scores = evaluator.report(log.warning)
    count = scores.pop("n")
    if per_image:
        names = list(scores | marks)
        write_table(per_image, ["image", *names], ([image, *map(rows[image].get, names)] for image in sorted(rows)))
    return evaluator.with_its_cases(scores | marks | {"n": count}, folder.pairs)


def _check_options(task: Task, protocol: str | None, per_image: Path | None) -> None:
    if protocol and not task.scoring.protocols:
        raise InputError(f"{task.name} has only one protocol; leave --protocol out")
    if protocol and protocol not in task.scoring.protocols:
        raise unknown("protocol", protocol, task.scoring.protocols)
    if per_image:
        require_table_path(per_image, "--per-image")


def _examples(folder: PredictionFolder) -> Iterator[tuple[np.ndarray, Target]]:
    """Yield a few predictions with their targets, from which the form of an alignment is chosen."""
    chosen = pick([pair.name for pair in folder.pairs], ALIGNMENT_EXAMPLES, "alignment")
    for pair in (pair for pair in folder.pairs if pair.name in chosen):
        with suppress(FileError):  # it is named later, with any others like it
            case = folder.case(pair)
            if np.isfinite(case.planes["mean"]).all():
                yield case.planes["mean"], case.target.each()[0]
