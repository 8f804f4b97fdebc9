"""Every score of a study with its interval, computed from the per-image statistics alone."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.errors import InputError
from denseuq.metrics.bootstrap import CONFIDENCE, Estimate, estimate
from denseuq.metrics.pooling import detection_auroc, image_scores
from denseuq.metrics.recovery import recovery_scores
from denseuq.metrics.sets import equal_risk_sizes, fitted_places, has_curves, shifted_scores
from denseuq.metrics.statistics import Statistics, Sums, read_statistics
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.metrics.unknown import unknown_scores
from denseuq.report.families import is_generative
from denseuq.tasks.registry import task_described
from denseuq.tasks.reporting import Reporting
from denseuq.tasks.task import Task

# A latent variable that accounts for less of the total uncertainty than this is as good as ignored.
COLLAPSED_BELOW = 0.01
PLOTTED = ("reliability", *(f"ranking.{name}" for name in (*JUDGED_MAPS, "control_edge", "control_error")))
AGAINST_TEACHER = ("correlation_teacher_", "correlation_uncertain_")


class Timing(NamedTuple):
    seconds: float  # to sample one image
    machine: str | None


@dataclass(frozen=True, eq=False)
class Result:
    """One run on one test set, under one condition and calibrator."""

    task: str
    variant: str
    method: str
    seed: int
    dataset: str
    run_id: str
    trained_on: str
    training_images: int
    generated: bool
    kinds: dict[str, str]
    last_epoch: dict[str, float]
    n: int
    outdated: bool
    replicates: dict[str, np.ndarray]
    leaks: list[dict[str, Any]] = field(default_factory=list)
    trained_on_scenes: bool = False
    experiment: str = ""
    condition: str = "clean"
    calibrator: str = ""
    seconds: float | None = None  # to sample one image
    sums: dict[str, np.ndarray] = field(default_factory=dict)  # over the set, of what the plots draw
    curves: dict[str, list[float]] = field(default_factory=dict)  # of its training, by epoch
    imitated: int = 0  # the images on which distilled heads were compared with their teacher
    labels: dict[str, Any] = field(default_factory=dict)  # of the test set's classes
    groups: int = 0  # of the test set, if it declares any; intervals then resample them whole
    homoscedastic: bool = False
    blocks: int = 0  # that were resampled in place of the images
    machine: str | None = None  # on which `seconds` were measured, if that is known

    @cached_property
    def of_task(self) -> Task:
        return task_described(vars(self))

    @property
    def reporting(self) -> Reporting:
        return self.of_task.reporting

    @property
    def place(self) -> tuple[str, str, str]:
        return self.task, self.variant, self.dataset

    @property
    def units(self) -> int:
        return self.blocks or self.n

    def images_behind(self, metric: str) -> int:
        return self.imitated if metric.startswith(AGAINST_TEACHER) else self.n

    @property
    def plain(self) -> bool:
        return self.condition == "clean" and not self.calibrator

    @property
    def circumstances(self) -> str:
        """The `condition` of metrics.csv."""
        parts = [self.condition] * (self.condition != "clean") + [f"calibrated-{self.calibrator}"] * bool(
            self.calibrator
        )
        return "+".join(["outdated"] * self.outdated + parts) or "clean"


def read_results(
    files: Mapping[str, Path], params: Mapping[str, Any], timings: Mapping[str, Timing] | None = None
) -> list[Result]:
    """`files` and `timings` go by job."""
    results, resamples = list[Result](), params["resolved"]["scoring"]["bootstrap"]
    for job, path in files.items():
        outdated, timing = job in params["outdated"], (timings or {}).get(job)
        try:
            results += results_of(read_statistics(path), resamples, timing, outdated=outdated)
        except KeyError as missing:
            raise InputError(f"{path}: has no {missing}, which scoring now needs; delete it") from None
    methods, datasets = params["methods"], params["datasets"]
    return sorted(
        results, key=lambda r: (r.task, r.variant, methods.index(r.method), r.seed, datasets.index(r.dataset))
    )


def results_of(
    conditions: Mapping[str, Statistics], resamples: int, timing: Timing | None = None, *, outdated: bool = False
) -> Iterator[Result]:
    """Of one run on one test set."""
    for condition, calibrator, statistics in _parts(conditions, outdated):
        try:
            replicates = _scores(statistics, None if calibrator else conditions.get("uncorrupted"), resamples)
        except KeyError:
            if not outdated:
                raise
            replicates = {}  # from before a score was added; its row stays, empty
        about: dict[str, Any] = (timing._asdict() if timing else {}) | statistics.about
        yield Result(
            **about,
            n=len(statistics.names),
            blocks=0 if statistics.blocks is None else statistics.units,
            outdated=outdated,
            replicates=replicates,
            condition=condition,
            calibrator=calibrator,
            imitated=_imitated(statistics),
            sums={key: statistics.columns[key].sum(0, np.float64) for key in PLOTTED if key in statistics.columns},
        )


def _imitated(statistics: Statistics) -> int:
    found = statistics.columns.get("correlation.teacher_total")
    return 0 if found is None else int(found[:, 1].sum())


def _parts(conditions: Mapping[str, Statistics], outdated: bool) -> Iterator[tuple[str, str, Statistics]]:
    for condition, statistics in conditions.items():
        parts = statistics.by_calibrator()
        yield from ((condition, name, part) for name, part in parts.items() if not (name and outdated))
        leaked = {leak["test"] for leak in statistics.about.get("leaks", ())}
        if 0 < len(leaked) < len(statistics.names) and not outdated:
            yield "leak-free", "", parts[""].without(leaked)


def _scores(statistics: Statistics, familiar: Statistics | None, resamples: int) -> dict[str, np.ndarray]:
    summarise = task_described(statistics.about).scoring.summarise
    places = familiar.replicates(fitted_places, resamples) if familiar and has_curves(familiar.columns) else {}

    def all_scores(sums: Sums) -> dict[str, np.ndarray]:
        of_sets = equal_risk_sizes(sums) | shifted_scores(sums, places)
        return summarise(sums) | recovery_scores(sums) | unknown_scores(sums) | of_sets

    replicates = statistics.replicates(all_scores, resamples)
    if is_generative(statistics.about["kinds"]) and "mean_uncertainty" in replicates:
        replicates |= _collapse(replicates)
    known = image_scores(familiar.columns) if familiar else {}
    for name, scores in image_scores(statistics.columns).items():
        if name in known and scores is not known[name]:
            replicates[f"detection_auroc_{name}"] = detection_auroc(known[name], scores, resamples)
    return replicates


def _collapse(replicates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    total = replicates["mean_uncertainty"]
    share = replicates.get("mean_uncertainty_latent", 0) / np.maximum(total, np.finfo(float).tiny)
    return {"latent_share": share, "latent_collapsed": (share < COLLAPSED_BELOW).astype(float)}


def over_seeds(results: list[Result], metric: str) -> Estimate | None:
    if not results or any(metric not in result.replicates for result in results):
        return None
    return estimate([result.replicates[metric] for result in results], min(result.units for result in results))


@dataclass(frozen=True)
class BySeed:
    """One score's replicates. Arithmetic keeps the seeds that both sides have, and the pairing of their images."""

    replicates: Mapping[int, np.ndarray]
    units: int

    @classmethod
    def of(cls, results: Iterable[Result], metric: str) -> "BySeed":
        scored = [r for r in results if metric in r.replicates]
        return cls({r.seed: r.replicates[metric] for r in scored}, min((r.units for r in scored), default=0))

    def __len__(self) -> int:
        return len(self.replicates)

    def __add__(self, other: "BySeed") -> "BySeed":
        return self._with(other, np.add)

    def __sub__(self, other: "BySeed") -> "BySeed":
        return self._with(other, np.subtract)

    def __truediv__(self, other: "BySeed | int") -> "BySeed":
        if isinstance(other, int):
            return BySeed({seed: values / other for seed, values in self.replicates.items()}, self.units)
        return self._with(other, np.divide)

    def _with(self, other: "BySeed", operation: np.ufunc) -> "BySeed":
        ours, theirs = self.replicates, other.replicates
        with np.errstate(divide="ignore", invalid="ignore"):
            found = {seed: operation(ours[seed], theirs[seed]) for seed in sorted(ours.keys() & theirs.keys())}
        defined = {seed: values for seed, values in found.items() if np.isfinite(values[0])}
        return BySeed(defined, min(self.units, other.units))

    @cached_property
    def estimate(self) -> Estimate | None:
        return self.estimate_at(CONFIDENCE)

    def estimate_at(self, confidence: float) -> Estimate | None:
        return estimate(list(self.replicates.values()), self.units, confidence) if self else None
