"""This module measures each case of a folder of any model's predictions, as `denseuq measure` does."""

import logging
from collections.abc import Sequence
from pathlib import Path

from denseuq.data.findings import Findings
from denseuq.errors import InputError, blaming
from denseuq.evaluation.measurer import Measured, Measurer, classes_in
from denseuq.guarantees.guarantee import as_guarantees
from denseuq.guarantees.in_use import warnings_of
from denseuq.io.predictions import PredictionReader, case_files
from denseuq.io.sources import ModelCounter
from denseuq.io.tables import require_table_path, write_table
from denseuq.tasks.task import Task
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)

HARD = "these predictions hold no probabilities, so `expected_dice` and an object's `probability` say nothing"


def measure(predictions: Path, task: Task, out: Path, objects: Path | None, guarantees: Sequence[Path]) -> int:
    """Write the table of cases and any table of objects, and return the number of cases."""
    _check_options(task, out, objects)
    findings = Findings()
    files = case_files(predictions, findings)
    loaded = as_guarantees(list(guarantees))
    reader = PredictionReader.without_targets(list(files.values()), task, classes_in(loaded), findings)
    findings.require_none()
    measurer = Measurer(reader.task, loaded, lists_objects=bool(objects))
    sources = {}

    def attempt(name: str) -> Measured | None:
        with findings.noting(), blaming(files[name]):
            arrays = reader.read(files[name])
            sources[name] = arrays.source
            segmentation = reader.task.scoring.checked_segmentation(arrays.planes, arrays.geometry, arrays.valid)
            return measurer.measured(name, arrays, segmentation)
        return None

    each = map_within(attempt, files, usable_cores(), lambda name: reader.values_in(files[name]))
    cases = list(filter(None, progress(each, "measuring", len(files))))
    findings.report()
    models = ModelCounter()
    for name, file in files.items():
        models.add(sources[name], file)
    of_hard_masks = [HARD] if all(case.is_hard for case in cases) else []
    for warning in models.warnings() + of_hard_masks + warnings_of(measurer.in_use):
        log.warning(warning)
    columns = measurer.case_columns
    write_table(out, columns, ([row.get(name) for name in columns] for case in cases for row in case.rows))
    if objects:
        columns = measurer.object_columns(max(case.axes for case in cases))
        write_table(objects, columns, ([row.get(name) for name in columns] for case in cases for row in case.objects))
    return len(cases)


def _check_options(task: Task, out: Path, objects: Path | None) -> None:
    task.scoring.require_classes()
    require_table_path(out, "--out")
    if objects:
        require_table_path(objects, "--objects")
    if objects and objects.resolve() == out.resolve():
        raise InputError("--out and --objects name the same file; give each table its own")
