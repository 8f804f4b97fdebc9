"""Made-up results push every claim each way."""

import csv
import io
from dataclasses import replace

import numpy as np
import pytest

from denseuq.config.experiments import Claims
from denseuq.report.advice import advise
from denseuq.report.claims import CLAIMS
from denseuq.report.findings import claims_table, findings
from denseuq.report.formats import as_csv
from denseuq.report.results import Result

EPISTEMIC, ALEATORIC = "mean_uncertainty_epistemic", "mean_uncertainty_aleatoric"
QUARTER, ALL = "md size train-25%", "md size train-100%"
CLEAN, MILD, SEVERE, OTHER = (f"md shift {name}" for name in ("uncorrupted", "blur-1", "blur-2", "shifted-to-CAMO"))
DENSE, GLOBAL, LOGIT = (f"md  clean {name}" for name in ("dense", "temperature", "logit"))

# Keyed by "method experiment condition calibrator". Every claim is true here.
WORLD = {
    "base": {"mean_f": 0.8},
    "md": {"mean_f": 0.795, "boundary_share_aleatoric": 0.7, "boundary_area": 0.1, "precision": 0.8}
    | {"precision_certain": 0.9, "extent_aleatoric": 0.2, "extent_epistemic": 0.1},
    "de": {"mean_f": 0.78},
    "cgan": {"mean_f": 0.82, "error_auroc": 0.9},
    "cvae": {"mean_f": 0.8, "error_auroc": 0.9},
    "abp": {"mean_f": 0.8, "error_auroc": 0.95},
    "ebm": {"mean_f": 0.8, "error_auroc": 0.95},
    "dual_head": {"deviation_noise": 0.001, "deviation_aleatoric": 0.1},
    "consistency": {"deviation_noise": 0.05, "deviation_aleatoric": 0.1, "correlation_aleatoric_noise": 0.9},
    "distilled": {"correlation_teacher_total": 0.95, "correlation_teacher_epistemic": 0.85},
    QUARTER: {EPISTEMIC: 0.02, ALEATORIC: 0.1},
    ALL: {EPISTEMIC: 0.01, ALEATORIC: 0.105},
    CLEAN: {EPISTEMIC: 0.01, ALEATORIC: 0.1},
    MILD: {EPISTEMIC: 0.001, ALEATORIC: 0.5},
    SEVERE: {EPISTEMIC: 0.02, ALEATORIC: 0.1},
    OTHER: {EPISTEMIC: 0.02, ALEATORIC: 0.1},
    DENSE: {"ece": 0.01, "nll": 0.08},
    GLOBAL: {"ece": 0.02, "nll": 0.1},
    LOGIT: {"ece": 0.02, "nll": 0.1},
}
# Each sets one score to a value that makes one claim false.
FALSEHOODS = [
    ("Dropout keeps", "md", "mean_f", 0.785),
    ("Several decoders", "de", "mean_f", 0.8),
    *(("The GAN leads", rival, "mean_f", 0.82) for rival in ("cvae", "abp", "ebm")),
    *(("ABP and EBM", method, "error_auroc", 0.9) for method in ("abp", "ebm")),
    *(("ABP and EBM", rival, "error_auroc", 0.95) for rival in ("cvae", "cgan")),
    ("Aleatoric uncertainty sits", "md", "boundary_share_aleatoric", 0.4),
    ("Aleatoric uncertainty sits", "md", "boundary_area", 0.6),
    ("Epistemic uncertainty covers", "md", "extent_epistemic", 0.19),
    ("Epistemic uncertainty falls", ALL, EPISTEMIC, 0.019),
    ("Aleatoric uncertainty stays", ALL, ALEATORIC, 0.08),
    ("Aleatoric uncertainty stays", ALL, ALEATORIC, 0.12),
    ("On corrupted", SEVERE, EPISTEMIC, 0.01),
    ("On corrupted", SEVERE, ALEATORIC, 0.2),
    ("On another", OTHER, EPISTEMIC, 0.01),
    ("On another", OTHER, ALEATORIC, 0.2),
    ("Dropping", "md", "precision_certain", 0.8),
    ("The dual head", "dual_head", "deviation_noise", 0.05),
    ("The consistency", "consistency", "deviation_noise", 0.001),
    ("The consistency", "consistency", "correlation_aleatoric_noise", 0.5),
    ("Distilled", "distilled", "correlation_teacher_total", 0.85),
    ("Distilled", "distilled", "correlation_teacher_epistemic", 0.7),
    ("Dense calibration", GLOBAL, "ece", 0.01),
    ("Dense calibration", GLOBAL, "nll", 0.08),
    ("The uncertainty maps help", LOGIT, "ece", 0.01),
    ("The uncertainty maps help", LOGIT, "nll", 0.08),
]


