"""The scores of a set of cases keep each case's statistics, from which their intervals follow.

The interval that `denseuq score` prints comes from resampling the cases, or their groups, and is widened as a t
interval would be. It is about this model, and says nothing of another training. It needs {FEWEST_UNITS} labelled cases
or groups, and under about {ENOUGH_UNITS} it tends to be too narrow, since the rare failures may be missing. A score has
none if some resample does not define it, or if no resample moves it. Noise raises `ece` and `object_ece`, so their
intervals reach at least as far down as up, or to zero.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from denseuq.config.study import Scoring
from denseuq.evaluation.controls import simple_controls, with_constant_dice
from denseuq.guarantees.guarantee import Guarantee
from denseuq.metrics.bootstrap import estimate, resampling_weights_in_parts
from denseuq.metrics.statistics import Statistics, Summarise
from denseuq.tasks.task import Task

# Resampling fewer cases or groups than this gives intervals that are much too narrow.
FEWEST_UNITS = 10
# Fewer than this often lack the rare failures, which no resample can then show.
ENOUGH_UNITS = 100
# So many cases are weighed at once, over all resamples of a part. It bounds the memory for a large set.
WEIGHTS_AT_ONCE = 200_000
FEWEST_IN_A_PART = 25


@dataclass(frozen=True)
class ScoredCases:
    """This is what remains of some cases once they are scored."""

    task: Task
    statistics: Statistics
    summarise: Summarise
    groups: Mapping[str, str]  # by the name of the case, if the data declare any
    guarantees: Sequence[Guarantee]
    has_volumes: bool

    @property
    def unit_of_each(self) -> np.ndarray:
        """Return the number of each case's group, or else its own number. Cases without any label share -1."""
        names = self.statistics.names
        is_labelled = self.statistics.columns.get("scored", np.ones(len(names))) > 0
        keys = np.array([self.groups.get(name, name) for name in names], object)
        numbers = np.full(len(names), -1)
        numbers[is_labelled] = np.unique(keys[is_labelled], return_inverse=True)[1]
        return numbers

    @property
    def units(self) -> int:
        """Return how many cases, or groups of them, a resample draws."""
        return int(self.unit_of_each.max()) + 1

    def replicates(self) -> dict[str, np.ndarray]:
        """Return each score and each simple control on the cases as they are, and then on each resample."""
        statistics = with_constant_dice(self.statistics)
        units = self.units
        unit_of_each = self.unit_of_each
        resamples = Scoring().bootstrap if units >= FEWEST_UNITS else 0
        at_once = max(WEIGHTS_AT_ONCE // len(unit_of_each), FEWEST_IN_A_PART)
        parts = []
        for weights in resampling_weights_in_parts(units, resamples, at_once):
            of_cases = np.where(unit_of_each < 0, 1, weights[:, unit_of_each])
            parts.append(statistics.weighted_scores(self._with_controls, of_cases, of_cases))
        return {name: np.concatenate([own[:1], *(part[name][1:] for part in parts)]) for name, own in parts[0].items()}

    def _with_controls(self, sums: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self.summarise(sums) | simple_controls(sums, is_graded=bool(self.task.labels.graded))


class Scores(dict[str, float]):
    """These are the scores by their names, as `--json` prints them, with the cases that they came from."""

    def __init__(self, values: Mapping[str, float], cases: ScoredCases) -> None:
        super().__init__(values)
        self.cases = cases


def interval_of(replicates: np.ndarray, units: int, *, is_a_gap: bool = False) -> tuple[float, float] | None:
    """Return the 95% interval of a score from its `replicates`, or None if resampling says too little of it.

    A score that some resample does not define rests on a handful of the cases. One that no resample moves, such as a
    coverage of 20 cases in 20, is not therefore certain. A score that `is_a_gap` sums absolute differences.
    """
    if units < FEWEST_UNITS or not np.isfinite(replicates).all():
        return None
    if np.allclose(replicates, replicates[0], rtol=1e-9, atol=1e-12):
        return None
    _, low, high = estimate([replicates], units).numbers
    # Widening must not carry an end to an impossible value, such as a Dice above 1.
    low = max(low, float(replicates.min()))
    high = min(high, float(replicates.max()))
    if is_a_gap:  # noise widens a gap, so it may have raised the score as far as it raises the resamples
        low = min(low, max(2 * float(replicates[0]) - high, 0))
    return low, high
