"""Several models, and folders of predictions from any tool, scored on one test set."""

import math
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from denseuq.arguments import Place, as_path, as_seed, as_task
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring
from denseuq.data.findings import Findings
from denseuq.data.folder import DataFolder
from denseuq.data.pairs import name_of
from denseuq.data.patches import regions
from denseuq.data.splits import tested_part
from denseuq.engine.description import DESCRIPTION, shipped_names
from denseuq.errors import InputError
from denseuq.evaluation.evaluator import Evaluator
from denseuq.files import write_text
from denseuq.io.case import Case
from denseuq.io.examples import examples_in, open_held_out
from denseuq.io.predictions import (
    Photographs,
    PredictionFolder,
    classes_of,
    may_lack_predictions,
    paired,
    prediction_files,
)
from denseuq.metrics.statistics import ImageStatistics
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.predictor import Predictor, load
from denseuq.report.comparison import MARK, comparison_page
from denseuq.report.frames import Frame
from denseuq.report.layers import predicted_layers, true_layers
from denseuq.report.results import Result, results_of
from denseuq.report.templates import require_replaceable
from denseuq.report.viewer import Chunks, ViewerSet, part_of, viewer_data
from denseuq.tasks.numbering import numbers_among, renumbered_planes
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.work import map_within, usable_cores

SETTINGS = Scoring()
VIEWED_PIXELS = 2**18  # of each image, or of each slice of a volume

Rival = Predictor | Path  # a model, or a folder of predictions


def compare(
    models: Mapping[str, Predictor | Place],
    data: Place,
    *,
    out: Place,
    task: str | None = None,
    num_classes: int | None = None,
    ignore_index: int | None = None,
    depth_scale: float | None = None,
    seed: int = 0,
) -> dict[str, dict[str, float]]:
    """Score models on the same images, and write `report.html`, with paired intervals, plots and a viewer.

    Args:
        models: By the name that the report shows: a model from `load`, `wrap` or `train`, the folder of a run, the
            name of a ready model, or a folder of predictions from any tool, as `denseuq score` reads it.
        data: A data folder that none of them was trained or calibrated on. If it has splits, the last is used.
        out: The folder for the report. If there are many images, the viewer keeps some in `report_files/` beside it.
        task: By default that of the first model. It is needed if all are folders of predictions.
        num_classes: For "multiclass". By default that of the first model, or up to the highest number in the files.
        ignore_index: The value of pixels without a label.
        depth_scale: The value of one metre in depth files.
        seed: Of the models' draws.

    Returns:
        Each model's scores, without any calibrator.

    Examples:
        >>> mine = denseuq.wrap(my_net, task="binary", method="md")
        >>> scores = denseuq.compare({"mine": mine, "md": "runs/md"}, "my-test-data", out="comparison")
        >>> list(scores), scores["mine"]["n"]
        (['mine', 'md'], 6)
    """
    page = as_path(out, "out") / "report.html"
    seed = as_seed(seed)
    rivals = _rivals(models)
    require_replaceable(page, MARK, "comparison")
    chunks = Chunks(page)
    predictors = [rival for rival in rivals.values() if isinstance(rival, Predictor)]
    if task is None and not predictors:
        raise InputError('folders of predictions do not say their task; name it, as in task="binary"')
    labels = {"num_classes": num_classes, "ignore_index": ignore_index, "depth_scale": depth_scale}
    asked = as_task(predictors[0].task if task is None else task, **labels)
    trained_scale = next((predictor.depth_scale for predictor in predictors if predictor.depth_scale), None)
    folder = open_held_out(as_path(data, "data"), asked, _classes(rivals, asked), trained_scale, testing=True)
    folder = _as_far_as_predicted(folder, [rival for rival in rivals.values() if isinstance(rival, Path)])

    with tempfile.TemporaryDirectory() as scratch:
        test_set = _TestSet(folder, Path(scratch), chunks)
        # All are opened first, so that a missing file or another task is named before any model runs.
        opened = {name: test_set.open(name, rival, seed) for name, rival in rivals.items()}
        scored = {name: test_set.scored(name, *each) for name, each in opened.items()}
    notes = {name: each.warnings for name, each in scored.items() if each.warnings}
    for name, found in notes.items():
        for warning in found:
            warnings.warn(f"{name}: {warning}", stacklevel=2)
    results = [result for each in scored.values() for result in each.results]
    descriptions = {name: _described(rival) for name, rival in rivals.items()}
    write_text(page, comparison_page(results, viewer_data([test_set.shown], chunks), descriptions, warnings=notes))
    chunks.remove_earlier_files()
    return {name: each.scores for name, each in scored.items()}


