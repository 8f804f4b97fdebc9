"""The manual's tables of results, cell by cell against the published metrics.csv."""

import csv
import json
import re
from collections import defaultdict
from functools import cache
from itertools import groupby
from statistics import mean

import pytest
from support import ROOT

from denseuq.report.paper import paper_scores

KEYS = ("Study", "Test set", "Method")
METRICS = {
    "Mean F": "mean_f",
    "Adaptive F": "adaptive_f",
    "Max F": "max_f",
    "MAE": "mae",
    "ECE": "ece",
    "NLL": "nll",
    "Error AUROC": "error_auroc",
    "Edge control": "error_auroc_control_edge",
    "Latent share": "latent_share",
    "delta1": "delta1",
    "AbsRel": "abs_rel",
    "RMSE": "rmse",
    "The same, relative": "error_auroc_relative",
    "AUSE of the depth": "ause_control_depth",
    "Gain in PSNR": "psnr_gain",
    "SSIM": "ssim",
    "Within the 90% interval": "coverage_90",
    "AUSE": "ause",
    "AUSE of a random map": "ause_control_random",
    "AUSE of the edges": "ause_control_edge",
    "Seconds": "seconds_per_image",
}
PAPER = "The paper's best"


@cache
def published(study):
    """By test set, method and metric: one row for each seed."""
    found = defaultdict(list)
    with (ROOT / "results" / study / "metrics.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if row["condition"] == "clean":
                found[row["dataset"], row["method"], row["metric"]].append(row)
    return dict(found)


def result_rows(page):
    """The rows of each table that has the KEYS among its columns. A blank key repeats the one above."""
    for is_table, lines in groupby(page.splitlines(), lambda line: line.startswith("|")):
        table = [[cell.strip(" `*") for cell in line.strip("|").split("|")] for line in lines]
        if is_table and set(KEYS) <= set(table[0]):
            above = {}
            for cells in table[2:]:
                row = dict(zip(table[0], cells, strict=True))
                above = {key: row.pop(key) or above[key] for key in KEYS}
                yield above.values(), {heading: cell for heading, cell in row.items() if cell}


def true_numbers(study, dataset, method, metric):
    """The value and, where there is one run, its interval."""
    if method == PAPER:
        values = [value for (_, _, on, name), value in paper_scores().items() if (on, name) == (dataset, metric)]
        return [min(values) if metric == "mae" else max(values)]
    if metric == "seconds_per_image":
        records = (ROOT / "results" / study).glob(f"provenance/infer/*/*/{method}/*/{dataset}.json")
        return [mean(json.loads(path.read_bytes())[metric] for path in records)]
    rows = published(study)[dataset, method, metric]
    interval = [float(rows[0][end]) for end in ("ci_low", "ci_high")] if len(rows) == 1 else []
    return [mean(float(row["value"]) for row in rows), *interval]


def misquoted(page):
    for (study, dataset, method), cells in result_rows(page):
        for heading, cell in cells.items():
            quoted = re.findall(r"-?\d*\.\d+", cell)
            truth = true_numbers(study, dataset, method, METRICS[heading])[: len(quoted)]
            rounded = [round(value, len(text.split(".")[1])) for text, value in zip(quoted, truth, strict=True)]
            if not quoted or rounded != list(map(float, quoted)):
                yield f"{heading} of {method} on {dataset}: {cell}, but {truth}"


@pytest.mark.parametrize("name", ["README.md", "docs/results.md"])
def test_the_manual_quotes_the_published_scores(name):
    page = (ROOT / name).read_text("utf-8")
    assert list(result_rows(page))
    assert not list(misquoted(page))


def test_a_wrong_last_digit_is_found():
    value, low, high = true_numbers("duts", "DUTS-TE", "base", "mean_f")
    table = "| Study | Test set | Method | Mean F |\n|---|---|---|--:|\n| `duts` | DUTS-TE | `base` | {} |"
    assert not list(misquoted(table.format(f"{value:.3f} ({low:.3f}, {high:.3f})")))
    for cell in f"{value + 0.001:.3f}", f"{value:.3f} ({low:.3f}, {high + 0.001:.3f})", "best":
        assert len(list(misquoted(table.format(cell)))) == 1
