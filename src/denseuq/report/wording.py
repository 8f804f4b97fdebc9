"""A statistic and its interval are put into a plain sentence here."""

import math
from dataclasses import dataclass
from typing import Literal

from denseuq.metrics.bootstrap import CONFIDENCE, Estimate

INTERVAL = f"{CONFIDENCE:.0%} interval"


@dataclass(frozen=True)
class Words:
    """What a statistic is: a `subject` alone, its difference from a `reference`, or its ratio to one."""

    subject: str
    relation: Literal["level", "difference", "ratio"]
    reference: str = ""

    def state(self, estimate: Estimate) -> str:
        """Return a sentence such as "The F of a is 0.014 below that of b (95% interval: 0.008 to 0.021 below)."."""
        if self.relation == "difference" and not any(round(number, 6) for number in estimate.numbers):
            return sentence(f"{self.subject} is the same as {self.reference}")
        amount = self.amount(estimate.value, decimals_for(estimate))
        return sentence(f"{self.subject} is {amount} {self.reference}".rstrip() + f" ({self.interval(estimate)})")

    def interval(self, estimate: Estimate) -> str:
        """Return words for the interval. That of a difference says on which side of zero each end lies."""
        if self.relation != "difference" or not math.isfinite(estimate.low):
            return describe_interval(estimate)
        decimals = decimals_for(estimate)
        if estimate.low < 0 <= estimate.high:
            return f"{INTERVAL}: {self.amount(estimate.low, decimals)} to {self.amount(estimate.high, decimals)}"
        near, far = sorted((estimate.low, estimate.high), key=abs)
        return f"{INTERVAL}: {abs(near):.{decimals}f} to {self.amount(far, decimals)}"

    def requirement(self, above: float, below: float) -> str:
        """Return words for a range, such as "more than 0.002 above" or "less than 0.9 times"."""
        if self.relation == "difference" and not math.isfinite(below):
            if above == 0:
                return "above"
            return f"more than {above:g} above" if above > 0 else f"less than {-above:g} below"
        bounds = {"more": above, "less": below}
        words = " and ".join(f"{word} than {bound:g}" for word, bound in bounds.items() if math.isfinite(bound))
        return f"{words} times" if self.relation == "ratio" else words

    def amount(self, value: float, decimals: int) -> str:
        """Return words such as "0.014 below" or "1.9 times"."""
        if self.relation == "difference":
            return f"{abs(value):.{decimals}f} {'below' if value < 0 else 'above'}"
        return f"{value:.{decimals}f} times" if self.relation == "ratio" else f"{value:.{decimals}f}"


def level(subject: str) -> Words:
    """Return the words for a statistic that stands alone."""
    return Words(subject, "level")


def difference(subject: str, reference: str) -> Words:
    """Return the words for the subject less the reference."""
    return Words(subject, "difference", reference)


def ratio(subject: str, reference: str) -> Words:
    """Return the words for the subject over the reference."""
    return Words(subject, "ratio", reference)


def decimals_for(estimate: Estimate) -> int:
    """Return enough decimals for two digits of the value and of its interval's width, from two to five."""
    sizes = [size for size in (abs(estimate.value), estimate.high - estimate.low) if 0 < size < math.inf]
    return min(max(1 - math.floor(math.log10(min(sizes, default=1))), 2), 5)


def describe_interval(estimate: Estimate) -> str:
    """Return words such as "95% interval: 1.61 to 2.15"."""
    if not math.isfinite(estimate.low):
        return "too few cases for an interval"
    decimals = decimals_for(estimate)
    return f"{INTERVAL}: {estimate.low:.{decimals}f} to {estimate.high:.{decimals}f}"


def sentence(words: str) -> str:
    """Return the words with a capital and a full stop. They must not start with a method's name."""
    return f"{words[0].upper()}{words[1:]}."
