"""A claim is a set of comparisons. Its verdict follows from their intervals, by rules that all claims share.

Verdict | What was seen:
    supported: Every interval lies within its bounds, those against the control included.
    reversed: An interval lies wholly on the wrong side of zero. For a claim that something stays the same, it lies
        wholly outside the bounds.
    no effect here: An interval includes zero, but not the effect that the paper reports. Where the paper prints no
        number, the bound stands in.
    by construction: The claim holds, but it follows from the algebra, so it is no evidence.
    inconclusive: Anything else was seen. The column `why` gives the reason.
    not run: No statistic is at hand. Outdated results do not count.

Where a comparison can be measured in several ways, all must agree. A claim that compares separate trainings needs
`claims.seeds` seeds, and with fewer it is inconclusive. One failed comparison decides against a claim, so its
comparisons share the 5% of error (Bonferroni). No interval is widened for the number of claims. For a ratio, 1
takes the place of zero.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from denseuq.config.experiments import Claims
from denseuq.metrics.bootstrap import CONFIDENCE
from denseuq.report.results import BySeed, Result, confidence_among
from denseuq.report.wording import Words

Verdict = Literal["supported", "reversed", "no effect here", "by construction", "inconclusive", "not run"]
Evidence = Literal["for", "reversed", "no effect", "a smaller effect", "neither", "not run"]
AGAINST: set[Evidence] = {"reversed", "no effect"}
KENDALL_GAL = "Kendall and Gal"
# The paper does not say which F it reports.
READINGS_OF_F = {"mean_f": "mean F", "adaptive_f": "adaptive F"}


@dataclass(frozen=True)
class Reading:
    """A statistic, and the range that it lies in if the claim is true."""

    statistic: str  # names its row in claims.csv, by which `verify` finds the row again in a published study
    words: Words  # for the report's sentences
    values: BySeed
    above: float = -math.inf
    below: float = math.inf
    # This is its value where there is no effect. A claim that something stays within its bounds has none.
    null: float | None = None
    reported: float | None = None  # by the paper. Where it prints no number, the bound stands in.

    @property
    def requirement(self) -> str:
        bounds = {"above": self.above, "below": self.below}
        return " and ".join(f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound))

    def evidence(self, confidence: float = CONFIDENCE) -> Evidence:
        """Return what its interval at that confidence says of the claim."""
        interval = self.values.estimate_at(confidence)
        if interval is None:
            return "not run"
        if self.above < interval.low and interval.high < self.below:
            return "for"
        if self.null is None:
            return "reversed" if interval.high < self.above or self.below < interval.low else "neither"
        # From here on, the claim is that the effect is positive.
        sign = 1 if math.isfinite(self.above) else -1
        bound = self.above if sign == 1 else self.below
        claimed = bound if self.reported is None else self.reported
        low, high = sorted(sign * (end - self.null) for end in (interval.low, interval.high))
        if high < 0:
            return "reversed"
        if high >= sign * (claimed - self.null):
            return "neither"
        return "no effect" if low <= 0 else "a smaller effect"


@dataclass(frozen=True)
class Comparison:
    """One thing that a claim needs. Its readings are ways to measure it, and count only where they all agree."""

    readings: Sequence[Reading]
    denial: str = ""  # what was seen, if it fails
    is_control: bool = False
    by_construction: str = ""  # why it cannot fail, if so

    def evidence(self, confidence: float = CONFIDENCE) -> set[Evidence]:
        return {reading.evidence(confidence) for reading in self.readings}

    def fails(self, confidence: float = CONFIDENCE) -> bool:
        return self.evidence(confidence) <= AGAINST

    @property
    def seeds(self) -> int:
        return min(len(reading.values) for reading in self.readings)


def needs(*readings: Reading, denial: str, by_construction: str = "") -> Comparison:
    """Return a comparison that the claim itself needs, which these readings all measure."""
    return Comparison(readings, denial, by_construction=by_construction)


def control(*readings: Reading) -> Comparison:
    """Return a comparison that shows that the claim's control could not pass for the method."""
    return Comparison(readings, is_control=True)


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

    def methods_with(self, metric: str) -> list[str]:
        """Return the methods that have this score on the plain test set."""
        return list(dict.fromkeys(r.method for r in self.results if r.plain and metric in r.replicates))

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


def claim(text: str, source: str, control: str, *, compares_runs: bool = False) -> Callable[[Comparisons], Claim]:
    """Return a decorator that makes a claim of a function that yields its comparisons."""
    return lambda comparisons: Claim(text, source, control, comparisons, compares_runs)


def judge(comparisons: Sequence[Comparison], seeds_needed: int) -> tuple[Verdict, str]:
    """Return the verdict, and why. Support needs every comparison and control; one comparison can speak against."""
    own = [comparison for comparison in comparisons if not comparison.is_control]
    evidence = set[Evidence]().union(*(comparison.evidence() for comparison in own))
    if evidence <= {"not run"}:
        return "not run", ""
    if any(comparison.fails() for comparison in own):
        return _judge_failures(own, seeds_needed)
    if evidence != {"for"}:
        return "inconclusive", _why_inconclusive(own, evidence)
    if reasons := [comparison.by_construction for comparison in own if comparison.by_construction]:
        return "by construction", reasons[0]
    controls = set[Evidence]().union(*(comparison.evidence() for comparison in comparisons if comparison.is_control))
    if controls - {"for", "not run"}:
        return "inconclusive", "it holds, but does not clearly beat its control"
    if "not run" in controls:
        return "inconclusive", "it holds, but its control was not run"
    if min(comparison.seeds for comparison in comparisons) < seeds_needed:
        return "inconclusive", f"a hint in favour, on fewer than {seeds_needed} seeds"
    return "supported", ""


def clear_failures(comparisons: Sequence[Comparison], seeds_needed: int) -> list[Comparison]:
    """Return those of a claim's comparisons that decide against it: they fail on enough seeds, and not by chance."""
    own = [comparison for comparison in comparisons if not comparison.is_control]
    failed = [comparison for comparison in own if comparison.fails() and comparison.seeds >= seeds_needed]
    return [comparison for comparison in failed if comparison.fails(confidence_among(len(own)))]


def _judge_failures(own: Sequence[Comparison], seeds_needed: int) -> tuple[Verdict, str]:
    """Return the verdict on a claim of which some comparisons fail."""
    if not any(comparison.fails() and comparison.seeds >= seeds_needed for comparison in own):
        return "inconclusive", f"a hint against, on fewer than {seeds_needed} seeds"
    evidence = [comparison.evidence(confidence_among(len(own))) for comparison in clear_failures(own, seeds_needed)]
    if not evidence:
        return "inconclusive", f"a comparison fails, but among {len(own)} that may be chance"
    return ("reversed" if {"reversed"} in evidence else "no effect here"), ""


def _why_inconclusive(own: Sequence[Comparison], evidence: set[Evidence]) -> str:
    if any("for" in comparison.evidence() and comparison.evidence() & AGAINST for comparison in own):
        return "the ways to measure it disagree"
    if "neither" in evidence:
        return "an interval crosses its bound"
    if "a smaller effect" in evidence:
        return "there is an effect, but a smaller one"
    return "it fails as far as it was run" if evidence & AGAINST else "it holds as far as it was run"
