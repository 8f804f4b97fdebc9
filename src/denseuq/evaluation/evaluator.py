"""The one scorer, behind Python, the commands, training and the study."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from denseuq.arguments import as_task
from denseuq.data.findings import Findings, messages
from denseuq.data.images import resize
from denseuq.data.pairs import Pair
from denseuq.data.patches import regions
from denseuq.errors import FileError, InputError, blaming
from denseuq.evaluation import whole_cases
from denseuq.evaluation.checks import CaseChecks
from denseuq.evaluation.scores import ScoredCases, Scores
from denseuq.guarantees.guarantee import Guarantees, as_guarantees
from denseuq.guarantees.in_use import GuaranteeInUse, warnings_of
from denseuq.io.case import Case
from denseuq.io.in_memory import CaseReader, Pairs, checked_pairs
from denseuq.io.sources import ModelCounter
from denseuq.metrics.sets import guarantee_scores
from denseuq.metrics.statistics import Collector, ImageStatistics, RunningSums, Statistics, Sums
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SAMPLES, Planes, as_spatial_axes


class Evaluator:
    """An evaluator scores predictions batch by batch, exactly as `denseuq score` and a study do.

    Args:
        task: "binary", "multiclass", "depth" or "deblur".
        num_classes: For "multiclass". By default, as many as the first predictions have.
        ignore_index: Pixels of a mask or of classes whose target has this value enter no score.
        scores: The names of the scores to compute, by default all. Those of accuracy and calibration are quick, and
            take no memory for each image.
        guarantee: From `conformalize`, or its file, or a list of those. Each adds scores, such as "risk".
        spatial_axes: 3 for volumes, or 2 for images. It is needed only where arrays with three axes could be either.

    Examples:
        >>> evaluator = denseuq.Evaluator(task="binary", scores=["dice", "brier"])
        >>> evaluator.update(torch.full((2, 1, 4, 4), 0.75), torch.ones(2, 4, 4))
        >>> evaluator.compute()
        {'dice': 1.0, 'brier': 0.0625, 'n': 2}
    """

    def __init__(
        self,
        task: str,
        num_classes: int | None = None,
        *,
        ignore_index: int | None = None,
        scores: Sequence[str] | None = None,
        guarantee: Guarantees | None = None,
        spatial_axes: int | None = None,
    ) -> None:
        self._axes = as_spatial_axes(spatial_axes)
        self._given_task = as_task(task, num_classes=num_classes, ignore_index=ignore_index)
        self._names = _as_names(scores)
        self._options = ScoringOptions(groups=self._given_task.scoring.groups_of(self._names) if self._names else None)
        self._guarantees = as_guarantees(guarantee)
        self.reset()

    @classmethod
    def for_cases(
        cls, task: Task, options: ScoringOptions, findings: Findings | None = None, guarantee: Guarantees | None = None
    ) -> Self:
        """Return an evaluator of cases that have already been read, for a task whose classes are settled."""
        evaluator = cls(task.name, guarantee=guarantee)
        evaluator._options = options
        evaluator._findings = findings or Findings()
        evaluator._begin(task, keeps_each_case=True)
        return evaluator

    def reset(self) -> None:
        """Forget all predictions so far.

        Examples:
            >>> evaluator = denseuq.Evaluator(task="binary", scores=["dice"])
            >>> evaluator.update(torch.zeros(3, 4, 4), torch.ones(3, 4, 4))
            >>> evaluator.reset()
            >>> evaluator.update(torch.ones(1, 4, 4), torch.ones(1, 4, 4))
            >>> evaluator.compute()
            {'dice': 1.0, 'n': 1}
        """
        self._findings = Findings()
        self._reader: CaseReader | None = None
        self._models = ModelCounter()
        self._counts = Counter[str]()  # of the cases, and of those that have or lack something
        self._sample_counts = set[int]()

    def _begin(self, task: Task, *, keeps_each_case: bool = False) -> None:
        self._task = task
        self._checks = CaseChecks(task, self._findings, self._options)
        self._in_use = [GuaranteeInUse(guarantee, task) for guarantee in self._guarantees]
        has_case_guarantees = any(guarantee.of != "pixels" for guarantee in self._guarantees)
        wants_whole_cases = any(map(self._options.wants, whole_cases.GROUPS)) and not self._options.brief
        self._judges_whole_cases = task.likelihood != "gaussian" and (wants_whole_cases or has_case_guarantees)
        needs_each_image = has_case_guarantees or any(map(self._options.wants, ("maps", "queue", "cases")))
        self._collector = Collector() if keeps_each_case or needs_each_image else RunningSums()

    def update(self, predictions: Any, targets: Any) -> None:
        """Add one image or one batch. If any of it is refused, none of it counts.

        Args:
            predictions: `Maps`, or a bare tensor or array shaped (batch, channels, height, width). That holds
                probabilities, metres, or colours from 0 to 1. Masks, metres and class numbers may lack the channels.
                A batch of volumes is shaped (batch, channels, slices, height, width).
            targets: A file, or an array or tensor of masks, class numbers, metres or colours, for each image. Masks
                and colours run from 0 to 1, or to 255 as uint8. A file in a data folder is read as `denseuq score`
                reads it, with the folder's dataset.yaml.

        Examples:
            >>> evaluator = denseuq.Evaluator(task="multiclass", num_classes=3, scores=["dice", "ece"])
            >>> probabilities = torch.rand(2, 3, 8, 8).softmax(1)
            >>> evaluator.update(probabilities, probabilities.argmax(1))
            >>> evaluator.compute()["dice"]
            1.0
        """
        if not self._counts:
            self._reader = CaseReader(self._given_task, (predictions, targets), self._findings, self._axes)
            self._begin(self._reader.task)
        assert self._reader
        earlier = len(self._findings.warnings)
        try:
            cases = self._reader.cases(predictions, targets)
            measured = list(map(self.measure, cases))
        except InputError:
            del self._findings.warnings[earlier:]
            raise
        for case, statistics in zip(cases, measured, strict=True):
            self.add(case, statistics)

    def compute(self) -> dict[str, float]:
        """Return the scores of all predictions so far, and warn of anything that makes them doubtful.

        Returns:
            Each score by its name, and the number of cases as "n". One that the cases do not define is left out.

        Examples:
            >>> evaluator = denseuq.Evaluator(task="binary")
            >>> evaluator.update(denseuq.load("runs/md").predict("photo.png"), numpy.ones((48, 48)))
            >>> "error_ap" in evaluator.compute()
            True
        """
        return self.report(partial(warnings.warn, stacklevel=3))

    def measure(self, case: Case) -> ImageStatistics:
        """Check one case, and return its statistics for `add`. Several threads may call it at once."""
        self._checks.check(case)
        with blaming(case.place):
            planes = case.at_the_targets_size(self._task)
            of_the_whole = self._of_the_whole(case, planes)
            if case.read_image and self._task.scoring.reads_the_image:
                planes = {**planes, "input": resize(case.read_image(), case.target.size)}
            options = replace(self._options, scale=case.scale) if case.scale else self._options
            patches = self._regions(case)
            of_pixels = self._task.scoring.measure(case.name, planes, case.target, patches, options, case.samples)
        return of_pixels | of_the_whole

    def _of_the_whole(self, case: Case, planes: Planes) -> ImageStatistics:
        """Return the statistics of a case as a whole, and those of each guarantee."""
        each = case.annotations(self._task, planes) if self._judges_whole_cases else []
        statistics = whole_cases.whole_case_sums(each, case.samples, self._options) if each else {}
        for in_use in self._in_use:
            statistics |= in_use.measure(case, each)
        return statistics

    def _regions(self, case: Case) -> np.ndarray | None:
        """Return the regions that PAvPU counts, or None if no map is judged."""
        if not self._options.wants("maps") or not judged_among(case.planes):
            return None
        if case.regions is not None:
            return case.regions
        patches = self._options.patches
        takes_squares = patches.square or len(case.target.size) > 2 or not self._options.with_pavpu
        image = case.read_image() if case.read_image and not takes_squares else None
        return regions(image, case.target.size, patches)

    def add(self, case: Case, measured: ImageStatistics) -> None:
        """Count a case with the statistics that `measure` gave for it."""
        self._collector.add(case.name, measured)
        self.note(case, measured)

    def note(self, case: Case, measured: ImageStatistics) -> None:
        """Note what a case has and lacks, without keeping its statistics."""
        self._models.add(case.source, case.place)
        is_a_volume = len(case.target.size) > 2  # whose regions are always cubes
        has_regions = case.read_image or case.regions is not None or self._options.patches.square or is_a_volume
        facts = {
            "cases": True,
            "labelled": measured.get("scored", True),
            "seen": case.source.has_seen,
            "volumes": is_a_volume,
            "with maps": judged_among(case.planes),
            "without regions": not has_regions,
        }
        self._counts.update(fact for fact, holds in facts.items() if holds)
        if case.target.annotators > 1:
            self._sample_counts.add(0 if case.samples is None else len(case.samples))

    def notes(self) -> dict[str, Any]:
        """Return what the cases so far have shown beside their statistics, as JSON values for `include`."""
        doubts = [doubt for doubt in self._findings.warnings if isinstance(doubt, FileError)]
        return {
            "counts": dict(self._counts),
            "sample_counts": sorted(self._sample_counts),
            "doubts": [(str(doubt.source), doubt.mistake, doubt.detail) for doubt in doubts],
            "numbering": self._checks.numbering.counts(),
        }

    def include(self, measured: Iterable[tuple[str, ImageStatistics]], notes: Mapping[str, Any]) -> None:
        """Take over the cases of another evaluator of the same model: their names and statistics, and its `notes`."""
        for name, statistics in measured:
            self._collector.add(name, statistics)
        self._counts.update(notes["counts"])
        self._sample_counts.update(notes["sample_counts"])
        for doubt in notes["doubts"]:
            self._findings.warn(*doubt)
        self._checks.numbering.add_counts(notes["numbering"])

    def statistics(self) -> Statistics:
        """Return each case's statistics, from which intervals follow, or raise if the cases cannot be scored."""
        self._require_a_sound_set()
        assert isinstance(self._collector, Collector)
        return self._collector.statistics()

    def scores(self) -> dict[str, float]:
        """Return what `compute` does, without its warnings."""
        self._require_a_sound_set()
        scores = self._collector.scores(self.summarise)
        if self._names:
            scores = {name: scores[name] for name in self._names if name in scores}
        return scores | {"n": self._counts["cases"]}

    def with_its_cases(self, scores: Mapping[str, float], pairs: Iterable[Pair]) -> Scores:
        """Return these scores together with what their intervals need. The `pairs` give each case's group."""
        groups = {pair.name: pair.group for pair in pairs if pair.group}
        has_volumes = self._counts["volumes"] > 0
        cases = ScoredCases(self._task, self.statistics(), self.summarise, groups, self._guarantees, has_volumes)
        return Scores(scores, cases)

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        """Return the scores that follow from summed statistics."""
        return self._task.scoring.summarise(sums) | guarantee_scores(sums)

    def _require_a_sound_set(self) -> None:
        self._findings.require_none()
        if not self._counts:
            raise InputError("there is nothing to score yet: give update some predictions and their targets")
        self._checks.check_the_whole()
        if not self._counts["labelled"]:
            raise InputError("no target has a labelled pixel, so there is nothing to score; check any ignored value")

    def warnings(self, scores: dict[str, float]) -> list[str]:
        """Return a message for each thing that makes these scores doubtful, or that kept a score out of them."""
        counts = self._counts
        found = [*messages(self._findings.warnings), *self._models.warnings()]
        if counts["seen"]:
            found.append(
                f"the model was trained or calibrated on {counts['seen']} of these images, which flatters its scores"
            )
        if 0 < counts["with maps"] < counts["cases"]:
            found.append("only some predictions have maps, as an .npz does, so the uncertainty maps are not scored")
        if counts["without regions"] and any(name.startswith("pavpu") for name in scores):
            found.append(
                "no images beside the targets, so PAvPU counts a grid of squares and not superpixels; give the images"
            )
        wants_pavpu = self._options.with_pavpu and not (self._names or self._options.align)
        if wants_pavpu and "mean_uncertainty" in scores and "pavpu" not in scores:
            found.append(
                "PAvPU is left out: it needs each prediction's `scale`, the variance that counts as wholly uncertain"
            )
        if absent := [name for name in self._names or () if name not in scores]:
            found.append(f"these predictions and targets do not define {', '.join(absent)}")
        if self._sample_counts == {0} and any(name.startswith("annotator_") for name in scores):
            found.append(f"ged and hm_iou need whole samples, unlike their controls; predict with --samples {SAMPLES}")
        elif self._sample_counts != {SAMPLES} and "ged" in scores:
            numbers = " or ".join(map(str, sorted(self._sample_counts)))
            found.append(
                f"ged and hm_iou depend on the number of samples, usually {SAMPLES}; these images have {numbers}"
            )
        return found + warnings_of(self._in_use)

    def report(self, warn: Callable[[str], object]) -> dict[str, float]:
        """Return the scores, after passing each warning to `warn`."""
        try:
            scores = self.scores()
        except InputError:
            for warning in messages(self._findings.warnings):  # since they may explain the error
                warn(warning)
            raise
        for warning in self.warnings(scores):
            warn(warning)
        return scores


