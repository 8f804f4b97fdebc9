"""These are our own claims on several annotators, and on few labels. The paper raises both, but tests neither."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from denseuq.report.claims.accuracy import GENERATIVE
from denseuq.report.verdicts import Claim, Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference


@claim(
    "A latent variable gives better whole answers than level sets",
    "Ours, after section 4.4.2",
    "the level sets of its own mean",
    compares_runs=True,
)
def _whole_answers(score: Scores) -> Iterator[Comparison]:
    bound = score.bounds.accuracy_lead
    for method, name in GENERATIVE.items():
        own = score("ged", method)
        words = difference("the GED of base's level sets", f"that of {method}'s samples")
        lead = score("ged_control_levels", "base") - own
        reading = Reading(f"GED of base's level sets less {words.reference}", words, lead, bound, null=0)
        yield needs(reading, denial=f"{name} gives no better whole answers than level sets")
        words = difference(f"the GED of {method}'s level sets", "that of its samples")
        lead = score("ged_control_levels", method) - own
        yield control(Reading(f"GED of {method}'s level sets less {words.reference}", words, lead, bound, null=0))


class LabelClaim(NamedTuple):
    """A claim that one condition of the experiment `labels` gives a higher Dice than another."""

    text: str
    denial: str
    condition: str
    rival: str  # the condition that it must beat
    control: str  # words for that condition


EQUAL_WEIGHTS = "the same pseudo-labels with equal weights"
LABEL_CLAIMS = [
    LabelClaim(
        "Pseudo-labels on unlabelled images raise accuracy",
        "pseudo-labels on unlabelled images do not raise accuracy",
        "few-weighted",
        "few",
        "as many steps without them",
    ),
    LabelClaim(
        "Uncertainty improves the pseudo-labels of unlabelled images",
        "uncertainty does not improve the pseudo-labels of unlabelled images",
        "few-weighted",
        "few-equal",
        EQUAL_WEIGHTS,
    ),
    LabelClaim(
        "Uncertainty improves the pseudo-labels around scribbles",
        "uncertainty does not improve the pseudo-labels around scribbles",
        "scribbles-weighted",
        "scribbles-equal",
        EQUAL_WEIGHTS,
    ),
    LabelClaim(
        "Suggested images teach more than random ones",
        "suggested images teach no more than random ones",
        "suggested",
        "few",
        "images picked at random",
    ),
    LabelClaim(
        "Uncertainty improves the suggestions",
        "uncertainty does not improve the suggestions",
        "suggested",
        "diverse",
        "novelty and diversity alone",
    ),
]


def _higher_dice(score: Scores, of: LabelClaim) -> Iterator[Comparison]:
    """Require a higher Dice under the claim's condition than under its rival, if the experiment was run."""
    method = score.bounds.method
    if score.conditions("labels", method):
        lead = score("dice", method, f"labels-{of.condition}") - score("dice", method, f"labels-{of.rival}")
        statistic = f"Dice of {method} under {of.condition} less under {of.rival}"
        words = difference(f"the Dice of {method} under the condition {of.condition}", f"that with {of.control}")
        yield needs(Reading(statistic, words, lead, score.bounds.accuracy_lead, null=0), denial=of.denial)


CLAIMS = [_whole_answers]
for each in LABEL_CLAIMS:
    comparisons = partial(_higher_dice, of=each)
    CLAIMS.append(Claim(each.text, "Ours, after the abstract", each.control, comparisons, compares_runs=True))