def results(world=WORLD, seeds=(0, 1, 2), **changes):
    """A score is a number, a pair between which its resamples alternate, or a function of the seed."""
    made = []
    for seed in seeds:
        for key, scores in world.items():
            replicates = {name: np.resize(x(seed) if callable(x) else x, 201) for name, x in scores.items()}
            method, *circumstances = key.split(" ")
            own = dict(zip(("experiment", "condition", "calibrator"), circumstances, strict=False))
            run = Result(
                "sod", "net", method, seed, "DUTS-TE", key, "DUTS-TR", 900, False, {}, {}, 300, False, replicates
            )
            made.append(replace(run, **own, **changes))
    return made


def changed(key, metric, value):
    return WORLD | {key: WORLD[key] | {metric: value}}


def verdicts(made):
    return {f.claim.text: (f.verdict, f.why) for f in findings(made, Claims())}


def unsupported(made):
    return [(text, *verdict) for text, verdict in verdicts(made).items() if verdict[0] != "supported"]


def test_where_all_is_true_all_is_supported_and_every_claim_has_a_falsehood():
    assert unsupported(results()) == [] and len(verdicts(results())) == len(CLAIMS)
    assert all(any(claim.text.startswith(case[0]) for case in FALSEHOODS) for claim in CLAIMS)


@pytest.mark.parametrize(("start", "key", "metric", "false"), FALSEHOODS)
def test_one_score_pushes_one_claim_each_way(start, key, metric, false):
    ((text, verdict, _),) = unsupported(results(changed(key, metric, false)))
    assert text.startswith(start) and verdict == "contradicted"
    either = changed(key, metric, (WORLD[key][metric], false))
    assert unsupported(results(either)) == [(text, "inconclusive", "an interval crosses its bound")]
    for scenes in "generated", "trained_on_scenes":
        ((_, verdict, why),) = unsupported(results(changed(key, metric, false), **{scenes: True}))
        assert verdict == "inconclusive" and "cannot contradict the paper" in why
    assert verdicts(results({"other": {}}))[text][0] == "not run"


def test_trainings_compared_on_too_few_seeds_give_only_a_hint():
    hinted = unsupported(results(changed("de", "mean_f", 0.9), seeds=(0, 1)))
    assert [text.split()[0] for text, _, _ in hinted] == ["Dropout", "Several", "The", "ABP", "Epistemic", "Aleatoric"]
    assert {verdict for _, verdict, _ in hinted} == {"inconclusive"}
    assert [why.partition(",")[0] for _, _, why in hinted[:2]] == ["a hint in favour", "a hint against"]


def test_only_seeds_that_both_methods_have_count():
    made = [r for r in results() if r.method != "de" or r.seed == 0]
    assert [text for text, _, why in unsupported(made) if "hint" in why] == [CLAIMS[1].text]


def test_seeds_that_disagree_widen_the_interval():
    ((_, verdict, _),) = unsupported(results(changed("de", "mean_f", lambda seed: (0.7, 0.7, 0.85)[seed])))
    assert verdict == "inconclusive"


def test_pairing_removes_what_the_images_do_to_both_methods():
    world = {"base": {"mean_f": (0.9, 0.5)}, "de": {"mean_f": (0.89, 0.49)}}
    assert verdicts(results(world))[CLAIMS[1].text][0] == "supported"


def test_a_missing_rival_leaves_a_claim_open_and_an_outdated_result_is_no_evidence():
    made = [replace(r, outdated=r.method in ("cvae", "de")) for r in results()]
    found = [case[1:] for case in unsupported(made)]
    assert found == [("not run", ""), *[("inconclusive", "a part was not run")] * 2]


def test_a_row_names_its_statistic_bound_seeds_recipe_and_data():
    row = next(csv.DictReader(io.StringIO(as_csv(claims_table(findings(results(), Claims()), "laptop")))))
    assert (row["value"], row["value low"], row["must be"], row["number of seeds"]) == (
        "-0.005",
        "-0.005",
        "above -0.01",
        "3",
    )
    assert row["recipe"] == "laptop (net)" and row["data"].startswith("300 of the 5,019 images of DUTS-TE")


def test_the_advice_is_the_fastest_of_the_methods_that_are_level_with_the_best():
    world = {"slow": {"mean_f": 0.9, "nll": 0.3}, "quick": {"mean_f": (0.89, 0.91), "nll": 0.2}}
    world["poor"] = {"mean_f": 0.8, "nll": 0.1}
    made = [replace(r, seconds={"slow": 3, "quick": 2, "poor": 1}[r.method]) for r in results(world)]
    assert [(list(advice.values), advice.cheapest) for advice in advise(made)] == [
        (["slow", "quick"], "quick"),
        (["poor"], "poor"),
    ]