def _as_names(scores: object) -> tuple[str, ...] | None:
    if scores is None:
        return None
    if not isinstance(scores, list | tuple) or not scores or not all(isinstance(name, str) for name in scores):
        raise InputError('scores must be a list of names, such as ["dice", "ece"]')
    return tuple(scores)


def score(
    pairs: Pairs,
    *,
    task: str,
    ignore_index: int | None = None,
    guarantee: Guarantees | None = None,
    spatial_axes: int | None = None,
) -> dict[str, float]:
    """Measure accuracy, calibration and the quality of each map, over all of `pairs`.

    Args:
        pairs: Each holds the maps of one image or of a batch, and their targets, as `Evaluator.update` takes them.
            They are read one at a time.
        task: "binary", "multiclass", "depth" or "deblur".
        ignore_index: Pixels of a mask or of classes whose target has this value enter no score.
        guarantee: From `conformalize`, or its file, or a list of those. Each adds scores, such as "risk".
        spatial_axes: 3 for volumes, or 2 for images. It is needed only where arrays with three axes could be either.

    Returns:
        Each score by its name, and the number of cases as "n". A volume is one case.

    Examples:
        >>> maps = denseuq.decompose(numpy.full((1, 1, 4, 4), 0.75))
        >>> scores = denseuq.score([(maps, numpy.ones((4, 4)))], task="binary")
        >>> scores["dice"], scores["brier"]
        (1.0, 0.0625)
    """
    evaluator = Evaluator(task, ignore_index=ignore_index, guarantee=guarantee, spatial_axes=spatial_axes)
    for predictions, targets in checked_pairs(pairs):
        evaluator.update(predictions, targets)
    return evaluator.report(partial(warnings.warn, stacklevel=3))
