"""Section 5 makes these claims about calibration."""

from collections.abc import Iterator

from denseuq.report.verdicts import Comparison, Reading, Scores, claim, control, needs
from denseuq.report.wording import difference, ratio

NO_MAP = "a calibrator with no map"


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


CLAIMS = [_overconfident, _dense, _beyond_the_logit, _keeps_accuracy]
