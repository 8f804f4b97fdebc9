"""Every score of a study is computed here, with its bootstrap replicates, from the per-image statistics alone."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.metrics.bootstrap import CONFIDENCE, Estimate, estimate
from denseuq.metrics.calibration import COVERAGES
from denseuq.metrics.label_noise import recovery_scores
from denseuq.metrics.more_data import change_scores
from denseuq.metrics.pooling import detection_auroc, image_scores
from denseuq.metrics.ranking import BINS
from denseuq.metrics.sets import equal_risk_sizes, fitted_places, has_curves, shifted_scores
from denseuq.metrics.statistics import Statistics, Summarise, Sums, read_descriptions, read_statistics
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.metrics.unknown import unknown_scores
from denseuq.report.families import Place, is_generative
from denseuq.tasks.registry import task_described
from denseuq.tasks.reporting import Reporting
from denseuq.tasks.task import Task
from denseuq.work import grouped

# A latent variable that accounts for less of the total uncertainty than this is as good as ignored.
COLLAPSED_BELOW = 0.01
PLOTTED = ("reliability", *(f"ranking.{name}" for name in (*JUDGED_MAPS, "control_edge", "control_error")))
AGAINST_TEACHER = ("correlation_teacher_", "correlation_uncertain_")
# The shapes of the statistics that a score may read without asking whether they exist. All others are one number.
ARRAY_SHAPES = {
    **dict.fromkeys(("ranking", "separation", "overturned"), (3, BINS)),
    "image_change": (6,),
    "covered": (len(COVERAGES),),
    "noisy": (3,),
}

Replicates = dict[str, np.ndarray]  # by score: its value, and then its value on each resample of the images


class Timing(NamedTuple):
    seconds: float  # to sample one image
    machine: str | None


@dataclass(frozen=True, eq=False)
class Result:
    """The scores of one run on one test set, under one condition and calibrator."""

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
    replicates: Replicates
    leaks: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # those of the evaluator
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
    code: str = ""  # names the code that made it, in a study that has results from several
    from_other_code: bool = False  # than that of most of the study's published results

    @cached_property
    def described_task(self) -> Task:
        return task_described(vars(self))

    @property
    def reporting(self) -> Reporting:
        return self.described_task.reporting

    @property
    def place(self) -> Place:
        return Place(self.task, self.variant, self.dataset)

    @property
    def units(self) -> int:
        """Return how many things a resample draws: blocks of images, or else images."""
        return self.blocks or self.n

    @property
    def plain(self) -> bool:
        """Return whether it has neither an experiment's condition nor a calibrator."""
        return self.condition == "clean" and not self.calibrator

    def images_behind(self, metric: str) -> int:
        """Return the number of images on which that score was measured."""
        return self.imitated if metric.startswith(AGAINST_TEACHER) else self.n


def read_results(
    files: Mapping[str, Path], params: Mapping[str, Any], timings: Mapping[str, Timing] | None = None
) -> list[Result]:
    """Score the statistics in these files, and sort the results as the study lists them. Both mappings go by job."""
    resamples = params["resolved"]["scoring"]["bootstrap"]
    by_job = {}
    for job, path in files.items():
        timing = (timings or {}).get(job)
        by_job[job] = list(results_of(read_statistics(path), resamples, timing, outdated=job in params["outdated"]))
    return _marked_and_sorted(by_job, params)


def read_unscored_results(files: Mapping[str, Path], params: Mapping[str, Any]) -> list[Result]:
    """Return a result for each condition in these files, with no scores. It reads only their headers, and is quick."""
    by_job = {}
    for job, path in files.items():
        outdated = job in params["outdated"]
        by_job[job] = [
            Result(**entry["about"], n=len(entry["names"]), outdated=outdated, replicates={}, condition=condition)
            for condition, entry in read_descriptions(path).items()
        ]
    return _marked_and_sorted(by_job, params)


