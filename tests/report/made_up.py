"""Results that no network gave, in which every claim is true."""

from dataclasses import replace

import numpy as np

from denseuq.report.claims.maps import MAP_SCORES, RANKING_SCORES
from denseuq.report.results import Result

EPISTEMIC, ALEATORIC, VARIANCE = (f"mean_uncertainty_{kind}" for kind in ("epistemic", "aleatoric", "noise"))
QUARTER, BRIEFLY, ALL = (f" size train-{part}" for part in ("25%", "25%-same-epochs", "100%"))
CLEAN, MILD, SEVERE, OTHER = (f" shift {name}" for name in ("uncorrupted", "blur-1", "blur-2", "shifted-to-CAMO"))
FEW = " more_data few-images"
DENSE, GLOBAL, LOGIT = (f"md  clean {name}" for name in ("dense", "temperature", "logit"))
RANDOM = {"error_auroc_control_random": 0.5, "aurc_control_random": 0.1, "aurc_control_edge": 0.02}


DICE_WITH_FEWER_LABELS = {
    **{"all": 0.9, "few": 0.8, "few-equal": 0.82, "few-weighted": 0.84, "diverse": 0.81, "suggested": 0.83},
    **{"scribbles-equal": 0.86, "scribbles-weighted": 0.87},
}


def labels(condition):
    return f"md labels labels-{condition}"


def in_place(value, kind):
    return {f"change_correlation_{kind}": value, f"change_ap_{kind}": value}


def miscalibrated(value):
    return {"ece": value / 10, "nll": value}


def f(value):
    return {"mean_f": value, "adaptive_f": value}


def maps(value, suffix=""):
    return {metric + suffix: value for metric in (RANKING_SCORES if suffix else MAP_SCORES)}


def varied(method, aleatoric):
    """Its epistemic map falls with data and rises under shift. A mild shift says the opposite, and must not count."""
    epistemic = {QUARTER: 0.02, BRIEFLY: 0.02, ALL: 0.01, CLEAN: 0.01, MILD: 0.001, SEVERE: 0.02, OTHER: 0.02}
    return {method + key: {EPISTEMIC: x, aleatoric: 0.5 if key == MILD else 0.1} for key, x in epistemic.items()}


# Keyed by "method experiment condition calibrator".
WHOLE_ANSWERS = {"ged": 0.2, "ged_control_levels": 0.25}
CASE_CONTROLS = {
    **{"image_aurc_control_random": 0.2, "image_aurc_control_size": 0.15, "size_width_90_control_constant": 200},
    **{"dice_low_90": 0.8, "dice_low_90_control_constant": 0.7, "object_auroc": 0.9, "object_auroc_control_size": 0.8},
}
SAMPLED_CASES = CASE_CONTROLS | {"image_aurc": 0.05, "image_aurc_draws": 0.03, "size_width_90": 50}
WORLD = {
    "base": f(0.8)
    | CASE_CONTROLS
    | miscalibrated(0.2)
    | {"overconfidence": 2, "ged_control_levels": 0.3, "image_aurc": 0.1, "size_width_90": 100},
    "ensemble": SAMPLED_CASES,
    "tta": SAMPLED_CASES,
    "md": {
        **SAMPLED_CASES,
        **f(0.795) | maps(0.9) | maps(0.9, "_epistemic") | RANDOM,
        **{"mean_uncertainty": 0.1, EPISTEMIC: 0.01, "nll": 0.2, "aurc": 0.01, "error_auroc_aleatoric": 0.9},
        **{"precision": 0.8, "precision_certain": 0.9, "boundary_share_aleatoric": 0.7, "boundary_area": 0.1},
        **{"extent_aleatoric": 0.2, "extent_epistemic": 0.1, "p_accurate_gain": 0.1, "p_accurate_gain_epistemic": 0.1},
    },
    "white_noise": maps(0.8, "_epistemic") | {"extent_aleatoric": 0.2, "extent_epistemic": 0.15},
    "kendall_gal": RANDOM | {"aurc_noise": 0.01, "error_auroc_noise": 0.9},
    "de": f(0.78),
    "cgan": f(0.82) | maps(0.9) | {"latent_share": 0.05} | WHOLE_ANSWERS,
    "cvae": f(0.8) | maps(0.9) | {"latent_share": 0.05} | WHOLE_ANSWERS | SAMPLED_CASES,
    "abp": f(0.8) | maps(0.95) | RANDOM | {"latent_share": 0.2, "posterior_gain": 0.3} | WHOLE_ANSWERS,
    "ebm": f(0.8) | maps(0.95) | RANDOM | {"latent_share": 0.2, "posterior_gain": 0.3} | WHOLE_ANSWERS,
    "dual_head": {"deviation_noise": 0.001, "deviation_aleatoric": 0.1, "correlation_aleatoric_noise": 0.1},
    "consistency": {"deviation_noise": 0.05, "deviation_aleatoric": 0.1, "correlation_aleatoric_noise": 0.9},
    "dual_head_free": maps(0.6, "_noise") | {"deviation_noise": 0.001, "deviation_aleatoric": 0.1},
    "consistency_free": maps(0.9, "_noise") | {"deviation_noise": 0.05, "deviation_aleatoric": 0.1},
    "bcvae": maps(0.9),
    "distilled": {
        **maps(0.9),
        **{"correlation_teacher_total": 0.95, "correlation_teacher_epistemic": 0.85},
        **{"correlation_uncertain_head": 0.6, "correlation_uncertain_stand_in": 0.3},
    },
    **varied("md", ALEATORIC),
    **varied("kendall_gal", VARIANCE),
    **{key: {EPISTEMIC: 0.01} for key in varied("white_noise", ALEATORIC)},
    **{labels(condition): {"dice": dice} for condition, dice in DICE_WITH_FEWER_LABELS.items()},
    **{
        method + FEW: {"change_share_epistemic": 1}
        | in_place(0.4, "total")
        | in_place(0.5, "epistemic")
        | in_place(0.5, "novelty")
        for method in ("md", "ensemble", "bootstrap")
    },
    **{"base" + key: miscalibrated(0.2) for key in (SEVERE, OTHER)},
    **{"guided" + key: miscalibrated(0.5 if key == MILD else 0.1) for key in ("", MILD, SEVERE, OTHER)},
    **{rival + key: miscalibrated(0.15) for rival in ("smoothed", "two_readouts") for key in ("", SEVERE, OTHER)},
    DENSE: f(0.79) | {"ece": 0.01, "nll": 0.08},
    GLOBAL: {"ece": 0.02, "nll": 0.1},
    LOGIT: {"ece": 0.02, "nll": 0.1},
}


def changed(changes):
    return WORLD | {key: WORLD[key] | scores for key, scores in changes.items()}


def results(world=WORLD, seeds=(0, 1, 2), **changes):
    """A score is a number, a pair between which its resamples alternate, or a function of the seed."""
    made = []
    for seed in seeds:
        for key, scores in world.items():
            replicates = {name: np.resize(x(seed) if callable(x) else x, 41) * 1.0 for name, x in scores.items()}
            trained = {"posterior_gain": replicates.pop("posterior_gain")[0]} if "posterior_gain" in scores else {}
            method, *circumstances = key.split(" ")
            own = dict(zip(("experiment", "condition", "calibrator"), circumstances, strict=False))
            run = Result(
                "sod", "net", method, seed, "DUTS-TE", key, "DUTS-TR", 900, False, {}, trained, 300, False, replicates
            )
            made.append(replace(run, **own, **changes))
    return made
