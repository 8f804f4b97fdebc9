"""What a claim is, and the comparisons that several claims share."""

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
# Ours, and then the paper's (Eq. 42-44).
MAP_SCORES = {
    "error_auroc": "error AUROC",
    "pavpu": "PAvPU",
    "p_accurate_certain": "p(accurate|certain)",
    "p_uncertain_inaccurate": "p(uncertain|inaccurate)",
}
RANKING_SCORES = {"error_auroc": "error AUROC", "error_ap": "error AP"}


@dataclass
class Scores:
    """Those of one network on one test set. It notes which results were read."""

    results: list[Result]
    bounds: Claims
    read: list[Result] = field(default_factory=list)

    def __call__(self, metric: str, method: str = "", condition: str = "clean", calibrator: str = "") -> BySeed:
        return BySeed.of(self._runs(method, condition, calibrator), metric)

    def in_training(self, diagnostic: str, method: str) -> BySeed:
        """Over the last epoch. It does not depend on the test images."""
        runs = [r for r in self._runs(method, "clean", "") if diagnostic in r.last_epoch]
        return BySeed({r.seed: np.full(2, r.last_epoch[diagnostic]) for r in runs}, self.results[0].units)

    def _runs(self, method: str, condition: str, calibrator: str) -> list[Result]:
        wanted = method or self.bounds.method, condition, calibrator
        found = [r for r in self.results if (r.method, r.condition, r.calibrator) == wanted]
        self.read += found
        return found

    def conditions(self, experiment: str, method: str) -> list[str]:
        return list(
            dict.fromkeys(r.condition for r in self.results if (r.experiment, r.method) == (experiment, method))
        )

    @property
    def accuracy(self) -> dict[str, str]:
        """The scores by which accuracy is judged, and their names."""
        shown = self.results[0].reporting
        first = shown.headline[0]
        return READINGS_OF_F if first in READINGS_OF_F else {first: shown.accuracy[first].label.removesuffix(" ↑")}


Comparisons = Callable[[Scores], Iterator[Comparison]]


@dataclass(frozen=True)
class Claim:
    text: str
    source: str
    control: str  # what must not be able to pass for it
    comparisons: Comparisons
    # Whether it compares separate trainings, whose luck shows only over several seeds.
    compares_runs: bool

    @property
    def is_the_papers(self) -> bool:
        return self.source.startswith("Section")

    @property
    def is_ours(self) -> bool:
        """A question that the papers raise, but do not answer."""
        return self.source.startswith("Ours")


class Topic(list[Claim]):
    def claim(
        self, text: str, source: str, control: str, *, compares_runs: bool = False
    ) -> Callable[[Comparisons], None]:
        return lambda comparisons: self.append(Claim(text, source, control, comparisons, compares_runs))


def needs(*readings: Reading) -> Comparison:
    return Comparison(readings)


def control(*readings: Reading) -> Comparison:
    return Comparison(readings, is_control=True)


def better_map(score: Scores, first: str, second: str, kind: str = "") -> list[Reading]:
    """The total map of `first` against that of `second`, or their maps of that `kind`.

    The paper's scores reward a faint map, so they compare only totals, which share a scale.
    """
    suffix, of_map = (f"_{kind}", f"the {kind} map of ") if kind else ("", "")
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
    """Neither a constant nor a random map does."""
    metric = "error_auroc" if kind == "total" else f"error_auroc_{kind}"
    lead = score(metric, method) - score("error_auroc_control_random", method)
    return Reading(f"error AUROC of {method}'s {kind} map less a random map's", lead, score.bounds.auroc_lead, null=0)
