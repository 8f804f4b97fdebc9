"""Section 5 makes these claims about calibration."""

from collections.abc import Iterator

from denseuq.report.claims.claim import Scores, Topic, control, needs
from denseuq.report.verdicts import Comparison, Reading

CLAIMS = Topic()
NO_MAP = "a calibrator with no map"


@CLAIMS.claim("Deterministic networks are overconfident", "Section 5.1", "a calibrated network")
def _overconfident(score: Scores) -> Iterator[Comparison]:
    statistic = "errors that base makes, over those that its probabilities expect"
    yield needs(Reading(statistic, score("overconfidence", "base"), 1 + score.bounds.change, null=1))


def _dense_against(
    score: Scores, rival: str, gain: float, metrics: tuple[str, ...] = ("ece", "nll")
) -> Iterator[Reading]:
    """Yield readings that say that each score is lower under `dense` than under the rival, by the share `gain`."""
    for metric in metrics:
        ratio = score(metric, calibrator="dense") / score(metric, calibrator=rival)
        statistic = f"{score.bounds.method}'s {metric.upper()} under dense, over that under {rival or 'no calibrator'}"
        yield Reading(statistic, ratio, below=1 - gain, null=1)


@CLAIMS.claim("Dense calibration beats one temperature", "Sections 5.1 and 5.3", NO_MAP)
def _dense(score: Scores) -> Iterator[Comparison]:
    yield needs(*_dense_against(score, "temperature", score.bounds.calibration_gain))
    yield control(*_dense_against(score, "logit", 0))


@CLAIMS.claim("The uncertainty maps help calibration beyond what the logit does", "Section 5.3", NO_MAP)
def _beyond_the_logit(score: Scores) -> Iterator[Comparison]:
    yield needs(*_dense_against(score, "logit", score.bounds.calibration_gain))


@CLAIMS.claim("Dense calibration keeps accuracy", "Section 5.1", "a calibrator that changes nothing")
def _keeps_accuracy(score: Scores) -> Iterator[Comparison]:
    method = score.bounds.method
    bound = -score.bounds.accuracy_kept
    changes = {name: score(metric, calibrator="dense") - score(metric) for metric, name in score.accuracy.items()}
    untouched = all(abs(values).max() < 1e-6 for change in changes.values() for values in change.replicates.values())
    yield Comparison(
        [
            Reading(f"{method}'s {name} under dense, less that without", change, bound)
            for name, change in changes.items()
        ],
        by_construction="no calibrator changes what this accuracy is measured on" if untouched else "",
    )
    yield control(*_dense_against(score, "", score.bounds.calibration_gain, ("nll",)))
