"""This module gathers all that the review page shows of one case."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.images import Size
from denseuq.data.pairs import read_target
from denseuq.data.scans import geometry_of
from denseuq.data.target import Target
from denseuq.errors import FileError, blaming
from denseuq.evaluation.checks import CaseChecks, check_image, check_planes
from denseuq.evaluation.measurer import Measurer, Row
from denseuq.guarantees.guarantee import Guarantee
from denseuq.io.arrays import Arrays, read_sets
from denseuq.io.case import Case
from denseuq.io.review_cases import ReviewCases
from denseuq.io.review_tables import LabelIssue
from denseuq.io.sources import digest_of_file
from denseuq.metrics.measurements import outcomes
from denseuq.report.frames import Frame
from denseuq.report.layers import Layer, alternative_layers, predicted_layers, set_layers, true_layers
from denseuq.report.viewer import Part, part_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.components import Box
from denseuq.uncertainty.maps import PredictionSource

MOST_OBJECTS = 100


class Inspected(NamedTuple):
    name: str
    frame: Frame
    part: Part
    first_slice: int
    key: str  # of the image, and of the prediction or the label that is judged
    source: PredictionSource
    numbers: dict[str, float]  # by which the cases can be sorted


class Inspector:
    """An inspector reads, checks, measures and packs one case at a time. Several threads may use it at once."""

    def __init__(self, cases: ReviewCases, guarantees: Sequence[Guarantee], findings: Findings) -> None:
        self._cases = cases
        self._task = cases.task
        self._scoring = cases.task.scoring
        self._has_classes = cases.task.likelihood != "gaussian"
        if guarantees:
            self._scoring.require_classes()
        self.checks = CaseChecks(cases.task, findings)
        self.measurer = Measurer(cases.task, guarantees, lists_objects=True)
        self._findings = findings

    def inspected(self, name: str, issue: LabelIssue | None, *, needs_priority: bool) -> Inspected:
        """Return a case as the page holds it. With an `issue`, it is the label that is judged."""
        cases = self._cases
        if not (file := cases.photographs.files.get(name)):
            raise FileError(name, "has no image of its stem, or has several")
        with blaming(file):
            image = cases.photographs.read(file)
            geometry = geometry_of(file)
        frame = Frame.of(image.shape[:-1], geometry)
        target = read_target(cases.pairs[name], cases.targets) if cases.targets and name in cases.pairs else None
        layers: dict[str, Layer] = {}
        facts: dict[str, Any] = {}
        numbers: dict[str, float] = {}
        source = PredictionSource()
        if target:
            with blaming(cases.pairs[name].target):
                check_image(frame.size, geometry, target.size, target.geometry)
            layers |= true_layers(self._task, target, cases.annotators_of(name))
        if cases.reader and (prediction := cases.predictions.get(name)):
            with blaming(prediction):
                arrays = cases.reader.read(prediction, with_samples=True)
                case = self._checked(name, prediction, arrays, target, frame, geometry)
                layers |= self._layers(prediction, arrays)
                facts, numbers = self._measured(name, arrays, case, frame, needs_priority=needs_priority)
            source = arrays.source
        if issue:
            facts["issue"] = issue.words | {"place": self._place_of(name, issue.box, target, frame)}
            numbers["suspicion"] = issue.score
        judged = target.values if issue and target else layers["prediction"].values
        key = _key(name, file, judged, is_a_label=bool(issue))
        first_slice = _first_slice(frame, layers, facts)
        return Inspected(name, frame, part_of(frame, layers, image, facts=facts), first_slice, key, source, numbers)

    def _checked(
        self, name: str, file: Path, arrays: Arrays, target: Target | None, frame: Frame, geometry: Geometry | None
    ) -> Case | None:
        """Raise unless a prediction fits its image and any target, and return it beside that target."""
        size = self._scoring.size_of(arrays.planes["mean"])
        doubt = check_image(frame.size, geometry, size, arrays.geometry)
        if doubt and (not target or target.size == size):  # or else the checks of a case have the same doubt
            self._findings.warn(file, doubt)
        if not target:
            check_planes(arrays.planes, len(size))
            return None
        assert self._cases.targets
        is_known = self._cases.targets.has_known_numbering
        case = Case(name, arrays.planes, target, has_known_numbering=is_known, file=file, geometry=arrays.geometry)
        case = case.within(arrays.valid)
        self.checks.check(case)
        return case

    def _layers(self, file: Path, arrays: Arrays) -> dict[str, Layer]:
        planes = arrays.planes
        size = self._scoring.size_of(planes["mean"])
        if not self._has_classes:
            self._scoring.check_prediction(planes, Target.of(np.zeros((*size, self._task.channels), np.float32)))
        if arrays.samples is not None and len(arrays.samples.shape) <= len(size):
            raise FileError("", "`samples` must be shaped (samples, height, width)")
        layers = predicted_layers(self._task, planes, arrays.valid)
        layers |= alternative_layers(self._task, planes["mean"], layers, arrays.samples)
        return layers | (set_layers(self._task, read_sets(file), arrays.valid) if arrays.task else {})

    def _measured(
        self, name: str, arrays: Arrays, case: Case | None, frame: Frame, *, needs_priority: bool
    ) -> tuple[dict[str, Any], dict[str, float]]:
        """Return the facts that stand beside a case, and the numbers that it can be sorted by."""
        facts: dict[str, Any] = {}
        numbers: dict[str, float] = {}
        review_score = self._scoring.review_score
        if self._has_classes:
            facts, numbers = self._of_classes(name, arrays, case, frame)
        elif case and case.target.labelled.any():
            options = ScoringOptions(groups=frozenset({"accuracy"}))
            statistics = self._scoring.measure(name, {"mean": case.planes["mean"]}, case.target, None, options)
            numbers["accuracy"] = np.asarray(statistics[self._scoring.accuracy]).item()
        if needs_priority and review_score and "total" in arrays.planes:
            numbers["priority"] = self._scoring.review_priority(arrays.planes, review_score, arrays.valid)
        return facts, numbers

    def _of_classes(
        self, name: str, arrays: Arrays, case: Case | None, frame: Frame
    ) -> tuple[dict[str, Any], dict[str, float]]:
        segmentation = self._scoring.checked_segmentation(arrays.planes, arrays.geometry, arrays.valid)
        measured = self.measurer.measured(name, arrays, segmentation)
        rows = dict(zip(segmentation.measurements, measured.rows, strict=True))
        numbers = {"size": sum(one.size for one in segmentation.measurements.values())}
        numbers["objects"] = len(measured.objects)
        if not measured.is_hard:
            numbers["expected_dice"] = segmentation.expected_dice
        if bounds := [float(row["dice_low"] or 0) for row in measured.rows if "dice_low" in row and row["size"]]:
            numbers["dice_low"] = min(bounds)
        if case:
            each = [outcomes(*one) for one in case.annotations(self._task, case.at_the_targets_size(self._task))]
            for number, row in rows.items():
                if found := [own[number] for own in each if number in own]:
                    row["dice"] = float(np.mean([outcome.dice for outcome in found]))
                    if case.target.size == segmentation.predicted.shape:  # or its pixels would be other ones
                        row["true_size"] = sum(outcome.size for outcome in found) / len(each)
            of_annotators = [np.mean([outcome.dice for outcome in own.values()] or [1]) for own in each]
            numbers["accuracy"] = float(np.mean(of_annotators))
        largest = sorted(measured.objects, key=lambda row: -float(row["size"] or 0))[:MOST_OBJECTS]
        objects = [_placed(row, segmentation.predicted.shape, frame) for row in largest]
        # JSON has no infinity, which is the upper end of an interval that too few cases were fitted on.
        classes = [{key: cell for key, cell in row.items() if cell not in (np.inf, -np.inf)} for row in rows.values()]
        facts = {"classes": classes, "objects": objects, "isHard": measured.is_hard}
        size = segmentation.predicted.shape
        return facts | ({} if size == frame.size else {"measuredAt": size[::-1]}), numbers

    def _place_of(self, name: str, box: Box, target: Target | None, frame: Frame) -> list[list[float]] | None:
        if not target:
            raise FileError(name, "has no target of its stem; give --targets the data folder that label-issues read")
        if box and (len(box) != len(target.size) or any(b.stop > n for b, n in zip(box, target.size, strict=True))):
            raise FileError(name, "its box lies outside its target; run label-issues again on these targets")
        return frame.shares_of(box, target.size) if box else None


def _placed(row: Row, size: Size, frame: Frame) -> dict[str, object]:
    """Return an object as the page lists it, with its box as shares of the frame."""
    box = tuple(slice(row[f"{axis}_min"], int(row[f"{axis}_max"] or 0) + 1) for axis in "zyx"[-len(size) :])
    listed = {column: row[column] for column in ("class", "object", "size", "unit", "probability", "kept")}
    return {**listed, "place": frame.shares_of(box, size)}


def _key(name: str, image: Path, judged: np.ndarray, *, is_a_label: bool) -> str:
    """Return what a decision is stored under. Its first half stays if the same image gets another prediction."""
    of_the_image = hashlib.sha256(f"{name}/{digest_of_file(image)}".encode()).hexdigest()[:16]
    of_the_answer = hashlib.sha256(np.ascontiguousarray(judged).data).hexdigest()[:12]
    return f"{'label' if is_a_label else 'prediction'}-{of_the_image}-{of_the_answer}"


def _first_slice(frame: Frame, layers: dict[str, Layer], facts: dict[str, Any]) -> int:
    """Return the slice that a volume opens at: the middle of a suspect place, or else the most uncertain one."""
    if place := facts.get("issue", {}).get("place"):
        return int(sum(place[0]) / 2 * frame.slices)
    return frame.heaviest_slice((layers.get("total") or layers.get("prediction") or next(iter(layers.values()))).values)