def _marked_and_sorted(by_job: Mapping[str, list[Result]], params: Mapping[str, Any]) -> list[Result]:
    """Return the results of all jobs with the code that made each, in the order of the study's tables."""
    codes = params.get("code", {})
    older_codes = Counter(code for code in codes.values() if code != "today")
    main_code = max(sorted(older_codes), key=older_codes.__getitem__, default="today")
    results: list[Result] = []
    for job, of_job in by_job.items():
        code = codes.get(job, "")
        results += [replace(r, code=code, from_other_code=code not in ("", main_code)) for r in of_job]
    methods = params["methods"]
    datasets = params["datasets"]
    results.sort(key=lambda r: (r.task, r.variant, methods.index(r.method), r.seed, datasets.index(r.dataset)))
    return results


def results_of(
    conditions: Mapping[str, Statistics], resamples: int, timing: Timing | None = None, *, outdated: bool = False
) -> Iterator[Result]:
    """Yield a result for each condition and calibrator of one run on one test set."""
    for condition, calibrator, statistics in _split_by_calibrator(conditions, outdated):
        uncorrupted = None if calibrator else conditions.get("uncorrupted")
        columns = statistics.columns
        against_teacher = columns.get("correlation.teacher_total")
        about: dict[str, Any] = (timing._asdict() if timing else {}) | statistics.about
        yield Result(
            **about,
            n=len(statistics.names),
            blocks=0 if statistics.blocks is None else statistics.units,
            outdated=outdated,
            replicates=_all_replicates(statistics, uncorrupted, resamples),
            condition=condition,
            calibrator=calibrator,
            imitated=0 if against_teacher is None else int(against_teacher[:, 1].sum()),
            sums={key: columns[key].sum(0, np.float64) for key in PLOTTED if key in columns},
        )


def _split_by_calibrator(conditions: Mapping[str, Statistics], outdated: bool) -> Iterator[tuple[str, str, Statistics]]:
    """Yield each condition and calibrator with its statistics, and the condition `leak-free` if images leak.

    An outdated run gives only its uncalibrated statistics.
    """
    for condition, statistics in conditions.items():
        parts = statistics.by_calibrator()
        if outdated:
            yield condition, "", parts[""]
            continue
        yield from ((condition, calibrator, part) for calibrator, part in parts.items())
        leaked = {leak["test"] for leak in statistics.about.get("leaks", ())}
        if 0 < len(leaked) < len(statistics.names):
            yield "leak-free", "", parts[""].without(leaked)


def _all_replicates(statistics: Statistics, uncorrupted: Statistics | None, resamples: int) -> Replicates:
    """Return the task's scores and those of the experiments. Shift is measured against the `uncorrupted` images."""
    scoring = task_described(statistics.about).scoring
    levels = uncorrupted.replicates(fitted_places, resamples) if uncorrupted and has_curves(uncorrupted.columns) else {}

    def summarise(sums: Sums) -> Replicates:
        of_sets = equal_risk_sizes(sums) | shifted_scores(sums, levels)
        return scoring.summarise(sums) | recovery_scores(sums) | unknown_scores(sums) | change_scores(sums) | of_sets

    replicates = _available_replicates(statistics, summarise, resamples)
    has_levels = "mean_uncertainty" in replicates and "level.latent" in statistics.columns
    if has_levels and is_generative(statistics.about["kinds"]):
        total = np.maximum(replicates["mean_uncertainty"], np.finfo(float).tiny)
        share = replicates.get("mean_uncertainty_latent", 0) / total  # a map of zeros has no score
        replicates |= {"latent_share": share, "latent_collapsed": (share < COLLAPSED_BELOW).astype(float)}
    if uncorrupted:
        familiar = image_scores(uncorrupted.columns)
        weights = uncorrupted.image_weights(resamples), statistics.image_weights(resamples)
        for name, scores in image_scores(statistics.columns).items():
            if name in familiar and scores is not familiar[name]:
                replicates[f"detection_auroc_{name}"] = detection_auroc(familiar[name], scores, *weights)
    return replicates


