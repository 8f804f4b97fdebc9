"""Section 4.4 claims what each method does to accuracy."""

from collections.abc import Iterator

from denseuq.report.claims.claim import Scores, Topic, control, needs
from denseuq.report.paper import reported_lead
from denseuq.report.results import COLLAPSED_BELOW
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
LUCK = "the luck of the seeds"


def _reported_lead(score: Scores, first: str, second: str) -> float | None:
    return reported_lead(score.results[0].task, score.results[0].dataset, first, second)


def _lead(score: Scores, first: str, second: str, above: float, null: float | None) -> Comparison:
    """Require that the accuracy of `first` less that of `second` is `above` a bound, in each reading of accuracy."""
    reported = _reported_lead(score, first, second)
    readings = []
    for metric, name in score.accuracy.items():
        lead = score(metric, first) - score(metric, second)
        readings.append(Reading(f"{name} of {first} less {second}'s", lead, above, null=null, reported=reported))
    return needs(*readings)


def _ahead(score: Scores, first: str, second: str) -> Iterator[Comparison]:
    """Require that `first` is more accurate, unless the paper's own table has them the other way round on this set."""
    reported = _reported_lead(score, first, second)
    if reported is None or reported > 0:
        yield _lead(score, first, second, score.bounds.accuracy_lead, null=0)


def _level_with_base(score: Scores, method: str) -> Comparison:
    """Require that the method keeps the accuracy of base. A loss that the paper prints and calls similar is allowed."""
    allowed = min(-score.bounds.accuracy_kept, _reported_lead(score, method, "base") or 0)
    return _lead(score, method, "base", allowed, null=None)


@CLAIMS.claim("Dropout keeps accuracy", "Section 4.4.1", "dropout that changes nothing", compares_runs=True)
def _dropout(score: Scores) -> Iterator[Comparison]:
    yield _level_with_base(score, "md")
    share = score("mean_uncertainty_epistemic", "md") / score("mean_uncertainty", "md")
    yield control(Reading("epistemic share of md's total map", share, COLLAPSED_BELOW, null=0))


@CLAIMS.claim("Several decoders (de) are less accurate than base", "Section 4.4.1", LUCK, compares_runs=True)
def _decoders(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "base", "de")


@CLAIMS.claim(
    "Generative models are as accurate as base", "Section 4.4.2", "a latent that is ignored", compares_runs=True
)
def _generative(score: Scores) -> Iterator[Comparison]:
    for method in "cvae", "cgan", "abp", "ebm":
        yield _level_with_base(score, method)
        yield control(Reading(f"latent share of {method}", score("latent_share", method), COLLAPSED_BELOW, null=0))


@CLAIMS.claim("The GAN leads the generative models", "Section 4.4.2", LUCK, compares_runs=True)
def _gan(score: Scores) -> Iterator[Comparison]:
    for rival in "cvae", "abp", "ebm":
        yield from _ahead(score, "cgan", rival)
