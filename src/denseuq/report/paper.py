"""What Zhang et al. (2021) print."""

import csv
from functools import cache
from importlib.resources import files

TASK_TITLES = {"cod": "camouflaged object detection", "sod": "salient object detection"}


@cache
def paper_scores() -> dict[tuple[str, str, str, str], float]:
    """Tables 1-4, by task, method, data set and metric."""
    rows = csv.DictReader(files("denseuq.report").joinpath("paper_scores.csv").read_text("utf-8").splitlines())
    return {(r["task"], r["method"], r["dataset"], m): float(r[m]) for r in rows for m in ("mean_f", "mae")}
