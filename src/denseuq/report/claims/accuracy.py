"""Section 4.4 claims what each method does to accuracy.

The paper does not say which F it reports, so both the mean and the adaptive F must agree. Other tasks take their first
score of accuracy. A loss that the paper itself prints for a test set is allowed, and a pair that its own table has the
other way round is left out. The bounds here are those for a set of salient objects that the paper lacks.
"""

from collections.abc import Iterator
from statistics import fmean

from denseuq.report.results import COLLAPSED_BELOW
from denseuq.report.tables import paper_scores
from denseuq.report.verdicts import Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference, level

LUCK = "the luck of the seeds"
GENERATIVE = {"cvae": "the CVAE", "cgan": "the GAN", "abp": "ABP", "ebm": "EBM"}
NAMES = GENERATIVE | {"base": "a plain network", "md": "dropout", "de": "a network with several decoders"}


def _reported_lead(score: Scores, first: str, second: str) -> float | None:
    """Return the paper's F of `first` less that of `second`. For a set that it lacks, average over the task's sets."""
    task, _, dataset = score.results[0].place
    scores = paper_scores()
    printed = [name for of_task, method, name, metric in scores if (of_task, method, metric) == (task, first, "mean_f")]
    sets = [dataset] if dataset in printed else printed
    leads = [scores[task, first, name, "mean_f"] - scores[task, second, name, "mean_f"] for name in sets]
    return round(fmean(leads), 4) if leads else None


def _leads(score: Scores, first: str, second: str, above: float, null: float | None) -> Iterator[Reading]:
    """Yield readings that say that the accuracy of `first` less that of `second` is `above` a bound."""
    reported = _reported_lead(score, first, second)
    for metric, name in score.accuracy.items():
        lead = score(metric, first) - score(metric, second)
        words = difference(f"the {name} of {first}", f"that of {second}")
        yield Reading(f"{name} of {first} less {second}'s", words, lead, above, null=null, reported=reported)


def _ahead(score: Scores, first: str, second: str) -> Iterator[Comparison]:
    """Require that `first` is more accurate, unless the paper's own table has them the other way round on this set."""
    reported = _reported_lead(score, first, second)
    if reported is None or reported > 0:
        readings = _leads(score, first, second, score.bounds.accuracy_lead, null=0)
        yield needs(*readings, denial=f"{NAMES[first]} is no more accurate than {NAMES[second]}")


def _level_with_base(score: Scores, method: str) -> Comparison:
    """Require that the method keeps the accuracy of base. A loss that the paper prints and calls similar is allowed."""
    allowed = min(-score.bounds.accuracy_kept, _reported_lead(score, method, "base") or 0)
    readings = _leads(score, method, "base", allowed, null=None)
    return needs(*readings, denial=f"{NAMES[method]} is less accurate than a plain network")


@claim("Dropout keeps accuracy", "Section 4.4.1", "dropout that changes nothing", compares_runs=True)
def _dropout(score: Scores) -> Iterator[Comparison]:
    yield _level_with_base(score, "md")
    share = score("mean_uncertainty_epistemic", "md") / score("mean_uncertainty", "md")
    words = level("the epistemic share of md's total map")
    yield control(Reading("epistemic share of md's total map", words, share, COLLAPSED_BELOW, null=0))


@claim("Several decoders (de) are less accurate than base", "Section 4.4.1", LUCK, compares_runs=True)
def _decoders(score: Scores) -> Iterator[Comparison]:
    return _ahead(score, "base", "de")


@claim("Generative models are as accurate as base", "Section 4.4.2", "a latent that is ignored", compares_runs=True)
def _generative(score: Scores) -> Iterator[Comparison]:
    for method in GENERATIVE:
        yield _level_with_base(score, method)
        statistic = f"latent share of {method}"
        share = score("latent_share", method)
        yield control(Reading(statistic, level(f"the {statistic}"), share, COLLAPSED_BELOW, null=0))


@claim("The GAN leads the generative models", "Section 4.4.2", LUCK, compares_runs=True)
def _gan(score: Scores) -> Iterator[Comparison]:
    for rival in "cvae", "abp", "ebm":
        yield from _ahead(score, "cgan", rival)


CLAIMS = [_dropout, _decoders, _generative, _gan]
