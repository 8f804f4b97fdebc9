"""Several models, and folders of predictions from any tool, scored on one test set."""

import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.arguments import Place, as_path, as_seed, as_task
from denseuq.config.labels import Labels
from denseuq.config.study import Scoring as ScoringSettings
from denseuq.data.findings import Findings
from denseuq.data.folder import DataFolder
from denseuq.data.pairs import pick
from denseuq.data.patches import regions
from denseuq.data.splits import tested_part
from denseuq.data.target import Target
from denseuq.engine.description import DESCRIPTION
from denseuq.engine.estimator import Estimator
from denseuq.engine.picture import Picture
from denseuq.errors import FileError, InputError
from denseuq.files import write_text
from denseuq.io.arrays import is_arrays
from denseuq.io.examples import of_folder, open_held_out
from denseuq.io.makers import class_names_in
from denseuq.io.pairing import prediction_files, scored_pairs
from denseuq.io.predictions import Reader, classes_of
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.predictor import Predictor, load
from denseuq.report.comparison import MARK, comparison_page
from denseuq.report.galleries import Gallery
from denseuq.report.results import Result, results_of
from denseuq.tasks.numbering import NumberingCheck, numbers_among, renumbered_planes
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes, planes_of

SETTINGS = ScoringSettings(gallery=5)


class Predicted(NamedTuple):
    picture: Picture
    target: Target
    planes: Planes
    options: ScoringOptions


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
        models: By the name that the report shows: a model from `load`, `wrap` or `train`, the folder of a run, or
            a folder of predictions from any tool, as `denseuq score` reads it.
        data: A data folder that none of them was trained or calibrated on. If it has splits, the last is used.
        out: The folder for the report.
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
    page, seed, entries = as_path(out, "out") / "report.html", as_seed(seed), _entries(models)
    if page.parent.is_file() or (page.exists() and MARK.encode() not in page.read_bytes()[:500]):
        raise InputError(f"{page}: is in the way, and is no earlier comparison; give another out")
    estimators = {name: entry._estimator for name, entry in entries.items() if isinstance(entry, Predictor)}
    labels = {"num_classes": num_classes, "ignore_index": ignore_index, "depth_scale": depth_scale}
    trained_with = next((each.depth_scale for each in estimators.values() if each.depth_scale), None)
    asked = _task(estimators, task, labels)
    model = _classes(entries, asked)
    folder = open_held_out(as_path(data, "data"), asked, model, trained_with, testing=True)
    _require_one_task(estimators, folder.targets.task)
    # Folders are paired first, so that a missing file is named before any model runs.
    predictions = {
        name: _of_model(name, entry, folder, seed) if isinstance(entry, Predictor) else _of_files(name, entry, folder)
        for name, entry in entries.items()
    }
    results, galleries = list[Result](), list[Gallery]()
    with tempfile.TemporaryDirectory() as superpixels:
        for name, predicted in predictions.items():
            own, gallery = _Scorer(folder, Path(superpixels)).scored(name, predicted)
            results += own
            galleries.append(gallery)
    folder.findings.report()
    write_text(page, comparison_page(results, galleries, {name: _described(entry) for name, entry in entries.items()}))
    plain = (result for result in results if result.plain)
    return {r.method: {name: float(values[0]) for name, values in r.replicates.items()} | {"n": r.n} for r in plain}


def _entries(models: object) -> dict[str, Predictor | Path]:
    if not isinstance(models, Mapping) or not models or not all(isinstance(name, str) and name for name in models):
        raise InputError('give the models by name, as in {"mine": model, "theirs": "their-predictions"}')
    entries: dict[str, Predictor | Path] = {}
    for name, model in models.items():
        if isinstance(model, str | os.PathLike):
            model = load(model) if (Path(model) / DESCRIPTION).exists() else Path(model)
        if not isinstance(model, Predictor | Path):
            raise InputError(
                f"{name}: must be a model or a folder, not {type(model).__name__}; denseuq.wrap makes a model"
            )
        if isinstance(model, Path) and not model.is_dir():
            raise InputError(f"{model}: no such folder; give that of a run, or of predictions")
        entries[name] = model
    return entries


def _task(estimators: Mapping[str, Estimator], name: object, labels: Mapping[str, object]) -> Task:
    first = next((estimator.task for estimator in estimators.values()), None)
    if name is None and first is None:
        raise InputError('folders of predictions do not say their task; name it, as in task="binary"')
    return as_task(first.name if name is None and first else name, **labels)


def _classes(entries: Mapping[str, Predictor | Path], task: Task) -> Labels:
    """Return the classes of the comparison: those of the first entry that names them, or else that counts them."""
    each = [
        entry._estimator.task.labels if isinstance(entry, Predictor) else classes_of(prediction_files(entry), task)
        for entry in entries.values()
    ]
    named = [labels for labels in each if labels.class_names]
    first = next(iter(named or [labels for labels in each if labels.plain()]), Labels())
    return Labels(num_classes=first.num_classes, class_names=first.class_names, ignore_index=first.ignore_index)


