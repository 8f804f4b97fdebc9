"""A verdict follows from intervals, by rules that are the same for every claim."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from denseuq.metrics.bootstrap import CONFIDENCE
from denseuq.report.results import BySeed

Verdict = Literal["supported", "reversed", "no effect here", "by construction", "inconclusive", "not run"]
Evidence = Literal["for", "reversed", "no effect", "a smaller effect", "neither", "not run"]
AGAINST: set[Evidence] = {"reversed", "no effect"}


@dataclass(frozen=True)
class Reading:
    """A statistic, and the range that it lies in if the claim is true."""

    statistic: str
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
    is_control: bool = False
    by_construction: str = ""  # why it cannot fail, if so

    def evidence(self, confidence: float = CONFIDENCE) -> set[Evidence]:
        return {reading.evidence(confidence) for reading in self.readings}

    @property
    def seeds(self) -> int:
        return min(len(reading.values) for reading in self.readings)


def judge(comparisons: Sequence[Comparison], seeds_needed: int) -> tuple[Verdict, str]:
    """Return the verdict, and why. Support needs every comparison and control; one comparison can speak against."""
    own = [comparison for comparison in comparisons if not comparison.is_control]
    evidence = set[Evidence]().union(*(comparison.evidence() for comparison in own))
    if evidence <= {"not run"}:
        return "not run", ""
    if failed := [comparison for comparison in own if comparison.evidence() <= AGAINST]:
        return _judge_failures(failed, len(own), seeds_needed)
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


def _judge_failures(failed: Sequence[Comparison], among: int, seeds_needed: int) -> tuple[Verdict, str]:
    """Return the verdict on a claim of which these comparisons failed, `among` a number of them."""
    failed = [comparison for comparison in failed if comparison.seeds >= seeds_needed]
    if not failed:
        return "inconclusive", f"a hint against, on fewer than {seeds_needed} seeds"
    # Any one of several comparisons may fail by chance, so they share the 5% (Bonferroni).
    corrected = [comparison.evidence(1 - (1 - CONFIDENCE) / among) for comparison in failed]
    if {"reversed"} in corrected:
        return "reversed", ""
    if any(evidence <= AGAINST for evidence in corrected):
        return "no effect here", ""
    return "inconclusive", f"a comparison fails, but among {among} that may be chance"


def _why_inconclusive(own: Sequence[Comparison], evidence: set[Evidence]) -> str:
    if any("for" in comparison.evidence() and comparison.evidence() & AGAINST for comparison in own):
        return "the ways to measure it disagree"
    if "neither" in evidence:
        return "an interval crosses its bound"
    if "a smaller effect" in evidence:
        return "there is an effect, but a smaller one"
    return "it fails as far as it was run" if evidence & AGAINST else "it holds as far as it was run"
