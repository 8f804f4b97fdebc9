"""From intervals to a verdict. No claim has a rule of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from denseuq.report.results import BySeed

Verdict = Literal["supported", "contradicted", "inconclusive", "not run"]
Evidence = Literal["for", "against", "neither", "not run"]


@dataclass(frozen=True)
class Part:
    """A statistic, and the range that it lies in if the claim is true."""

    statistic: str
    values: BySeed
    above: float = -math.inf
    below: float = math.inf

    @property
    def requirement(self) -> str:
        bounds = {"above": self.above, "below": self.below}
        return " and ".join(f"{word} {bound:g}" for word, bound in bounds.items() if math.isfinite(bound))

    @property
    def evidence(self) -> Evidence:
        if (found := self.values.estimate) is None:
            return "not run"
        if self.above < found.low and found.high < self.below:
            return "for"
        return "against" if found.high < self.above or self.below < found.low else "neither"


def judge(parts: Sequence[Part], seeds_needed: int, generated: bool) -> tuple[Verdict, str]:
    """The verdict and, if it is inconclusive, why. A claim needs all of its parts."""
    evidence = [part.evidence for part in parts]
    if set(evidence) <= {"not run"}:
        return "not run", ""
    if against := [len(part.values) for part in parts if part.evidence == "against"]:
        if max(against) < seeds_needed:
            return "inconclusive", f"a hint against, on fewer than {seeds_needed} seeds"
        if generated:
            return "inconclusive", "fails here, but generated scenes cannot contradict the paper"
        return "contradicted", ""
    if "neither" in evidence:
        return "inconclusive", "an interval crosses its bound"
    if "not run" in evidence:
        return "inconclusive", "a part was not run"
    if min(len(part.values) for part in parts) < seeds_needed:
        return "inconclusive", f"a hint in favour, on fewer than {seeds_needed} seeds"
    return "supported", ""
