"""Made-up results push every claim each way."""

import csv
import io
from dataclasses import replace

import pytest
from made_up import (
    ALEATORIC,
    ALL,
    BRIEFLY,
    DENSE,
    EPISTEMIC,
    FEW,
    GLOBAL,
    LOGIT,
    OTHER,
    QUARTER,
    SEVERE,
    VARIANCE,
    WORLD,
    changed,
    f,
    in_place,
    labels,
    maps,
    miscalibrated,
    results,
)

from denseuq.config.experiments import Claims
from denseuq.report.claims import CLAIMS
from denseuq.report.claims.cases import SAMPLING
from denseuq.report.formats import as_csv
from denseuq.report.judgements import claims_table, judge_claims

DECODERS, BETTER_MAPS = "Several decoders", "ABP and EBM give"
BY_CONSTRUCTION = "The dual head collapses"
SHIFTS = [
    (f"{where} epistemic uncertainty rises, and {what}", method, condition, level)
    for where, condition in (("On corrupted images", SEVERE), ("On another data set", OTHER))
    for what, method, level in (("aleatoric", "md", ALEATORIC), ("a learnt", "kendall_gal", VARIANCE))
]
FEWER_LABELS = [  # a claim, its condition, and the Dice of that one's control
    ("Pseudo-labels on", labels("few-weighted"), 0.8),
    ("Uncertainty improves the pseudo-labels of", labels("few-weighted"), 0.82),
    ("Uncertainty improves the pseudo-labels around", labels("scribbles-weighted"), 0.86),
    ("Suggested images", labels("suggested"), 0.8),
    ("Uncertainty improves the suggestions", labels("suggested"), 0.81),
]
ON_CASES = [(f"{name} gives better answers", method) for name, method in SAMPLING.items()]
IN_PLACE = [
    ("Dropout shows", "md", "epistemic"),
    ("An ensemble shows", "ensemble", "epistemic"),
    ("A bootstrap ensemble shows", "bootstrap", "epistemic"),
    ("Novelty shows", "md", "novelty"),
]
AS_LARGE = "Epistemic uncertainty is as large"
GUIDED, SHIFTED = (f"Smoothing labels by their uncertainty calibrates {end}" for end in ("a network", "under shift"))
RIVALS = [
    (f"Smoothing by uncertainty calibrates better than {name}", method)
    for name, method in (("even", "smoothed"), ("a second", "two_readouts"))
]
SILENT, REVERSED = "no effect here", "reversed"
# Each gives one result the scores that make one claim false.
FALSEHOODS = [
    ("Dropout keeps", "md", f(0.785), REVERSED),
    (DECODERS, "de", f(0.8), SILENT),
    (DECODERS, "de", f(0.81), REVERSED),
    ("Generative models", "cvae", f(0.78), REVERSED),
    *(("The GAN leads", rival, f(0.82), SILENT) for rival in ("cvae", "abp", "ebm")),
    *((BETTER_MAPS, method, maps(0.9), SILENT) for method in ("abp", "ebm")),
    *((BETTER_MAPS, rival, maps(0.96), REVERSED) for rival in ("cvae", "cgan")),
    ("ABP and EBM collapse", "abp", {"latent_share": 0.02}, REVERSED),
    ("Aleatoric uncertainty sits", "md", {"boundary_share_aleatoric": 0.02}, REVERSED),
    ("Epistemic uncertainty covers", "md", {"extent_epistemic": 0.3}, REVERSED),
    ("Epistemic uncertainty marks", "md", {"error_auroc_epistemic": 0.4, "p_accurate_gain_epistemic": -0.1}, REVERSED),
    ("More data", "md" + ALL, {ALEATORIC: 0.08}, REVERSED),
    ("Epistemic uncertainty falls", "md" + ALL, {EPISTEMIC: 0.02}, SILENT),
    *(("Aleatoric uncertainty stays", "md" + ALL, {ALEATORIC: level}, REVERSED) for level in (0.08, 0.12)),
    ("A learnt variance stays", "kendall_gal" + ALL, {VARIANCE: 0.05}, REVERSED),
    *((start, method + condition, {EPISTEMIC: 0.01}, SILENT) for start, method, condition, _ in SHIFTS),
    *((start, method + condition, {level: 0.2}, REVERSED) for start, method, condition, level in SHIFTS),
    ("Dropping uncertain", "md", {"precision_certain": 0.8, "aurc": 0.1, "p_accurate_gain": 0}, SILENT),
    ("Dropping pixels of high", "kendall_gal", {"aurc_noise": 0.2}, REVERSED),
    (BY_CONSTRUCTION, "dual_head", {"deviation_noise": 0.05}, REVERSED),
    ("The dual head also", "dual_head_free", {"deviation_noise": 0.05}, REVERSED),
    ("The consistency loss cures", "consistency", {"deviation_noise": 0}, SILENT),
    ("The consistency loss cures", "consistency", {"correlation_aleatoric_noise": -0.5}, REVERSED),
    ("The consistency loss improves", "consistency_free", maps(0.6, "_noise"), SILENT),
    ("Distilled", "distilled", {"correlation_teacher_total": 0}, SILENT),
    ("Distilled", "distilled", {"correlation_teacher_epistemic": 0}, SILENT),
    ("Distilled", "distilled", maps(0.85), REVERSED),
    ("Deterministic", "base", {"overconfidence": 0.5}, REVERSED),
    ("A latent variable gives better whole", "abp", {"ged": 0.35}, REVERSED),
    ("A latent variable gives better whole", "base", {"ged_control_levels": 0.2}, SILENT),
    ("Dense calibration beats", GLOBAL, {"ece": 0.005, "nll": 0.07}, REVERSED),
    ("The uncertainty maps help", LOGIT, {"ece": 0.005, "nll": 0.07}, REVERSED),
    ("Dense calibration keeps", DENSE, f(0.7), REVERSED),
    *((AS_LARGE, "bootstrap" + FEW, {"change_share_epistemic": share}, REVERSED) for share in (0.3, 3)),
    *((start, method + FEW, in_place(0.3, kind), REVERSED) for start, method, kind in IN_PLACE),
    (GUIDED, "guided", miscalibrated(0.3), REVERSED),
    *((SHIFTED, "guided" + condition, miscalibrated(0.2), SILENT) for condition in (SEVERE, OTHER)),
    *((start, method, miscalibrated(0.05), REVERSED) for start, method in RIVALS),
    ("The expected Dice", "base", {"image_aurc": 0.3}, REVERSED),
    ("The Dice between", "md", {"image_aurc_draws": 0.06}, REVERSED),
    ("The maps narrow", "cvae", {"size_width_90": 200}, SILENT),
    ("The maps raise", "md", {"dice_low_90": 0.6}, REVERSED),
    ("An object's", "base", {"object_auroc": 0.8}, SILENT),
    *((start, method, {"size_width_90": 100}, SILENT) for start, method in ON_CASES),
    *((start, key, {"dice": dice - 0.005}, REVERSED) for start, key, dice in FEWER_LABELS),
]


