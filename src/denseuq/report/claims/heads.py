"""Section 3 makes these claims about the noise head, its consistency loss, and the distilled heads.

The paper's dual head collapses by construction, and its consistency loss cures that by construction. So the real tests
are those of `dual_head_free` and `consistency_free`.
"""

from collections.abc import Iterator
from dataclasses import replace

from denseuq.report.claims.maps import MAP_SCORES, better_map
from denseuq.report.verdicts import Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference, level, ratio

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
    share = score("deviation_noise", method) / score("deviation_aleatoric", method)
    words = ratio(f"the deviation of {method}'s noise head", "that of its aleatoric map")
    return Reading(f"deviation of {method}'s head over its aleatoric map's", words, share)


def _collapses(score: Scores, method: str) -> Reading:
    return replace(_spread(score, method), below=score.bounds.collapse)


def _varies(score: Scores, method: str) -> Reading:
    return replace(_spread(score, method), above=score.bounds.collapse, null=0)


@claim("The dual head collapses to a constant", "Section 3.1", UNTRAINED)
def _collapse(score: Scores) -> Iterator[Comparison]:
    yield needs(_collapses(score, "dual_head"), denial="the dual head does not collapse", by_construction=MUST_COLLAPSE)


@claim("The dual head also collapses if its temperature is free", AFTER_THE_PAPER, UNTRAINED)
def _free_collapse(score: Scores) -> Iterator[Comparison]:
    yield needs(_collapses(score, "dual_head_free"), denial="a dual head whose temperature is free does not collapse")
    yield control(_varies(score, "consistency_free"))


@claim("The consistency loss cures that collapse", "Section 3.1", UNTAUGHT, compares_runs=True)
def _cure(score: Scores) -> Iterator[Comparison]:
    denial = "the dual head collapses under the consistency loss too"
    yield needs(_varies(score, "consistency"), denial=denial, by_construction=MUST_FOLLOW)
    taught, untaught = (score("correlation_aleatoric_noise", method) for method in ("consistency", "dual_head"))
    words = level("the rank correlation of consistency's noise head with its aleatoric map")
    reading = Reading("rank correlation of the two", words, taught, score.bounds.head_correlation, null=0)
    yield needs(reading, denial="under the consistency loss the head does not follow the aleatoric map")
    words = difference("that correlation", "that of dual_head")
    yield control(Reading("that correlation less dual_head's", words, taught - untaught, 0, null=0))


@claim("The consistency loss improves a head whose temperature is free", AFTER_THE_PAPER, UNTAUGHT, compares_runs=True)
def _free_cure(score: Scores) -> Iterator[Comparison]:
    readings = better_map(score, "consistency_free", "dual_head_free", "noise")
    yield needs(*readings, denial="the consistency loss does not improve a head whose temperature is free")


@claim("Distilled heads match sampling", "Section 3.2", "the entropy of one pass, with no head")
def _distilled(score: Scores) -> Iterator[Comparison]:
    bounds = score.bounds
    for name, bound in ("total", bounds.total_correlation), ("epistemic", bounds.epistemic_correlation):
        agreement = score(f"correlation_teacher_{name}", "distilled")
        images = f" on {score.read[0].imitated:,} images" if score.read else ""
        statistic = f"rank correlation of the {name} map with the teacher's{',' if images else ''}{images}"
        words = level(f"the rank correlation of distilled's {name} map with the teacher's{images}")
        denial = f"the distilled {name} map does not follow the sampled one"
        yield needs(Reading(statistic, words, agreement, bound, null=0), denial=denial)
    gaps = []
    for metric, name in MAP_SCORES.items():
        gap = score(metric, "distilled") - score(metric, "bcvae")
        words = difference(f"the {name} of distilled", "that of bcvae")
        gaps.append(Reading(f"{name} of distilled less bcvae's", words, gap, -bounds.accuracy_kept))
    yield needs(*gaps, denial="distilled heads give worse maps than sampling")
    head, entropy = (score(f"correlation_uncertain_{name}", "distilled") for name in ("head", "stand_in"))
    words = difference("on uncertain pixels, the epistemic head's correlation with the teacher", "that of the entropy")
    yield control(Reading(f"{words.subject} less the entropy's", words, head - entropy, 0, null=0))


CLAIMS = [_collapse, _free_collapse, _cure, _free_cure, _distilled]