def _rivals(models: object) -> dict[str, Rival]:
    if not isinstance(models, Mapping) or not models or not all(isinstance(name, str) and name for name in models):
        raise InputError('give the models by name, as in {"mine": model, "theirs": "their-predictions"}')
    rivals: dict[str, Rival] = {}
    for name, model in models.items():
        if isinstance(model, str | os.PathLike):
            path = Path(model)
            is_a_run = (path / DESCRIPTION).exists() or (str(model) in shipped_names() and not path.exists())
            if not is_a_run and not path.is_dir():
                ready = ", ".join(shipped_names())
                raise InputError(f"{path}: no such folder; give that of a run or of predictions, or one of {ready}")
            rivals[name] = load(path) if is_a_run else path
        elif isinstance(model, Predictor):
            rivals[name] = model
        else:
            kind = type(model).__name__
            raise InputError(f"{name}: must be a model or a folder, not {kind}; denseuq.wrap makes a model")
    return rivals


def _classes(rivals: Mapping[str, Rival], task: Task) -> Labels:
    """Return the classes of the comparison: those of the first rival that names them, or else that counts them."""
    each = [
        rival.of_task.labels if isinstance(rival, Predictor) else classes_of(prediction_files(rival), task)
        for rival in rivals.values()
    ]
    named = [labels for labels in each if labels.class_names]
    first = next(iter(named or [labels for labels in each if labels.plain()]), Labels())
    return Labels(num_classes=first.num_classes, class_names=first.class_names, ignore_index=first.ignore_index)


def _as_far_as_predicted(folder: DataFolder, predictions: list[Path]) -> DataFolder:
    """Return a folder of nnU-Net's training cases with only those that have been predicted, and any other whole."""
    if not predictions or not may_lack_predictions(folder.path):
        return folder
    names = {name_of(file) for rival in predictions for file in prediction_files(rival)}
    return replace(folder, pairs=[pair for pair in folder.pairs if pair.name in names] or folder.pairs)


def _described(rival: Rival) -> str:
    if isinstance(rival, Path):
        return f"the predictions in the folder {rival.resolve().name}"
    last_word = rival.name.split()[-1]
    if rival.run:
        return f"a run of the method {rival.method}, whose weights have the hash {last_word}"
    return f"a module of the class {last_word}, with the method {rival.method}"


@dataclass(frozen=True)
class _Scored:
    scores: dict[str, float]
    warnings: list[str]
    results: list[Result]


