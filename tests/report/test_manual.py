"""The manual's tables of results, cell by cell against the published ones."""

import json
import re
import runpy
from itertools import groupby
from statistics import mean

import pytest
from published import plain_results, published_scores
from support import ROOT

from denseuq.engine.description import shipped_names
from denseuq.report.advice import advise
from denseuq.report.tables import paper_scores

KEYS = ("Study", "Test set", "Method")
METRICS = {
    "Mean F": "mean_f",
    "Adaptive F": "adaptive_f",
    "Max F": "max_f",
    "MAE": "mae",
    "ECE": "ece",
    "NLL": "nll",
    "Overconfidence": "overconfidence",
    "Error AUROC": "error_auroc",
    "Edge control": "error_auroc_control_edge",
    "Latent share": "latent_share",
    "mIoU": "miou",
    "Pixel accuracy": "pixel_accuracy",
    "Error AP": "error_ap",
    "Error AP of the epistemic map": "error_ap_epistemic",
    "Error AP of the noise head": "error_ap_noise",
    "Error AP of the edges": "error_ap_control_edge",
    "Precision at 90%": "precision_kept_90",
    "GED": "ged",
    "HM-IoU": "hm_iou",
    "GED of its level sets": "ged_control_levels",
    "Correlation of the best band": "annotator_correlation_control_band",
    "Dice": "dice",
    "Correlation of the aleatoric map": "annotator_correlation_aleatoric",
    "Correlation of the predicted mask": "annotator_correlation_control_object",
    "delta1": "delta1",
    "AbsRel": "abs_rel",
    "RMSE": "rmse",
    "The same, relative": "error_auroc_relative",
    "Error AUROC, relative": "error_auroc_relative",
    "AUSE of the depth": "ause_control_depth",
    "Gain in PSNR": "psnr_gain",
    "SSIM": "ssim",
    "Within the 90% interval": "coverage_90",
    "AUSE": "ause",
    "AUSE of a random map": "ause_control_random",
    "AUSE of the edges": "ause_control_edge",
    "AURC of the queue": "image_aurc",
    "AURC of smallest first": "image_aurc_control_size",
    "Expected Dice": "expected_dice",
    "AP of the novelty": "unknown_ap_novelty",
    "AP of the total map": "unknown_ap_total",
    "AP of the epistemic map": "unknown_ap_epistemic",
    "AP of marking the centre": "unknown_ap_control_centre",
    "AP of the two joined": "unknown_ap_joined",
    **{
        f"{size.capitalize()}: {label}": f"unknown_ap_{size}_{name}"
        for size in ("small", "medium", "large")
        for label, name in (("novelty", "novelty"), ("entropy", "total"))
    },
    "ACE": "ace",
    "Share of the change": "change_share_epistemic",
    "Entropy as a share of the change": "change_share_total",
    "Correlation of the epistemic map": "change_correlation_epistemic",
    "Correlation of the entropy": "change_correlation_total",
    "Overturned pixels, by the epistemic map": "change_ap_epistemic",
    "Overturned pixels, by the entropy": "change_ap_total",
    "Images, by the epistemic map": "change_image_correlation_epistemic",
    "Images, by the entropy": "change_image_correlation_total",
    "Images, by the novelty map": "change_image_correlation_novelty",
    "Dice of a case": "case_dice",
    "Cases by the total map": "case_aurc_total",
    "Cases by the epistemic map": "case_aurc_epistemic",
    "Smallest cases first": "case_aurc_control_size",
    "Cases at random": "case_aurc_control_random",
    "Cases by their true Dice": "case_aurc_control_error",
    "AURC by the Dice between draws": "image_aurc_draws",
    "Width of a size": "size_width_90",
    "Width of a constant interval": "size_width_90_control_constant",
    "Bound on Dice": "dice_low_90",
    "One bound for all": "dice_low_90_control_constant",
    "Object AUROC": "object_auroc",
    "Object AUROC by size": "object_auroc_control_size",
    "Seconds": "seconds_per_image",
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
    if metric == "seconds_per_image":
        (record,) = (ROOT / "results" / study).glob(f"provenance/infer/*/*/{method}/seed0/{dataset}.json")
        return [json.loads(record.read_bytes())[metric]]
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


@pytest.mark.parametrize("name", ["README.md", "docs/findings.md", "docs/results.md", *CARDS])
def test_the_manual_quotes_the_published_scores(name):
    page = (ROOT / name).read_text("utf-8")
    assert list(result_rows(page))
    assert not list(misquoted(page))


def test_the_manual_gives_every_published_verdict():
    script = runpy.run_path(ROOT / "scripts/claims.py")
    assert script["table"](script["published_rows"]()) in (ROOT / "docs/results.md").read_text("utf-8")


@pytest.mark.audit
def test_the_manual_picks_what_the_report_advises():
    results = plain_results("laptop", "evaluate/sod/*")
    advised = {advice.need: advice for advice in advise(results)}
    (table,) = tables((ROOT / "docs/choosing.md").read_text("utf-8"), "You need", "Pick")
    picks = {need: advice.pick.method for need, advice in advised.items()}
    assert len(picks) == 4 and picks.items() <= {(row["You need"].lower(), row["Pick"]) for row in table}
    # The page says of these two that most methods are not clearly behind.
    for need in "a map that finds wrong pixels", "confidence that needs no calibrator":
        assert len(advised[need].level) > len({r.method for r in results}) / 2


def test_a_wrong_last_digit_is_found():
    value, low, high = true_numbers("paper-small", "DUTS-TE", "base", "mean_f")
    table = "| Study | Test set | Method | Mean F |\n|---|---|---|--:|\n| `paper-small` | DUTS-TE | `base` | {} |"
    assert not list(misquoted(table.format(f"{value:.3f} ({low:.3f}, {high:.3f})")))
    for cell in f"{value + 0.001:.3f}", f"{value:.3f} ({low:.3f}, {high + 0.001:.3f})", "best":
        assert len(list(misquoted(table.format(cell)))) == 1