def _available_replicates(statistics: Statistics, summarise: Summarise, resamples: int) -> Replicates:
    """Return every score but those that need a statistic which the file lacks, as an older file may.

    Each missing statistic is filled in twice, with NaN and with noise. A score that needs it is not the same both
    times, even if NaN alone would not show in it, as in a ranking.
    """
    missing: dict[str, tuple[int, ...]] = {}

    def filled_with(fill: Callable[[tuple[int, ...]], np.ndarray]) -> Replicates:
        columns = statistics.columns | {name: fill(shape) for name, shape in missing.items()}
        return replace(statistics, columns=columns).replicates(summarise, resamples)

    while True:
        try:
            with_nan = filled_with(lambda shape: np.full(shape, np.nan))
            break
        except KeyError as error:
            (name,) = error.args
            if name in missing or name in statistics.columns:
                raise
            shape = ARRAY_SHAPES.get(name.partition(".")[0], ())
            missing[name] = (statistics.units, *shape) if shape else (len(statistics.names),)
    if not missing:
        return with_nan
    with np.errstate(all="ignore"):
        with_noise = filled_with(np.random.default_rng(0).random)
    return {name: values for name, values in with_nan.items() if np.array_equal(values, with_noise.get(name, []), True)}


def over_seeds(results: list[Result], metric: str) -> Estimate | None:
    """Return the mean of a score over these seeds, or None unless every one of them has it."""
    if any(metric not in result.replicates for result in results):
        return None
    return BySeed.of(results, metric).estimate


def confidence_among(comparisons: int) -> float:
    """Return the confidence that each of several comparisons needs, so that they share the 5% of error (Bonferroni)."""
    return 1 - (1 - CONFIDENCE) / max(comparisons, 1)


def comparable_seconds(results: list[Result], including: str | None = None) -> dict[str, float]:
    """Return each method's least time per image, on the one known machine that timed the most methods.

    With `including`, only the machines that timed that method count.
    """
    timed = []
    for on_machine in grouped((r for r in results if r.seconds and r.machine), lambda r: r.machine).values():
        methods = grouped(on_machine, lambda r: r.method)
        if including is None or including in methods:
            timed.append({method: min(r.seconds or 0 for r in runs) for method, runs in methods.items()})
    return max(timed, key=len, default={})


@dataclass(frozen=True)
class BySeed:
    """One score's replicates for each seed. Arithmetic keeps the seeds that both sides have, and pairs their images."""

    replicates: Mapping[int, np.ndarray]
    units: int

    @classmethod
    def of(cls, results: Iterable[Result], metric: str) -> "BySeed":
        """Return that score of those of the results that have it."""
        scored = [r for r in results if metric in r.replicates]
        return cls({r.seed: r.replicates[metric] for r in scored}, min((r.units for r in scored), default=0))

    def __len__(self) -> int:
        return len(self.replicates)

    def __add__(self, other: "BySeed") -> "BySeed":
        return self._combine(other, np.add)

    def __sub__(self, other: "BySeed") -> "BySeed":
        return self._combine(other, np.subtract)

    def __truediv__(self, other: "BySeed | int") -> "BySeed":
        if isinstance(other, int):
            return BySeed({seed: values / other for seed, values in self.replicates.items()}, self.units)
        return self._combine(other, np.divide)

    def _combine(self, other: "BySeed", operation: np.ufunc) -> "BySeed":
        shared = sorted(self.replicates.keys() & other.replicates.keys())
        with np.errstate(divide="ignore", invalid="ignore"):
            combined = {seed: operation(self.replicates[seed], other.replicates[seed]) for seed in shared}
        defined = {seed: values for seed, values in combined.items() if np.isfinite(values[0])}
        return BySeed(defined, min(self.units, other.units))

    @property
    def mean(self) -> float:
        return float(np.mean([values[0] for values in self.replicates.values()]))

    @cached_property
    def estimate(self) -> Estimate | None:
        return self.estimate_at(CONFIDENCE)

    def estimate_at(self, confidence: float) -> Estimate | None:
        """Return the mean over the seeds with its interval, or None if there is no seed."""
        return estimate(list(self.replicates.values()), self.units, confidence) if self else None


NO_SEEDS = BySeed({}, 0)  # stands for a score that was not measured
