"""Every score of a study with its interval, computed from the per-image statistics alone."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from denseuq.errors import InputError
from denseuq.metrics.statistics import Estimate, Statistics, estimate
from denseuq.report.families import is_generative
from denseuq.tasks import scoring_of

COLUMNS = (
    *("task", "variant", "method", "seed", "dataset", "condition"),
    *("metric", "value", "ci_low", "ci_high", "n", "run_id"),
)
# A latent variable that accounts for less of the total uncertainty than this is as good as ignored.
COLLAPSED_BELOW = 0.01
HEADLINE = ("mean_f", "mae", "delta1", "abs_rel", "psnr", "ssim", "pavpu", "ece", "ause", "error_auroc")


@dataclass(frozen=True)
class Result:
    """One run on one test set."""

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
    leaks: list[dict[str, Any]]
    leak_free: dict[str, np.ndarray]  # the replicates without the leaked images, if there are any


Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def read_results(statistics_files: Mapping[str, Path], params: Mapping[str, Any]) -> list[Result]:
    results = []
    for job, path in statistics_files.items():
        statistics = Statistics.read(path)
        summarise = scoring_of(statistics.about["task"]).summarise
        count, outdated = len(statistics.names), job in params["outdated"]
        resamples, leaked = (
            params["resolved"]["scoring"]["bootstrap"],
            {leak["test"] for leak in statistics.about["leaks"]},
        )
        try:
            replicates = statistics.replicates(summarise, resamples)
            leak_free = statistics.without(leaked).replicates(summarise, resamples) if 0 < len(leaked) < count else {}
        except KeyError as missing:
            if not outdated:
                raise InputError(f"{path}: has no {missing}, which scoring now needs; delete it") from None
            replicates, leak_free = {}, {}  # from before a score was added; its row stays, empty
        if is_generative(statistics.about["kinds"]) and replicates:
            replicates |= _collapse(replicates)
        results.append(
            Result(**statistics.about, n=count, outdated=outdated, replicates=replicates, leak_free=leak_free)
        )
    methods, datasets = params["methods"], params["datasets"]
    return sorted(
        results, key=lambda r: (r.task, r.variant, methods.index(r.method), r.seed, datasets.index(r.dataset))
    )


def _collapse(replicates: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    total = replicates["mean_uncertainty"]
    share = replicates.get("mean_uncertainty_latent", 0) / np.maximum(total, np.finfo(float).tiny)
    return {"latent_share": share, "latent_collapsed": (share < COLLAPSED_BELOW).astype(float)}


def over_seeds(results: list[Result], metric: str) -> Estimate | None:
    if not results or any(metric not in result.replicates for result in results):
        return None
    return estimate([result.replicates[metric] for result in results])


def metrics_csv(results: list[Result]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS)
    for r in results:
        conditions = [("outdated" if r.outdated else "clean", r.n, r.replicates)]
        conditions += [] if r.outdated else [("leak-free", r.n - len(r.leaks), r.leak_free)]
        for condition, count, scores in conditions:
            for metric, replicates in scores.items():
                numbers = [f"{number:.6g}" for number in vars(estimate([replicates])).values()]
                writer.writerow(
                    [r.task, r.variant, r.method, r.seed, r.dataset, condition, metric, *numbers, count, r.run_id]
                )
    return text.getvalue()


def headline(results: list[Result]) -> dict[str, dict[str, float]]:
    """A few scores per method and test set, averaged over seeds: short enough for `dvc metrics diff`."""
    groups = grouped((r for r in results if not r.outdated), lambda r: f"{r.task}/{r.variant}/{r.method}/{r.dataset}")
    return {
        name: {metric: round(found.value, 5) for metric in HEADLINE if (found := over_seeds(group, metric))}
        for name, group in groups.items()
    }
