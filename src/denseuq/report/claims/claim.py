"""This module says what a claim is, and holds the readings that several claims share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from denseuq.config.experiments import Claims
from denseuq.report.results import BySeed, Result
from denseuq.report.verdicts import Comparison, Reading

KENDALL_GAL = "Kendall and Gal"
WHITE_NOISE = "white_noise"  # the method
# The paper does not say which F it reports.
READINGS_OF_F = {"mean_f": "mean F", "adaptive_f": "adaptive F"}
# The first is ours, and the others are the paper's (Eq. 42-44).
MAP_SCORES = {
    "error_auroc": "error AUROC",
    "pavpu": "PAvPU",
    "p_accurate_certain": "p(accurate|certain)",
    "p_uncertain_inaccurate": "p(uncertain|inaccurate)",
}
RANKING_SCORES = {"error_auroc": "error AUROC", "error_ap": "error AP"}


@dataclass
class Scores:
    """Looks up the scores of one network on one test set, and notes which results were read."""

    results: list[Result]
    bounds: Claims
    read: list[Result] = field(default_factory=list)

    def __call__(self, metric: str, method: str = "", condition: str = "clean", calibrator: str = "") -> BySeed:
        """Return a score of that method or, by default, of the one that the settings name as `claims.method`."""
        return BySeed.of(self._runs(method, condition, calibrator), metric)

    def in_training(self, diagnostic: str, method: str) -> BySeed:
        """Return a diagnostic's mean over the last epoch, which is the same on every resample of the test images."""
        runs = [r for r in self._runs(method, "clean", "") if diagnostic in r.last_epoch]
        return BySeed({r.seed: np.full(2, r.last_epoch[diagnostic]) for r in runs}, self.results[0].units)

    def _runs(self, method: str, condition: str, calibrator: str) -> list[Result]:
        wanted = method or self.bounds.method, condition, calibrator
        found = [r for r in self.results if (r.method, r.condition, r.calibrator) == wanted]
        self.read += found
        return found

    def conditions(self, experiment: str, method: str) -> list[str]:
        """Return the conditions under which the method went through that experiment."""
        runs = (r for r in self.results if r.experiment == experiment and r.method == method)
        return list(dict.fromkeys(r.condition for r in runs))

    @property
    def accuracy(self) -> dict[str, str]:
        """Return the scores by which accuracy is judged, with their names."""
        ((metric, column),) = self.results[0].reporting.main_accuracy.items()
        return READINGS_OF_F if metric in READINGS_OF_F else {metric: column.label.removesuffix(" ↑")}


Comparisons = Callable[[Scores], Iterator[Comparison]]


@dataclass(frozen=True)
class Claim:
    text: str
    source: str
    control: str  # what must not be able to pass for it
    comparisons: Comparisons
    compares_runs: bool  # separate trainings, whose luck shows only over several seeds

    @property
    def is_the_papers(self) -> bool:
        return self.source.startswith("Section")

    @property
    def is_ours(self) -> bool:
        """Return whether it is a question that the papers raise, but do not answer."""
        return self.source.startswith("Ours")


class Topic(list[Claim]):
    """The claims of one module, to which the decorator `claim` adds."""

    def claim(
        self, text: str, source: str, control: str, *, compares_runs: bool = False
    ) -> Callable[[Comparisons], None]:
        return lambda comparisons: self.append(Claim(text, source, control, comparisons, compares_runs))


def needs(*readings: Reading) -> Comparison:
    """Return a comparison that the claim itself needs, which these readings all measure."""
    return Comparison(readings)


def control(*readings: Reading) -> Comparison:
    """Return a comparison that shows that the claim's control could not pass for the method."""
    return Comparison(readings, is_control=True)


def better_map(score: Scores, first: str, second: str, kind: str = "") -> list[Reading]:
    """Return readings that say that the total map of `first` beats that of `second`, or its map of that `kind`.

    The paper's scores reward a faint map, so they compare only totals, which share a scale.
    """
    suffix = f"_{kind}" if kind else ""
    of_map = f"the {kind} map of " if kind else ""
    return [
        Reading(
            f"{name} of {of_map}{first} less {second}'s",
            score(metric + suffix, first) - score(metric + suffix, second),
            score.bounds.auroc_lead,
            null=0,
        )
        for metric, name in (RANKING_SCORES if kind else MAP_SCORES).items()
    ]


def finds_errors(score: Scores, method: str, kind: str = "total") -> Reading:
    """Return a reading that says that the map finds errors, which neither a constant nor a random map does."""
    metric = "error_auroc" if kind == "total" else f"error_auroc_{kind}"
    lead = score(metric, method) - score("error_auroc_control_random", method)
    return Reading(f"error AUROC of {method}'s {kind} map less a random map's", lead, score.bounds.auroc_lead, null=0)