def as_white_noise(method, *conditions):
    """White noise does to its epistemic map what the method does to its own."""
    return {"white_noise" + key: {EPISTEMIC: WORLD[method + key][EPISTEMIC]} for key in conditions}


def lucky(mean):
    return f(lambda seed: mean + (-0.02, 0, 0.02)[seed])


# Each claim's method is replaced by its control. In these, what the claim itself asks for still holds.
PASSING_CONTROLS = [
    ("Dropout keeps", {"md": f(0.8) | {EPISTEMIC: 0}}),
    ("Generative models", {"cvae": {"latent_share": 0}}),
    (
        BETTER_MAPS,
        {"abp": maps(0.5), "ebm": maps(0.5), "cvae": maps(0.4), "cgan": maps(0.4)},
    ),
    ("ABP and EBM collapse", {"abp": {"posterior_gain": 0}, "ebm": {"posterior_gain": 0}}),
    ("Dropping uncertain", {"md": {"aurc": 0.02}}),
    ("Dropping pixels of high", {"kendall_gal": {"aurc_noise": 0.02}}),
    ("More data", {"md": {"error_auroc_aleatoric": 0.5}}),
    ("Epistemic uncertainty covers", {"md": {"extent_epistemic": 0.15}}),
    ("Epistemic uncertainty marks", {"md": maps(0.8, "_epistemic")}),
    ("Epistemic uncertainty falls", as_white_noise("md", QUARTER, BRIEFLY)),
    ("Aleatoric uncertainty stays", {"md": {"error_auroc_aleatoric": 0.5}}),
    ("A learnt variance stays", {"kendall_gal": {"error_auroc_noise": 0.5}}),
    *((start, as_white_noise(method, condition)) for start, method, condition, _ in SHIFTS),
    *((start, {method: {level.replace("mean_uncertainty", "error_auroc"): 0.5}}) for start, method, _, level in SHIFTS),
    ("The dual head also", {"dual_head_free": {"deviation_noise": 0}, "consistency_free": {"deviation_noise": 0}}),
    ("Dense calibration beats", {LOGIT: {"ece": 0.01, "nll": 0.08}}),
    ("Distilled", {"distilled": {"correlation_uncertain_head": 0.3}}),
    ("Dense calibration keeps", {DENSE: {"nll": 0.2}}),
    *((GUIDED, {method: miscalibrated(0.1)}) for _, method in RIVALS),
    *((SHIFTED, {method + OTHER: miscalibrated(0.1)}) for _, method in RIVALS),
    *((start, {"base": miscalibrated(0.1)}) for start, _ in RIVALS),
    ("The expected Dice", {"base": {"image_aurc": 0.15}}),
    ("A latent variable gives better whole", {"cvae": {"ged_control_levels": 0.2}}),
]
CONTROLS = [
    *PASSING_CONTROLS,
    ("Aleatoric uncertainty sits", {"md": {"boundary_area": 0.7}}),
    ("The consistency loss cures", {"dual_head": WORLD["consistency"]}),
    (DECODERS, {"de": lucky(0.79)}),
    ("The GAN leads", {"cgan": lucky(0.81)}),
    ("Dropping uncertain", {"md": {"precision_certain": 0.8, "aurc": 0.1, "p_accurate_gain": 0}}),
    ("Dropping pixels of high", {"kendall_gal": {"aurc_noise": 0.1}}),
    (BY_CONSTRUCTION, {"dual_head": {"deviation_noise": 0}}),
    ("The consistency loss improves", {"consistency_free": WORLD["dual_head_free"]}),
    ("Deterministic", {"base": {"overconfidence": 1}}),
    ("Dense calibration beats", {DENSE: WORLD[GLOBAL]}),
    ("The uncertainty maps help", {DENSE: WORLD[LOGIT]}),
    ("Dense calibration keeps", {DENSE: f(0.795) | {"nll": 0.2}}),
    (AS_LARGE, {"md" + FEW: {"change_share_epistemic": 0.01}}),
    *((start, {method + FEW: in_place(0.4, kind)}) for start, method, kind in IN_PLACE),
    ("The Dice between", {"md": {"image_aurc_draws": 0.05}}),
    ("The maps narrow", {"base": {"size_width_90": 200}}),
    ("The maps raise", {"base": {"dice_low_90": 0.7}}),
    ("An object's", {"base": {"object_auroc": 0.8}}),
    *((start, {method: {"image_aurc": 0.1}}) for start, method in ON_CASES),
    *((start, {key: {"dice": dice}}) for start, key, dice in FEWER_LABELS),
]


