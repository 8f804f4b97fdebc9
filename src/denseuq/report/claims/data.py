"""These claims say what more data and unfamiliar data do to each kind of uncertainty."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import add

from denseuq.report.claims.maps import ON_THE_LOGITS, WHITE_NOISE, finds_errors
from denseuq.report.results import NO_SEEDS, BySeed
from denseuq.report.verdicts import KENDALL_GAL, Claim, Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import ratio

OTHER_SET = "shifted-to-"
A_CONSTANT = "a constant map"
BOTH_CONTROLS = "white noise on the logits, and a constant map"
KINDS = {"epistemic": "epistemic uncertainty", "aleatoric": "aleatoric uncertainty", "noise": "learnt variance"}
# A shift picks its conditions from all that were run, and gives words for them.
Shift = Callable[[list[str]], tuple[list[str], str]]


def _with_more_data(score: Scores, method: str, kind: str) -> dict[str, Reading]:
    """Return a map's mean with all training images over that with the fewest, for equal steps and for equal epochs.

    A smaller set gets either more epochs or fewer steps, so only a change that shows both ways is owed to the data.
    The readings have no bounds yet.
    """
    least = next(iter(score.conditions("size", method)), "train-25%")
    part = least.removeprefix("train-")
    metric = f"mean_uncertainty_{kind}"
    whole = score(metric, method, "train-100%")
    statistic = f"{method}'s mean {kind} on all training images, over that on {part}"
    trainings = {"steps": (statistic, least), "epochs": (f"{statistic} for the same epochs", f"{least}-same-epochs")}
    subject = f"the mean {KINDS[kind]} of {method} after training on all images"
    readings = {}
    for held, (name, condition) in trainings.items():
        words = ratio(subject, f"that after as many {held} on {part} of them")
        readings[held] = Reading(name, words, whole / score(metric, method, condition))
    return readings


@claim("Epistemic uncertainty falls with more data", "Section 1", ON_THE_LOGITS, compares_runs=True)
def _more_data(score: Scores) -> Iterator[Comparison]:
    own = _with_more_data(score, score.bounds.method, "epistemic")
    of_noise = _with_more_data(score, WHITE_NOISE, "epistemic")
    bound = 1 - score.bounds.change
    readings = (replace(reading, below=bound, null=1) for reading in own.values())
    yield needs(*readings, denial="epistemic uncertainty does not fall with more data")
    controls = []
    for held, reading in own.items():
        statistic = f"that ratio over {WHITE_NOISE}'s, for the same {held}"
        words = ratio(f"the ratio for as many {held}", f"that of {WHITE_NOISE}")
        controls.append(Reading(statistic, words, reading.values / of_noise[held].values, below=bound, null=1))
    yield control(*controls)


def _stays(score: Scores, method: str, kind: str, *, may_rise: bool = False) -> Iterator[Comparison]:
    """Require that a map's mean does not change with more data, and that the map still finds errors."""
    least = 1 - score.bounds.change
    most = math.inf if may_rise else 1 + score.bounds.change
    readings = (replace(reading, above=least, below=most) for reading in _with_more_data(score, method, kind).values())
    yield needs(*readings, denial=f"the {KINDS[kind]} {'falls' if may_rise else 'changes'} with more data")
    yield control(finds_errors(score, method, kind))


@claim("More data does not reduce aleatoric uncertainty", "Section 1", A_CONSTANT, compares_runs=True)
def _irreducible(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.method, "aleatoric", may_rise=True)


@claim("Aleatoric uncertainty stays as it is with more data", KENDALL_GAL, A_CONSTANT, compares_runs=True)
def _unchanged(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.method, "aleatoric")


@claim("A learnt variance stays as it is with more data", KENDALL_GAL, A_CONSTANT, compares_runs=True)
def _unchanged_variance(score: Scores) -> Iterator[Comparison]:
    return _stays(score, score.bounds.variance_method, "noise")


def severest_corruptions(conditions: list[str]) -> tuple[list[str], str]:
    """Return the severest condition of each corruption, and words for them."""
    graded = (name for name in conditions if not name.startswith(("uncorrupted", OTHER_SET)))
    severest = {name.partition("-")[0]: name for name in graded}  # the last of each corruption
    return list(severest.values()), "under the severest corruptions"


def other_sets(conditions: list[str]) -> tuple[list[str], str]:
    """Return the conditions that hold another data set, and words for them."""
    others = [name for name in conditions if name.startswith(OTHER_SET)]
    return others, f"on {' and '.join(name.removeprefix(OTHER_SET) for name in others) or 'another set'}"


def _rise(score: Scores, shift: Shift, method: str, kind: str) -> BySeed:
    """Return a map's mean under the shift over that on the uncorrupted images, averaged over the shift's conditions."""
    metric = f"mean_uncertainty_{kind}"
    conditions, _ = shift(score.conditions("shift", method))
    ratios = [score(metric, method, name) / score(metric, method, "uncorrupted") for name in conditions]
    return reduce(add, ratios) / len(ratios) if ratios else NO_SEEDS


def _only_epistemic_rises(score: Scores, shift: Shift, steady: str) -> Iterator[Comparison]:
    """Require that the epistemic map rises under the shift, and that the kind of map called `steady` does not."""
    method = score.bounds.variance_method if steady == "noise" else score.bounds.method
    bound = 1 + score.bounds.change
    _, where = shift(score.conditions("shift", method))
    words = {kind: ratio(f"the mean {KINDS[kind]} of {method} {where}", "that on the test set") for kind in KINDS}

    epistemic = _rise(score, shift, method, "epistemic")
    statistic = f"{method}'s mean epistemic {where}, over that on the test set"
    reading = Reading(statistic, words["epistemic"], epistemic, bound, null=1)
    yield needs(reading, denial=f"the epistemic uncertainty of {method} does not rise {where}")
    other = _rise(score, shift, method, steady)
    reading = Reading(f"the same for its mean {steady}", words[steady], other, below=bound)
    yield needs(reading, denial=f"the {KINDS[steady]} rises {where}")

    beyond_noise = epistemic / _rise(score, shift, WHITE_NOISE, "epistemic")
    rise = ratio("the rise of its epistemic map", f"that of {WHITE_NOISE}")
    yield control(Reading(f"{rise.subject} over {WHITE_NOISE}'s", rise, beyond_noise, bound, null=1))
    yield control(finds_errors(score, method, steady))


SHIFT_CLAIMS = {
    "On corrupted images epistemic uncertainty rises, and aleatoric does not": (severest_corruptions, "aleatoric"),
    "On another data set epistemic uncertainty rises, and aleatoric does not": (other_sets, "aleatoric"),
    "On corrupted images epistemic uncertainty rises, and a learnt variance does not": (severest_corruptions, "noise"),
    "On another data set epistemic uncertainty rises, and a learnt variance does not": (other_sets, "noise"),
}
CLAIMS = [_more_data, _irreducible, _unchanged, _unchanged_variance]
for text, (shift, steady) in SHIFT_CLAIMS.items():
    comparisons = partial(_only_epistemic_rises, shift=shift, steady=steady)
    CLAIMS.append(Claim(text, KENDALL_GAL, BOTH_CONTROLS, comparisons, compares_runs=False))
