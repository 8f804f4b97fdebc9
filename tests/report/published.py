"""The published studies are read here: from their tables, or afresh from their statistics."""

import csv
import json
from collections import defaultdict
from fnmatch import fnmatch
from functools import cache

from support import ROOT

from denseuq.config.loading import load_params
from denseuq.metrics.statistics import read_statistics
from denseuq.report.results import read_results, results_of


def statistics_files(study, *jobs):
    """Return the files of the jobs that match these patterns, and the settings of the study's tables."""
    record = json.loads((ROOT / "results" / study / "provenance/tables/all.json").read_bytes())
    inputs = record["inputs"].items()
    files = {job: ROOT / file["path"] for job, file in inputs if any(fnmatch(job, pattern) for pattern in jobs)}
    return files, record["params"]


def rescored(study, *jobs):
    """Return the results of the jobs that match these patterns, and the settings of the study's tables."""
    files, params = statistics_files(study, *jobs)
    return read_results(files, params), params


def plain_results(study, *jobs):
    """Return only the results without a calibrator or an experiment, which is several times as quick."""
    files, params = statistics_files(study, *jobs)
    resamples = params["resolved"]["scoring"]["bootstrap"]
    uncalibrated = (read_statistics(file)["clean"].by_calibrator()[""] for file in files.values())
    return [next(results_of({"clean": statistics}, resamples)) for statistics in uncalibrated]


def rows_of(path):
    """Return the rows of a CSV file under `results`."""
    with (ROOT / "results" / path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@cache
def published_scores(name):
    """Return a row of metrics.csv for each seed, by test set, method and metric.

    `name` is a study's, with any variant after a comma.
    """
    study, _, variant = name.partition(", ")
    params = load_params(ROOT / "params.yaml")
    variants = params.recipes[params.studies[study].recipe or study].variants
    found = defaultdict(list)
    for row in rows_of(f"{study}/metrics.csv"):
        is_named = row["variant"] == variant if variant else row["variant"] not in variants
        if is_named and (row["condition"] == "clean" or row["metric"].startswith("unknown_")):
            found[row["dataset"], row["method"], row["metric"]].append(row)
    return dict(found)