def judgement(start, made, study="laptop"):
    (found,) = (each for each in judge_claims(made, Claims(), study) if each.claim.text.startswith(start))
    return found


def verdict(start, changes, **settings):
    found = judgement(start, results(changed(changes), **settings))
    return found.verdict, found.why


def rows_of(found):
    return list(csv.DictReader(io.StringIO(as_csv(claims_table([found])))))


def test_where_all_is_true_all_is_supported_unless_it_could_not_fail():
    found = judge_claims(results(), Claims(), "laptop")
    assert [each.claim for each in found] == CLAIMS
    others = [(each.claim.text, each.verdict) for each in found if each.verdict != "supported"]
    assert others == [
        ("The dual head collapses to a constant", "by construction"),
        ("The consistency loss cures that collapse", "by construction"),
    ]


@pytest.mark.parametrize("cases", [FALSEHOODS, CONTROLS])
def test_every_claim_has_a_case(cases):
    assert [claim.text for claim in CLAIMS if not claim.text.startswith(tuple(case[0] for case in cases))] == []


@pytest.mark.parametrize(("start", "changes"), CONTROLS)
def test_no_claim_is_supported_by_its_null_control(start, changes):
    found = verdict(start, changes)
    assert found[0] not in ("supported", "not run")
    if (start, changes) in PASSING_CONTROLS:
        assert found == ("inconclusive", "it holds, but does not clearly beat its control")


@pytest.mark.parametrize(("start", "key", "false", "expected"), FALSEHOODS)
def test_one_result_pushes_a_claim_each_way(start, key, false, expected):
    assert verdict(start, {key: false})[0] == expected
    either = {metric: (WORLD[key][metric], value) for metric, value in false.items()}
    assert verdict(start, {key: either}) == ("inconclusive", "an interval crosses its bound")


def test_a_claim_whose_control_was_not_run_is_open():
    found = judgement("Epistemic uncertainty covers", [r for r in results() if r.method != "white_noise"])
    assert (found.verdict, found.why) == ("inconclusive", "it holds, but its control was not run")


@pytest.mark.parametrize(
    ("start", "changes"),
    [
        *((DECODERS, {"de": {reading: 0.81}}) for reading in f(0)),
        *((BETTER_MAPS, {"abp": {score: 0.8}}) for score in maps(0)),
        *(("Epistemic uncertainty falls", {"md" + held: {EPISTEMIC: 0.01}}) for held in (QUARTER, BRIEFLY)),
    ],
)
def test_one_reading_alone_decides_nothing(start, changes):
    assert verdict(start, changes) == ("inconclusive", "the ways to measure it disagree")


