"""This module lists a study's tables, and exports all of its scores to metrics.csv and a few to metrics.json."""

from collections.abc import Mapping
from typing import Any

from denseuq.config.experiments import Claims
from denseuq.files import csv_text
from denseuq.metrics.bootstrap import estimate
from denseuq.report.experiments import experiment_tables
from denseuq.report.formats import Table
from denseuq.report.judgements import claims_table, judge_claims
from denseuq.report.results import Result, over_seeds
from denseuq.report.tables import study_tables
from denseuq.work import grouped

COLUMNS = "task,variant,method,seed,dataset,condition,metric,value,ci_low,ci_high,n,run_id"
# metrics.json holds these scores, after the two that the task names as its headline.
HEADLINE = ("pavpu", "ece", "ause", "error_auroc")


def metrics_csv(results: list[Result]) -> str:
    """Return a row for each score of each result. A study with results from several codes has the column `code`."""
    has_codes = any(r.code for r in results)
    rows = []
    for r in results:
        run = r.task, r.variant, r.method, r.seed, r.dataset, _full_condition(r)
        source = [r.run_id, r.code] if has_codes else [r.run_id]
        for metric, replicates in r.replicates.items():
            numbers = (f"{number:.6g}" for number in estimate([replicates], r.units).numbers)
            rows.append([*run, metric, *numbers, r.images_behind(metric), *source])
    header = f"{COLUMNS},code" if has_codes else COLUMNS
    return f"{header}\n{csv_text(rows)}"


def _full_condition(result: Result) -> str:
    """Return the `condition` of metrics.csv, such as "clean" or "blur-2+calibrated-dense"."""
    parts = ["outdated"] if result.outdated else []
    if result.condition != "clean":
        parts.append(result.condition)
    if result.calibrator:
        parts.append(f"calibrated-{result.calibrator}")
    return "+".join(parts) or "clean"


def headline(results: list[Result]) -> dict[str, dict[str, float]]:
    """Return a few scores for each method and test set, averaged over seeds: short enough for `dvc metrics diff`."""
    current = (r for r in results if r.plain and not r.outdated)
    summary = {}
    for name, runs in grouped(current, lambda r: f"{r.task}/{r.variant}/{r.method}/{r.dataset}").items():
        scores = {metric: over_seeds(runs, metric) for metric in (*runs[0].reporting.headline, *HEADLINE)}
        summary[name] = {metric: round(score.value, 5) for metric, score in scores.items() if score}
    return summary


def all_tables(results: list[Result], params: Mapping[str, Any]) -> list[Table]:
    """Return the table of the claims, those of the plain test sets, and those of the experiments."""
    study = params["study"]
    judgements = judge_claims(results, Claims(**params["resolved"]["claims"]), study)
    claims = [claims_table(judgements)] if judgements else []
    return [*claims, *study_tables(results, study), *experiment_tables(results, study)]
