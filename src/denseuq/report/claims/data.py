"""What more data and unfamiliar data do to each kind of uncertainty."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

from denseuq.report.claims.claim import KENDALL_GAL, WHITE_NOISE, Scores, Topic, control, finds_errors, needs
from denseuq.report.results import BySeed
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
SAME_EPOCHS, OTHER_SET = "-same-epochs", "shifted-to-"
A_CONSTANT, BOTH_CONTROLS = "a constant map", "white noise on the logits, and a constant map"
# The conditions of a shift, and how to say them.
Shift = Callable[[list[str]], tuple[list[str], str]]


def _with_more_data(score: Scores, method: str, kind: str) -> dict[str, BySeed]:
    """A smaller set gets either more epochs or fewer steps. Only a change that shows both ways is owed to the data."""
    least = next(iter(score.conditions("size", method)), "train-25%")
    whole = score(metric := f"mean_uncertainty_{kind}", method, "train-100%")
    statistic = f"{method}'s mean {kind} on all training images, over that on {least.removeprefix('train-')}"
    return {
        statistic: whole / score(metric, method, least),
        f"{statistic} for the same epochs": whole / score(metric, method, least + SAME_EPOCHS),
    }


@CLAIMS.claim(
    "Epistemic uncertainty falls with more data", "Section 1", "white noise on the logits", compares_runs=True
)
def _more_data(score: Scores) -> Iterator[Comparison]:
    own, null = (_with_more_data(score, method, "epistemic") for method in (score.bounds.method, WHITE_NOISE))
    bound = 1 - score.bounds.change
    yield needs(*(Reading(statistic, ratio, below=bound, null=1) for statistic, ratio in own.items()))
    beside = zip(("steps", "epochs"), own.values(), null.values(), strict=True)
    yield control(
        *(
            Reading(f"that ratio over {WHITE_NOISE}'s, for the same {held}", ours / theirs, below=bound, null=1)
            for held, ours, theirs in beside
        )
    )


def _stays(score: Scores, method: str, kind: str, *, may_rise: bool = False) -> Iterator[Comparison]:
    change, ratios = score.bounds.change, _with_more_data(score, method, kind)
    most = math.inf if may_rise else 1 + change
    yield needs(*(Reading(statistic, ratio, 1 - change, most) for statistic, ratio in ratios.items()))
    yield control(finds_errors(score, method, kind))


@CLAIMS.claim("More data does not reduce aleatoric uncertainty", "Section 1", A_CONSTANT, compares_runs=True)
def _irreducible(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.method, "aleatoric", may_rise=True)


@CLAIMS.claim("Aleatoric uncertainty stays as it is with more data", KENDALL_GAL, A_CONSTANT, compares_runs=True)
def _unchanged(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.method, "aleatoric")


@CLAIMS.claim("A learnt variance stays as it is with more data", KENDALL_GAL, A_CONSTANT, compares_runs=True)
def _unchanged_variance(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.variance_method, "noise")


def _corruptions(conditions: list[str]) -> tuple[list[str], str]:
    graded = (name for name in conditions if not name.startswith(("uncorrupted", OTHER_SET)))
    return list({name.partition("-")[0]: name for name in graded}.values()), "under the severest corruptions"


def _other_sets(conditions: list[str]) -> tuple[list[str], str]:
    others = [name for name in conditions if name.startswith(OTHER_SET)]
    return others, f"on {' and '.join(name.removeprefix(OTHER_SET) for name in others) or 'another set'}"


def _rise(score: Scores, shift: Shift, method: str, kind: str) -> BySeed:
    metric, (conditions, _) = f"mean_uncertainty_{kind}", shift(score.conditions("shift", method))
    ratios = [score(metric, method, name) / score(metric, method, "uncorrupted") for name in conditions]
    return reduce(add, ratios) / len(ratios) if ratios else BySeed({}, 0)


def _under_shift(score: Scores, shift: Shift, method: str, aleatoric: str) -> Iterator[Comparison]:
    bound, (_, where) = 1 + score.bounds.change, shift(score.conditions("shift", method))
    epistemic = _rise(score, shift, method, "epistemic")
    yield needs(Reading(f"{method}'s mean epistemic {where}, over that on the test set", epistemic, bound, null=1))
    yield needs(Reading(f"the same for its mean {aleatoric}", _rise(score, shift, method, aleatoric), below=bound))
    null = _rise(score, shift, WHITE_NOISE, "epistemic")
    yield control(Reading(f"the rise of its epistemic map over {WHITE_NOISE}'s", epistemic / null, bound, null=1))
    yield control(finds_errors(score, method, aleatoric))


@CLAIMS.claim("On corrupted images epistemic uncertainty rises, and aleatoric does not", KENDALL_GAL, BOTH_CONTROLS)
def _corrupted(score: Scores) -> Iterator[Comparison]:
    return _under_shift(score, _corruptions, score.bounds.method, "aleatoric")


@CLAIMS.claim("On another data set epistemic uncertainty rises, and aleatoric does not", KENDALL_GAL, BOTH_CONTROLS)
def _foreign(score: Scores) -> Iterator[Comparison]:
    return _under_shift(score, _other_sets, score.bounds.method, "aleatoric")


@CLAIMS.claim(
    "On corrupted images epistemic uncertainty rises, and a learnt variance does not", KENDALL_GAL, BOTH_CONTROLS
)
def _corrupted_variance(score: Scores) -> Iterator[Comparison]:
    return _under_shift(score, _corruptions, score.bounds.variance_method, "noise")


@CLAIMS.claim(
    "On another data set epistemic uncertainty rises, and a learnt variance does not", KENDALL_GAL, BOTH_CONTROLS
)
def _foreign_variance(score: Scores) -> Iterator[Comparison]:
    return _under_shift(score, _other_sets, score.bounds.variance_method, "noise")