@pytest.mark.parametrize(
    ("margin", "expected"), [(0.013, (SILENT, "")), (0.015, ("inconclusive", "an interval crosses its bound"))]
)
def test_no_effect_needs_an_interval_that_excludes_the_papers(margin, expected):
    """Table 2 has base ahead by .842 - .828 = .014. Over three seeds the margin is 4.303 / 3 ** 0.5 deviations."""
    assert verdict(DECODERS, {"de": f(lambda seed: 0.8 + (seed - 1) * margin / 2.4841)}) == expected


def test_an_effect_below_the_papers_and_below_the_bound_is_named_as_such():
    assert verdict(DECODERS, {"de": f(0.799)}) == ("inconclusive", "there is an effect, but a smaller one")


def test_one_narrow_failure_among_several_may_be_chance():
    """Its t is 5.2: beyond the 4.3 of one comparison, and short of the 7.6 of three."""
    found = verdict("The GAN leads", {"cvae": f(lambda seed: 0.85 + (seed - 1) / 100)})
    assert found == ("inconclusive", "a comparison fails, but among 3 that may be chance")


def test_only_the_papers_own_recipe_and_data_speak_against_it():
    false, whole = changed({"de": f(0.81)}), {"n": 5019, "training_images": 10_342}
    for study, data, against, why in (
        ("paper", whole, "yes", ""),
        ("laptop", whole, "no", "not the authors' recipe"),
        ("paper", {}, "no", "not the authors' recipe"),
        ("demo", {"generated": True}, "no", "generated scenes cannot"),
        ("demo", {"trained_on_scenes": True}, "no", "generated scenes cannot"),
    ):
        row = rows_of(judgement(DECODERS, results(false, **data), study))[0]
        assert (row["finding"], row["shows"], row["against the paper"]) == (REVERSED, REVERSED, against)
        assert why in row["why"] and not {"verdict", "evidence"} & row.keys()


def test_trainings_compared_on_too_few_seeds_give_only_a_hint():
    for score, hint in (0.78, "in favour"), (0.9, "against"):
        assert verdict(DECODERS, {"de": f(score)}, seeds=(0, 1)) == (
            "inconclusive",
            f"a hint {hint}, on fewer than 3 seeds",
        )
    assert "hint" in judgement(DECODERS, [r for r in results() if r.method != "de" or r.seed == 0]).why


@pytest.mark.parametrize(("seeds", "reason"), [((0,), "it rests on one training"), ((0, 1, 2), "")])
def test_a_claim_about_one_network_says_if_only_one_was_seen(seeds, reason):
    found = judgement("Aleatoric uncertainty sits", results(seeds=seeds))
    assert (found.verdict, found.reason) == ("supported", reason)


def test_an_aleatoric_map_that_rises_does_not_speak_against_the_paper():
    rises = changed({"md" + key: {ALEATORIC: 0.2} for key in (ALL, SEVERE, OTHER)})
    found = judge_claims(results(rises, n=5019, training_images=10_342), Claims(), "paper")
    assert sum(each.fails for each in found) == 3 and not any(each.against_the_paper for each in found)


def test_pairing_removes_what_the_images_do_to_both_methods():
    assert verdict(DECODERS, {"base": f((0.9, 0.5)), "de": f((0.89, 0.49))})[0] == "supported"


def test_a_missing_rival_leaves_a_claim_open_and_an_outdated_result_is_no_evidence():
    made = [replace(r, outdated=r.method in ("cvae", "de")) for r in results()]
    assert judgement(DECODERS, made).verdict == "not run"
    assert judgement("The GAN leads", made).why == "it holds as far as it was run"


def test_a_row_names_its_statistic_bound_seeds_recipe_data_and_control():
    row, *_, control = rows_of(judgement("Dropout keeps", results()))
    assert [row[name] for name in ("value", "value low", "must be", "number of seeds", "in the paper")] == [
        *("-0.005", "-0.005", "above -0.01", "3", "0.012")
    ]
    assert row["recipe"] == "laptop (net)" and row["data"].startswith("300 of the 5,019 images of DUTS-TE")
    assert (control["role"], control["value"], control["control"]) == ("control", "0.1", "dropout that changes nothing")


def test_people_are_spared_the_claims_that_were_not_run():
    table = claims_table(judge_claims(results({key: WORLD[key] for key in ("base", "de")}), Claims(), "laptop"))
    assert "not run" in as_csv(table) and {row[2] for row in table.for_people.rows} == {"supported"}
