"""Epistemic uncertainty is said to be what more data would remove. These claims compare it with just that."""

from collections.abc import Iterator
from functools import partial

from denseuq.report.verdicts import Claim, Comparison, Reading, Scores, claim, needs
from denseuq.report.wording import difference, ratio

CONDITION = "few-images"
SAMPLERS = {"md": "dropout", "ensemble": "an ensemble", "bootstrap": "a bootstrap ensemble"}
IN_PLACE = {"change_correlation": "correlation with the change", "change_ap": "AP for overturned pixels"}


@claim("Epistemic uncertainty is as large as what more data changes", "Section 1", "another seed", compares_runs=True)
def _as_large(score: Scores) -> Iterator[Comparison]:
    factor = score.bounds.size_factor
    for method, name in SAMPLERS.items():
        if share := score("change_share_epistemic", method, CONDITION):
            words = ratio(f"the mean epistemic uncertainty of {method}", "the mean of what more data changes")
            reading = Reading(f"{method}'s mean epistemic over the mean change", words, share, 1 / factor, factor)
            yield needs(reading, denial=f"the epistemic map of {name} has another size than what more data changes")


def _better_placed(score: Scores, method: str, kind: str, subject: str) -> Iterator[Comparison]:
    """Require that a map matches the change better than the same method's entropy does, if the experiment was run."""
    method = method or score.bounds.method
    if score.conditions("more_data", method):
        readings = [
            Reading(
                f"{name} of {method}'s {kind} map less its total map's",
                difference(f"the {name} of {method}'s {kind} map", "that of its total map"),
                score(f"{metric}_{kind}", method, CONDITION) - score(f"{metric}_total", method, CONDITION),
                score.bounds.auroc_lead,
                null=0,
            )
            for metric, name in IN_PLACE.items()
        ]
        yield needs(*readings, denial=f"{subject} shows no better than entropy where more data changes a prediction")


def _placed_claim(method: str, kind: str, subject: str) -> Claim:
    text = f"{subject.capitalize()} shows better than entropy where more data changes a prediction"
    comparisons = partial(_better_placed, method=method, kind=kind, subject=subject)
    return Claim(text, "Ours, after section 1", "the entropy of its mean", comparisons, compares_runs=True)


CLAIMS = [
    _as_large,
    *(_placed_claim(method, "epistemic", name) for method, name in SAMPLERS.items()),
    _placed_claim("", "novelty", "novelty"),
]
