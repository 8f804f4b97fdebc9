"""These claims say what more data and unfamiliar data do to each kind of uncertainty."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add

from denseuq.report.claims.claim import KENDALL_GAL, WHITE_NOISE, Scores, Topic, control, finds_errors, needs
from denseuq.report.results import BySeed
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
OTHER_SET = "shifted-to-"
A_CONSTANT = "a constant map"
BOTH_CONTROLS = "white noise on the logits, and a constant map"
# A shift picks its conditions from all that were run, and gives words for them.
Shift = Callable[[list[str]], tuple[list[str], str]]


def _with_more_data(score: Scores, method: str, kind: str) -> dict[str, BySeed]:
    """Return a map's mean with all training images over that with the fewest, for equal steps and for equal epochs.

    A smaller set gets either more epochs or fewer steps, so only a change that shows both ways is owed to the data.
    """
    least = next(iter(score.conditions("size", method)), "train-25%")
    metric = f"mean_uncertainty_{kind}"
    whole = score(metric, method, "train-100%")
    statistic = f"{method}'s mean {kind} on all training images, over that on {least.removeprefix('train-')}"
    return {
        statistic: whole / score(metric, method, least),
        f"{statistic} for the same epochs": whole / score(metric, method, f"{least}-same-epochs"),
    }


@CLAIMS.claim(
    "Epistemic uncertainty falls with more data", "Section 1", "white noise on the logits", compares_runs=True
)
def _more_data(score: Scores) -> Iterator[Comparison]:
    own = _with_more_data(score, score.bounds.method, "epistemic")
    of_noise = _with_more_data(score, WHITE_NOISE, "epistemic")
    bound = 1 - score.bounds.change
    yield needs(*(Reading(statistic, ratio, below=bound, null=1) for statistic, ratio in own.items()))
    controls = []
    for held, ours, theirs in zip(("steps", "epochs"), own.values(), of_noise.values(), strict=True):
        statistic = f"that ratio over {WHITE_NOISE}'s, for the same {held}"
        controls.append(Reading(statistic, ours / theirs, below=bound, null=1))
    yield control(*controls)


def _stays(score: Scores, method: str, kind: str, *, may_rise: bool = False) -> Iterator[Comparison]:
    """Require that a map's mean does not change with more data, and that the map still finds errors."""
    least = 1 - score.bounds.change
    most = math.inf if may_rise else 1 + score.bounds.change
    ratios = _with_more_data(score, method, kind)
    yield needs(*(Reading(statistic, ratio, least, most) for statistic, ratio in ratios.items()))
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
    severest = {name.partition("-")[0]: name for name in graded}  # the last of each corruption
    return list(severest.values()), "under the severest corruptions"


def _other_sets(conditions: list[str]) -> tuple[list[str], str]:
    others = [name for name in conditions if name.startswith(OTHER_SET)]
    return others, f"on {' and '.join(name.removeprefix(OTHER_SET) for name in others) or 'another set'}"


def _rise(score: Scores, shift: Shift, method: str, kind: str) -> BySeed:
    """Return a map's mean under the shift over that on the uncorrupted images, averaged over the shift's conditions."""
    metric = f"mean_uncertainty_{kind}"
    conditions, _ = shift(score.conditions("shift", method))
    ratios = [score(metric, method, name) / score(metric, method, "uncorrupted") for name in conditions]
    return reduce(add, ratios) / len(ratios) if ratios else BySeed({}, 0)


def _only_epistemic_rises(score: Scores, shift: Shift, method: str, steady: str) -> Iterator[Comparison]:
    """Require that the epistemic map rises under the shift, and that the kind of map called `steady` does not."""
    bound = 1 + score.bounds.change
    _, where = shift(score.conditions("shift", method))
    epistemic = _rise(score, shift, method, "epistemic")
    yield needs(Reading(f"{method}'s mean epistemic {where}, over that on the test set", epistemic, bound, null=1))
    yield needs(Reading(f"the same for its mean {steady}", _rise(score, shift, method, steady), below=bound))
    of_noise = _rise(score, shift, WHITE_NOISE, "epistemic")
    yield control(Reading(f"the rise of its epistemic map over {WHITE_NOISE}'s", epistemic / of_noise, bound, null=1))
    yield control(finds_errors(score, method, steady))


@CLAIMS.claim("On corrupted images epistemic uncertainty rises, and aleatoric does not", KENDALL_GAL, BOTH_CONTROLS)
def _corrupted(score: Scores) -> Iterator[Comparison]:
    return _only_epistemic_rises(score, _corruptions, score.bounds.method, "aleatoric")


@CLAIMS.claim("On another data set epistemic uncertainty rises, and aleatoric does not", KENDALL_GAL, BOTH_CONTROLS)
def _foreign(score: Scores) -> Iterator[Comparison]:
    return _only_epistemic_rises(score, _other_sets, score.bounds.method, "aleatoric")


@CLAIMS.claim(
    "On corrupted images epistemic uncertainty rises, and a learnt variance does not", KENDALL_GAL, BOTH_CONTROLS
)
def _corrupted_variance(score: Scores) -> Iterator[Comparison]:
    return _only_epistemic_rises(score, _corruptions, score.bounds.variance_method, "noise")


@CLAIMS.claim(
    "On another data set epistemic uncertainty rises, and a learnt variance does not", KENDALL_GAL, BOTH_CONTROLS
)
def _foreign_variance(score: Scores) -> Iterator[Comparison]:
    return _only_epistemic_rises(score, _other_sets, score.bounds.variance_method, "noise")
