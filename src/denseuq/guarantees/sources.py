"""denseuq conformalize: a guarantee, from any model's predictions and their targets."""

import os
from pathlib import Path

from denseuq.data.findings import Findings
from denseuq.data.groups import with_groups
from denseuq.data.pairs import Pair
from denseuq.guarantees.fitting import Predicted, Request, fit_guarantee
from denseuq.guarantees.guarantee import Guarantee, require_free
from denseuq.io.makers import maker_of
from denseuq.io.predictions import open_predictions
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.work import map_ahead, progress


def conformalize(predictions: Path, targets: Path, task: Task, request: Request, out: Path) -> Guarantee:
    require_free(out)
    findings, options = Findings(), ScoringOptions()
    pairs, reader, _ = open_predictions(predictions, targets, task, options, findings)
    task = reader.predictions.task
    if task.labels.groups:
        pairs = with_groups(pairs, task.labels.groups, findings)
    findings.require_none()
    request.require_enough(len(pairs), "images", task)

    def read(pair: Pair) -> Predicted | None:
        with findings.noting():
            arrays, target = reader.read(pair)
            for doubt in task.scoring.doubts(arrays.planes["mean"], target.each()[0], options):
                findings.warn(pair.image, doubt)
            return Predicted(pair.name, arrays.planes, target, maker_of(pair.image), pair.group)
        return None

    each = progress(map_ahead(read, pairs, os.cpu_count() or 1), "reading", len(pairs))
    guarantee = fit_guarantee(task, filter(None, each), request, findings, reader.targets.numbering_check())
    findings.report()
    guarantee.save(out)
    return guarantee