class _TestSet:
    """The images of a comparison, on which each rival is scored in turn."""

    def __init__(self, folder: DataFolder, scratch: Path, chunks: Chunks) -> None:
        self._folder = folder
        self._task = folder.targets.task
        self._scratch = scratch  # where superpixels wait for the next rival
        self.shown = ViewerSet(folder.path.resolve().name, self._task, chunks)

    def open(self, name: str, rival: Rival, seed: int) -> tuple[Evaluator, Iterator[Case]]:
        """Return an evaluator for a rival, and its cases, which are predicted or read only once they are used."""
        findings = Findings()
        if isinstance(rival, Path):
            return Evaluator.for_cases(self._task, ScoringOptions(), findings), self._cases_in(rival, findings)
        own = rival.of_task
        if own.parts.objective != self._task.parts.objective:
            raise InputError(f"{name}: is a model for {own.name}, and this comparison is of {self._task.name}")
        if own.channels != self._task.channels:
            raise InputError(f"{name}: has {own.channels} classes, and this comparison has {self._task.channels}")
        cases = rival.cases(examples_in(self._folder, rival.reader), seed, with_samples=True)
        return Evaluator.for_cases(self._task, ScoringOptions(calibration=rival.calibration), findings), cases

    def _cases_in(self, predictions: Path, findings: Findings) -> Iterator[Case]:
        folder = self._folder
        pairs = paired(predictions, tested_part(folder.path), self._task.labels.mask_suffix, findings)
        findings.require_none()
        by_name = {pair.name: pair for pair in pairs}
        if missing := [pair.name for pair in folder.pairs if pair.name not in by_name]:
            raise InputError(f"{predictions}: has no prediction for {len(missing)} images, such as {missing[0]}")
        files = PredictionFolder(pairs, folder.targets, self._task, ScoringOptions(), findings)
        files.photographs = Photographs({pair.name: pair.image for pair in folder.pairs}, self._task.labels.window)
        findings.require_none()
        return (files.case(by_name[pair.name]) for pair in folder.pairs)

    def scored(self, name: str, evaluator: Evaluator, cases: Iterator[Case]) -> _Scored:
        """Return a rival's scores, and add its maps to the viewer."""

        def measured(numbered: tuple[int, Case]) -> tuple[Case, ImageStatistics]:
            number, case = numbered
            return case, evaluator.measure(case._replace(regions=self._regions(number, case)))

        def values_of(numbered: tuple[int, Case]) -> int:
            return math.prod(numbered[1].target.size) * self._task.channels

        numbered_cases = enumerate(map(self._renumbered, cases))
        try:
            for case, of_the_case in map_within(measured, numbered_cases, usable_cores(), values_of):
                evaluator.add(case, of_the_case)
                self._show(name, case)
            scores = evaluator.scores()
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        groups = [str(pair.group) for pair in self._folder.pairs] if self._task.labels.groups else None
        statistics = replace(evaluator.statistics().in_blocks(None, groups=groups), about=self._about(name, groups))
        results = list(results_of({"clean": statistics}, SETTINGS.bootstrap))
        return _Scored(scores, evaluator.warnings(scores), results)

    def _show(self, model: str, case: Case) -> None:
        """Add a rival's maps of a case to the viewer, and for the first rival also the image and its truth."""
        target = case.target
        frame = Frame.of(target.size, target.geometry, VIEWED_PIXELS)
        if case.name not in self.shown.cases:
            assert case.read_image
            shared = part_of(frame, true_layers(self._task, target), case.read_image())
            first_slice = frame.heaviest_slice(target.values[0] > 0)
            self.shown.add_case(case.name, frame, shared, first_slice)
        self.shown.add_model(case.name, model, part_of(frame, predicted_layers(self._task, case.planes, case.valid)))

    def _renumbered(self, case: Case) -> Case:
        """Return a case with the comparison's class numbers. A prediction that names none has the folder's own."""
        targets = self._folder.targets
        is_named = bool(case.source.class_names and targets.stored_class_names)
        case = case._replace(has_known_numbering=is_named or bool(targets.labels.class_mapping))
        own = case.source.class_names or targets.stored_class_names
        wanted = targets.labels.class_names
        if not own or not wanted or own == wanted:
            return case
        if len(own) != len(wanted):
            raise InputError(f"has {len(own)} classes, and this comparison has {len(wanted)}")
        numbers = numbers_among(own, wanted)
        samples = None if case.samples is None else numbers[case.samples.astype(int)]
        return case._replace(planes=renumbered_planes(case.planes, numbers), samples=samples)

    def _regions(self, number: int, case: Case) -> np.ndarray | None:
        if not case.read_image or not judged_among(case.planes) or len(case.target.size) > 2:
            return None
        file = self._scratch / f"{number}.npz"
        if not file.exists():
            np.savez_compressed(file, regions(case.read_image(), case.target.size, SETTINGS.patches))
        with np.load(file) as stored:
            return stored["arr_0"]

    def _about(self, name: str, groups: list[str] | None) -> dict[str, object]:
        """Return what a study would note of a run, as far as it is known. Nothing is known of the training."""
        return {
            "task": self._task.name,
            "variant": "compared",
            "method": name,
            "seed": 0,
            "dataset": self._folder.path.resolve().name,
            "run_id": name,
            "trained_on": "",
            "training_images": 0,
            "generated": False,
            "kinds": {"weights": "point"},
            "last_epoch": {},
            "labels": (self._task.labels.of_classes() or Labels()).plain(),
            "groups": len(set(groups or ())),
        }