def _renumbered(
    name: str, predictions: Iterator[Predicted], class_names: Sequence[str] | None, targets: Targets
) -> Iterator[Predicted]:
    """Yield a model's predictions with the comparison's class numbers. Classes without names have the folder's."""
    stored_names = targets.stored_class_names
    check = NumberingCheck(is_needed=targets.task.likelihood == "categorical")
    check.is_needed &= not (targets.labels.class_mapping or (class_names and stored_names))
    own, wanted = class_names or stored_names, targets.labels.class_names
    try:
        numbers = numbers_among(own, wanted) if own and wanted and own != wanted else None
        if numbers is not None and len(numbers) != targets.task.channels:
            raise InputError(f"has {len(numbers)} classes, and this comparison has {targets.task.channels}")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    for each in predictions:
        renumbered = each if numbers is None else each._replace(planes=renumbered_planes(each.planes, numbers))
        yield renumbered
        check.add(renumbered.planes, each.target)
    try:
        check.require_agreement()
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _require_one_task(estimators: Mapping[str, Estimator], task: Task) -> None:
    for name, estimator in estimators.items():
        own = estimator.task
        if own.parts.objective != task.parts.objective:
            raise InputError(f"{name}: is a model for {own.name}, and this comparison is of {task.name}")
        if own.channels != task.channels:
            raise InputError(f"{name}: has {own.channels} classes, and this comparison has {task.channels}")


def _described(entry: Predictor | Path) -> str:
    if isinstance(entry, Path):
        return f"the predictions in the folder {entry.resolve().name}"
    method, *_, source = entry._estimator.name.split()
    if entry._estimator.is_wrapped:
        return f"a module of the class {source}, with the method {method}"
    return f"a run of the method {method}, whose weights have the hash {source}"


def _of_model(name: str, model: Predictor, folder: DataFolder[Targets], seed: int) -> Iterator[Predicted]:
    estimator, seen = model._estimator, 0
    options = ScoringOptions(scale=estimator.scale_with(None), calibration=estimator.calibration)

    def predictions() -> Iterator[Predicted]:
        nonlocal seen
        for picture, maps, target in model._predicted(of_folder(folder, estimator.window), seed):
            seen += estimator.use_of(picture) is not None
            yield Predicted(picture, target, planes_of(maps), options)

    yield from _renumbered(name, predictions(), estimator.task.labels.class_names, folder.targets)
    if seen:
        warnings.warn(
            f"{name} was trained or calibrated on {seen} of these images, which flatters its scores", stacklevel=2
        )


def _of_files(name: str, predictions: Path, folder: DataFolder[Targets]) -> Iterator[Predicted]:
    findings, task = Findings(), folder.targets.task
    pairs = scored_pairs(predictions, tested_part(folder.path), task.labels.mask_suffix, findings)
    findings.require_none()
    by_name, files = {pair.name: pair for pair in pairs}, [pair.image for pair in pairs]
    pictures = [file for file in files if not is_arrays(file)]
    reader = Reader(
        folder.targets, task.scoring.predictions(pictures, folder.targets, ScoringOptions(), findings), findings
    )
    findings.report()
    if missing := [pair.name for pair in folder.pairs if pair.name not in by_name]:
        raise InputError(f"{predictions}: has no prediction for {len(missing)} images, such as {missing[0]}")

    def read() -> Iterator[Predicted]:
        for picture, target in of_folder(folder, None):
            arrays, _ = reader.read(by_name[picture.name])
            for doubt in task.scoring.doubts(arrays.planes["mean"], target.each()[0], ScoringOptions()):
                findings.warn(by_name[picture.name].image, doubt)
            yield Predicted(picture, target, arrays.planes, ScoringOptions(scale=arrays.scale))
        findings.report()

    return _renumbered(name, read(), class_names_in(files), folder.targets)


@dataclass(frozen=True)
class _Scorer:
    folder: DataFolder[Targets]
    superpixels: Path  # where they wait for the next model

    def scored(self, name: str, predictions: Iterator[Predicted]) -> tuple[list[Result], Gallery]:
        task, pairs = self.folder.targets.task, self.folder.pairs
        shown, items = (
            pick([pair.name for pair in pairs], SETTINGS.gallery, "gallery"),
            dict[str, dict[str, np.ndarray]](),
        )

        def measured() -> Iterator[tuple[str, ImageStatistics]]:
            for number, (picture, target, planes, options) in enumerate(predictions):
                seen, patches = {"input": picture.pixels}, self._regions(number, picture, target)
                try:
                    yield (
                        picture.name,
                        task.scoring.measure(picture.name, dict(planes) | seen, target, patches, options),
                    )
                except InputError as error:
                    raise FileError(f"{name} on {picture.name}", str(error)) from None
                if picture.name in shown:
                    arrays = dict(planes) | {"image": picture.pixels} | task.targets.pack(target)
                    items[picture.name] = task.scoring.for_gallery(arrays)

        groups = [str(pair.group) for pair in pairs] if task.labels.groups else None
        statistics = collect(measured())
        statistics.require_labels()
        statistics = replace(statistics.in_blocks(None, groups=groups), about=self._about(name, groups))
        return list(results_of({"clean": statistics}, SETTINGS.bootstrap)), Gallery(statistics.about, items, False)

    def _regions(self, number: int, picture: Picture, target: Target) -> np.ndarray:
        if not (file := self.superpixels / f"{number}.npz").exists():
            np.savez_compressed(file, regions(picture.pixels, target.size, SETTINGS.patches))
        with np.load(file) as stored:
            return stored["arr_0"]

    def _about(self, name: str, groups: list[str] | None) -> dict[str, object]:
        """As a study notes it of a run. Nothing is known of the training."""
        task = self.folder.targets.task
        return {
            "task": task.name,
            "variant": "compared",
            "method": name,
            "seed": 0,
            "dataset": self.folder.path.resolve().name,
            "run_id": name,
            "trained_on": "",
            "training_images": 0,
            "generated": False,
            "kinds": {"weights": "point"},
            "last_epoch": {},
            "labels": (task.labels.of_classes() or Labels()).plain(),
            "groups": len(set(groups or ())),
        }
