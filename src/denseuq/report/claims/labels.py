"""The paper's abstract promises that uncertainty helps where labels are few, but its body has no such test."""

from collections.abc import Iterator

from denseuq.report.claims.claim import Scores, Topic, needs
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
SOURCE = "Ours, after the abstract"
EQUAL = "the same pseudo-labels with equal weights"


def _ahead(score: Scores, first: str, second: str) -> Iterator[Comparison]:
    """Require a higher Dice under the condition `first` than under `second`, if the experiment was run."""
    method = score.bounds.method
    if score.conditions("labels", method):
        lead = score("dice", method, f"labels-{first}") - score("dice", method, f"labels-{second}")
        statistic = f"Dice of {method} under {first} less under {second}"
        yield needs(Reading(statistic, lead, score.bounds.accuracy_lead, null=0))


@CLAIMS.claim(
    "Pseudo-labels on unlabelled images raise accuracy", SOURCE, "as many steps without them", compares_runs=True
)
def _unlabelled(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "few-weighted", "few")


@CLAIMS.claim("Uncertainty improves the pseudo-labels of unlabelled images", SOURCE, EQUAL, compares_runs=True)
def _weighted(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "few-weighted", "few-equal")


@CLAIMS.claim("Uncertainty improves the pseudo-labels around scribbles", SOURCE, EQUAL, compares_runs=True)
def _scribbles(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "scribbles-weighted", "scribbles-equal")


@CLAIMS.claim("Suggested images teach more than random ones", SOURCE, "images picked at random", compares_runs=True)
def _suggested(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "suggested", "few")


@CLAIMS.claim("Uncertainty improves the suggestions", SOURCE, "novelty and diversity alone", compares_runs=True)
def _by_uncertainty(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "suggested", "diverse")
