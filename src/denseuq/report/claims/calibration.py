"""Section 5 makes these claims about calibration."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import add

from denseuq.report.claims.data import other_sets, severest_corruptions
from denseuq.report.results import BySeed
from denseuq.report.verdicts import Claim, Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference, ratio

NO_MAP = "a calibrator with no map"
GUIDED = "guided"  # the method that smooths each label by its uncertainty
RIVALS = {  # its controls, each with its name and the source of the claim that `guided` beats it
    "smoothed": ("even smoothing", "Section 5.1"),
    "two_readouts": ("a second readout", "Ours, after section 5.3"),
}
IN_TRAINING = "even smoothing, and a second readout"


@claim("Deterministic networks are overconfident", "Section 5.1", "a calibrated network")
def _overconfident(score: Scores) -> Iterator[Comparison]:
    statistic = "errors that base makes, over those that its probabilities expect"
    words = ratio("the number of errors that base makes", "that which its probabilities expect")
    reading = Reading(statistic, words, score("overconfidence", "base"), 1 + score.bounds.change, null=1)
    yield needs(reading, denial="a deterministic network is not overconfident")


def _dense_against(
    score: Scores, rival: str, gain: float, metrics: tuple[str, ...] = ("ece", "nll")
) -> Iterator[Reading]:
    """Yield readings that say that each score is lower under `dense` than under the rival, by the share `gain`."""
    method = score.bounds.method
    reference = f"that under {rival or 'no calibrator'}"
    for metric in metrics:
        share = score(metric, calibrator="dense") / score(metric, calibrator=rival)
        statistic = f"{method}'s {metric.upper()} under dense, over {reference}"
        words = ratio(f"the {metric.upper()} of {method} under the calibrator dense", reference)
        yield Reading(statistic, words, share, below=1 - gain, null=1)


@claim("Dense calibration beats one temperature", "Sections 5.1 and 5.3", NO_MAP)
def _dense(score: Scores) -> Iterator[Comparison]:
    readings = _dense_against(score, "temperature", score.bounds.calibration_gain)
    yield needs(*readings, denial="dense calibration is no better than one temperature")
    yield control(*_dense_against(score, "logit", 0))


@claim("The uncertainty maps help calibration beyond what the logit does", "Section 5.3", NO_MAP)
def _beyond_the_logit(score: Scores) -> Iterator[Comparison]:
    readings = _dense_against(score, "logit", score.bounds.calibration_gain)
    yield needs(*readings, denial="the uncertainty maps do not help calibration beyond what the logit does")


@claim("Dense calibration keeps accuracy", "Section 5.1", "a calibrator that changes nothing")
def _keeps_accuracy(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    readings = [
        Reading(
            f"{method}'s {name} under dense, less that without",
            difference(f"the {name} of {method} under the calibrator dense", "that under no calibrator"),
            score(metric, calibrator="dense") - score(metric),
            -score.bounds.accuracy_kept,
        )
        for metric, name in score.accuracy.items()
    ]
    untouched = all(abs(change).max() < 1e-6 for reading in readings for change in reading.values.replicates.values())
    why = "no calibrator changes what this accuracy is measured on" if untouched else ""
    yield needs(*readings, denial="dense calibration costs accuracy", by_construction=why)
    yield control(*_dense_against(score, "", score.bounds.calibration_gain, ("nll",)))


def _guided_against(score: Scores, rival: str, gain: float, conditions: list[str], where: str = "") -> list[Reading]:
    """Return readings that say that `guided` is better calibrated than the rival, on average over the conditions."""

    def summed(metric: str, method: str) -> BySeed:
        return reduce(add, (score(metric, method, condition) for condition in conditions))

    readings = []
    for metric in "ece", "nll":
        subject = f"{metric.upper()} of {GUIDED} {where}".rstrip()
        share = summed(metric, GUIDED) / summed(metric, rival)
        words = ratio(f"the {subject}", f"that of {rival}")
        readings.append(Reading(f"{subject} over {rival}'s", words, share, below=1 - gain, null=1))
    return readings


def _calibrates_in_training(score: Scores, conditions: list[str], where: str = "") -> Iterator[Comparison]:
    """Require that `guided` is better calibrated than `base` and than both controls, if it was scored there."""
    if conditions and score("ece", GUIDED, conditions[0]):
        readings = _guided_against(score, "base", score.bounds.calibration_gain, conditions, where)
        yield needs(*readings, denial=f"smoothing labels by their uncertainty does not calibrate {where}".rstrip())
        for rival in RIVALS:
            yield control(*_guided_against(score, rival, 0, conditions, where))


@claim("Smoothing labels by their uncertainty calibrates a network", "Section 5.3", IN_TRAINING, compares_runs=True)
def _guided(score: Scores) -> Iterator[Comparison]:
    return _calibrates_in_training(score, ["clean"])


@claim("Smoothing labels by their uncertainty calibrates under shift", "Section 5.3", IN_TRAINING, compares_runs=True)
def _guided_under_shift(score: Scores) -> Iterator[Comparison]:
    for shift in severest_corruptions, other_sets:
        yield from _calibrates_in_training(score, *shift(score.conditions("shift", GUIDED)))


def _guided_beats(score: Scores, rival: str, name: str) -> Iterator[Comparison]:
    """Require that `guided` is better calibrated than one of its controls, if it was run."""
    if score("ece", GUIDED):
        readings = _guided_against(score, rival, score.bounds.calibration_gain, ["clean"])
        yield needs(*readings, denial=f"smoothing by uncertainty calibrates no better than {name}")
        yield control(*_guided_against(score, "base", 0, ["clean"]))


CLAIMS = [_overconfident, _dense, _beyond_the_logit, _keeps_accuracy, _guided, _guided_under_shift]
for rival, (name, source) in RIVALS.items():
    text = f"Smoothing by uncertainty calibrates better than {name}"
    comparisons = partial(_guided_beats, rival=rival, name=name)
    CLAIMS.append(Claim(text, source, "no smoothing", comparisons, compares_runs=True))
