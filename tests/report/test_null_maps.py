"""Maps that hold no knowledge go through the real scoring, and must support no claim."""

import numpy as np
import pytest
from scipy.special import expit
from support import task_for

from denseuq import decompose
from denseuq.config.experiments import Claims
from denseuq.data.patches import squares
from denseuq.data.target import Target
from denseuq.metrics.statistics import collect
from denseuq.report.judgements import judge_claims
from denseuq.report.results import Result
from denseuq.tasks.scoring import ScoringOptions
from denseuq.uncertainty.maps import planes_of

SIDE, IMAGES = 48, 24
SCORING = task_for("sod").scoring


def scene(number):
    """A disc's logits, and a mask that is drawn from them, so that they are calibrated."""
    rng = np.random.default_rng(number)
    distance = np.hypot(*(np.indices((SIDE, SIDE)) - rng.uniform(18, 30, (2, 1, 1))))
    logits = 2 * (rng.uniform(8, 14) - distance)
    return logits, Target.of(np.uint8(rng.random(logits.shape) < expit(logits)) * 255)


def white_noise(logits, rng):
    return planes_of(decompose(expit(logits + rng.normal(0, 2, (10, 1, SIDE, SIDE)))))


def constant(logits, rng):
    return {"mean": expit(logits)} | dict.fromkeys(("total", "aleatoric", "epistemic", "noise"), logits * 0 + 0.3)


def random(logits, rng):
    return {name: rng.random(logits.shape) for name in constant(logits, rng)} | {"mean": expit(logits)}


def scored(method, predict):
    rng, scenes = np.random.default_rng(list(method.encode())), map(scene, range(IMAGES))
    statistics = collect(
        (str(n), SCORING.measure_image(str(n), predict(logits, rng), truth, squares(truth.size, 1), ScoringOptions()))
        for n, (logits, truth) in enumerate(scenes)
    )
    scores = statistics.replicates(SCORING.summarise, 200)
    return Result("sod", "net", method, 0, "discs", method, "discs", 1, False, {}, {}, IMAGES, False, scores)


def verdicts(**methods):
    found = judge_claims([scored(*method) for method in methods.items()], Claims(), "demo")
    return {each.claim.text: (each.verdict, each.why) for each in found if each.verdict != "not run"}


def test_white_noise_would_pass_for_an_epistemic_map_but_for_its_control():
    found = verdicts(md=white_noise, white_noise=white_noise)
    for claim in "covers less area than aleatoric", "marks hard regions":
        verdict, why = found[f"Epistemic uncertainty {claim}"]
        assert verdict == "inconclusive" and why == "it holds, but does not clearly beat its control"
    # The entropy under that noise is a real map.
    assert found["Aleatoric uncertainty sits on object boundaries"][0] == "supported"
    assert found["Dropping uncertain pixels raises precision"][0] == "supported"


@pytest.mark.parametrize("null", [constant, random])
def test_a_constant_or_random_map_supports_nothing(null):
    found = verdicts(md=null, kendall_gal=null, white_noise=white_noise)
    assert len(found) >= 5 and "supported" not in {verdict for verdict, _ in found.values()}


@pytest.mark.parametrize(("sharpening", "expected"), [(1, "no effect here"), (3, "supported"), (0.5, "reversed")])
def test_only_a_network_whose_logits_are_too_large_is_overconfident(sharpening, expected):
    found = verdicts(base=lambda logits, rng: {"mean": expit(sharpening * logits)})
    assert found["Deterministic networks are overconfident"][0] == expected
