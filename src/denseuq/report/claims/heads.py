"""Section 3 makes these claims about the noise head, its consistency loss, and the distilled heads."""

from collections.abc import Iterator
from dataclasses import replace

from denseuq.report.claims.claim import MAP_SCORES, Scores, Topic, better_map, control, needs
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
UNTRAINED = "a head that cannot learn"
UNTAUGHT = "the same head without that loss"
AFTER_THE_PAPER = "Ours, after section 3.1"
MUST_COLLAPSE = (
    "the best temperature is the expected cross-entropy, which is at most ln 2 for a calibrated pixel, "
    "and the paper's temperature cannot go below 1"
)
MUST_FOLLOW = "the head is trained to copy the map that it is compared with"


def _spread(score: Scores, method: str) -> Reading:
    """Return how much a noise head varies, as a share of what the aleatoric map does. It has no bounds yet."""
    ratio = score("deviation_noise", method) / score("deviation_aleatoric", method)
    return Reading(f"deviation of {method}'s head over its aleatoric map's", ratio)


def _collapses(score: Scores, method: str) -> Reading:
    return replace(_spread(score, method), below=score.bounds.collapse)


def _varies(score: Scores, method: str) -> Reading:
    return replace(_spread(score, method), above=score.bounds.collapse, null=0)


@CLAIMS.claim("The dual head collapses to a constant", "Section 3.1", UNTRAINED)
def _collapse(score: Scores) -> Iterator[Comparison]:
    yield Comparison([_collapses(score, "dual_head")], by_construction=MUST_COLLAPSE)


@CLAIMS.claim("The dual head also collapses if its temperature is free", AFTER_THE_PAPER, UNTRAINED)
def _free_collapse(score: Scores) -> Iterator[Comparison]:
    yield needs(_collapses(score, "dual_head_free"))
    yield control(_varies(score, "consistency_free"))


@CLAIMS.claim("The consistency loss cures that collapse", "Section 3.1", UNTAUGHT, compares_runs=True)
def _cure(score: Scores) -> Iterator[Comparison]:
    yield Comparison([_varies(score, "consistency")], by_construction=MUST_FOLLOW)
    taught, untaught = (score("correlation_aleatoric_noise", method) for method in ("consistency", "dual_head"))
    yield needs(Reading("rank correlation of the two", taught, score.bounds.head_correlation, null=0))
    yield control(Reading("that correlation less dual_head's", taught - untaught, 0, null=0))


@CLAIMS.claim(
    "The consistency loss improves a head whose temperature is free", AFTER_THE_PAPER, UNTAUGHT, compares_runs=True
)
def _free_cure(score: Scores) -> Iterator[Comparison]:
    yield needs(*better_map(score, "consistency_free", "dual_head_free", "noise"))


@CLAIMS.claim("Distilled heads match sampling", "Section 3.2", "the entropy of one pass, with no head")
def _distilled(score: Scores) -> Iterator[Comparison]:
    bounds = score.bounds
    for name, bound in ("total", bounds.total_correlation), ("epistemic", bounds.epistemic_correlation):
        agreement = score(f"correlation_teacher_{name}", "distilled")
        images = f", on {score.read[0].imitated:,} images" if score.read else ""
        yield needs(Reading(f"rank correlation of the {name} map with the teacher's{images}", agreement, bound, null=0))
    gaps = []
    for metric, name in MAP_SCORES.items():
        gap = score(metric, "distilled") - score(metric, "bcvae")
        gaps.append(Reading(f"{name} of distilled less bcvae's", gap, -bounds.accuracy_kept))
    yield needs(*gaps)
    head, entropy = (score(f"correlation_uncertain_{name}", "distilled") for name in ("head", "stand_in"))
    statistic = "on uncertain pixels, the epistemic head's correlation with the teacher less the entropy's"
    yield control(Reading(statistic, head - entropy, 0, null=0))
