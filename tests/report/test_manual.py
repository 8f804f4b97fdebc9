"""The manual's tables of results, cell by cell against the published ones."""

import re
from itertools import groupby
from statistics import mean

import pytest
from published import published_scores
from support import ROOT

from denseuq.engine.description import shipped_names
from denseuq.report.tables import paper_scores

KEYS = ("Study", "Test set", "Method")
METRICS = {
    "Mean F": "mean_f",
    "MAE": "mae",
    "Dice": "dice",
    "mIoU": "miou",
    "ECE": "ece",
    "NLL": "nll",
    "Overconfidence": "overconfidence",
    "Error AUROC": "error_auroc",
    "Edge control": "error_auroc_control_edge",
    "Error AP": "error_ap",
    "Error AP of the epistemic map": "error_ap_epistemic",
    "Error AP of the edges": "error_ap_control_edge",
    "Precision at 90%": "precision_kept_90",
    "GED": "ged",
    "HM-IoU": "hm_iou",
    "GED of its level sets": "ged_control_levels",
    "Correlation of the aleatoric map": "annotator_correlation_aleatoric",
    "Correlation of the predicted mask": "annotator_correlation_control_object",
    "delta1": "delta1",
    "AbsRel": "abs_rel",
    "Within the 90% interval": "coverage_90",
    "Error AUROC, relative": "error_auroc_relative",
    "AUSE": "ause",
    "AUSE of the depth": "ause_control_depth",
    "AP of the novelty": "unknown_ap_novelty",
    "AP of the total map": "unknown_ap_total",
    "Small objects, by novelty": "unknown_ap_small_novelty",
    "Small objects, by the total map": "unknown_ap_small_total",
}
PAPER = "The paper's best"
CARDS = [f"src/denseuq/models/{name}/README.md" for name in shipped_names()]


def tables(page, *headings):
    """The rows of each table that has these columns."""
    for is_table, lines in groupby(page.splitlines(), lambda line: line.startswith("|")):
        table = [[cell.replace("`", "").strip(" *") for cell in line.strip("|").split("|")] for line in lines]
        if is_table and set(headings) <= set(table[0]):
            yield [dict(zip(table[0], cells, strict=True)) for cells in table[2:]]


def result_rows(page):
    """A blank key repeats the one above."""
    for table in tables(page, *KEYS):
        above = {}
        for row in table:
            above = {key: row.pop(key) or above[key] for key in KEYS}
            yield above.values(), {heading: cell for heading, cell in row.items() if cell}


def true_numbers(study, dataset, method, metric):
    """The value and, where there is one run, its interval."""
    if method == PAPER:
        values = [value for (_, _, on, name), value in paper_scores().items() if (on, name) == (dataset, metric)]
        return [min(values) if metric == "mae" else max(values)]
    rows = published_scores(study)[dataset, method, metric]
    # In the tables of release f3435ee, `ci_low` and `ci_high` are narrower than the interval that is quoted.
    interval = (
        [float(rows[0].get(f"t_{end}") or rows[0][f"ci_{end}"]) for end in ("low", "high")] if len(rows) == 1 else []
    )
    return [mean(float(row["value"]) for row in rows), *interval]


def misquoted(page):
    for (study, dataset, method), cells in result_rows(page):
        for heading, cell in cells.items():
            quoted = re.findall(r"-?\d*\.\d+", cell)
            truth = true_numbers(study, dataset, method, METRICS[heading])[: len(quoted)]
            rounded = [round(value, len(text.split(".")[1])) for text, value in zip(quoted, truth, strict=True)]
            if not quoted or rounded != list(map(float, quoted)):
                yield f"{heading} of {method} on {dataset}: {cell}, but {truth}"


@pytest.mark.parametrize("name", ["docs/findings.md", *CARDS])
def test_the_manual_quotes_the_published_scores(name):
    page = (ROOT / name).read_text("utf-8")
    assert list(result_rows(page))
    assert not list(misquoted(page))


def test_a_wrong_last_digit_is_found():
    value, low, high = true_numbers("paper-small", "DUTS-TE", "base", "mean_f")
    table = "| Study | Test set | Method | Mean F |\n|---|---|---|--:|\n| `paper-small` | DUTS-TE | `base` | {} |"
    assert not list(misquoted(table.format(f"{value:.3f} ({low:.3f}, {high:.3f})")))
    for cell in f"{value + 0.001:.3f}", f"{value:.3f} ({low:.3f}, {high + 0.001:.3f})", "best":
        assert len(list(misquoted(table.format(cell)))) == 1
