"""A finding reads the scores of one network on one test set, and puts their comparisons into words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from denseuq.config.experiments import Claims
from denseuq.report.families import PLAIN_NETWORK, WHITE_NOISE_CONTROL
from denseuq.report.glossary import name_method
from denseuq.report.quotes import Quote
from denseuq.report.results import BySeed, Result
from denseuq.report.wording import decimals_for, describe_interval
from denseuq.work import grouped

Runs = list[Result]  # the seeds of one method
Quoting = Callable[[Runs], Quote]


@dataclass(frozen=True)
class Scoreboard:
    """The uncalibrated results of one network on one test set."""

    results: list[Result]
    bounds: Claims

    @cached_property
    def methods(self) -> list[Runs]:
        """Return each method's runs on the plain test set, without the control."""
        return runs_by_method(r for r in self.results if r.plain and r.kinds != WHITE_NOISE_CONTROL)

    def reference(self, quote: Quoting) -> Quote | None:
        """Quote the first plain network that has this score, or else the first method that has it."""
        methods = sorted(self.methods, key=lambda runs: runs[0].kinds != PLAIN_NETWORK)
        return next((each for each in map(quote, methods) if each.scores), None)

    def rivals(self, reference: Quote, quote: Quoting) -> list[Quote]:
        """Quote the other methods. If some have enough seeds for a verdict, the rest are left out."""
        others = [each for each in map(quote, self.methods) if each.method != reference.method]
        paired = [each for each in others if each.lead_over(reference)]
        return [each for each in paired if len(each.lead_over(reference)) >= self.bounds.seeds] or paired

    def best_of(self, best: Quote, rivals: list[Quote]) -> str:
        """Return words for a method, and for those from which it was picked."""
        if len(rivals) == 1:
            return named(best)
        fewest = min(map(len, self.methods))
        has_left_out = fewest < self.bounds.seeds <= min(len(each.runs) for each in rivals)
        enough = f" with {self.bounds.seeds} or more trainings" if has_left_out else ""
        return f"{named(best)}, the best of {len(rivals)} others{enough}"

    def compare(self, own: Quote, other: Quote, better: str = "better", worse: str = "worse") -> str:
        """Return words such as "better". "No better" needs no lead, and an interval that rules out one that counts."""
        if own.clearly_beats(other):
            return better
        if other.clearly_beats(own):
            return worse
        lead = own.lead_over(other).estimate
        if lead and lead.value <= 0 and lead.high < self.bounds.change * abs(other.merit()):
            return f"no {better}"
        return f"not clearly {better}"


def runs_by_method(results: Iterable[Result]) -> list[Runs]:
    """Return the runs of each method."""
    return list(grouped(results, lambda r: r.method).values())


def in_words(quote: Quote) -> str:
    """Return words for the quoted method, such as "dropout"."""
    return name_method(quote.runs[0].kinds)


def named(quote: Quote) -> str:
    """Return words for the quoted method with its name in the tables, such as "dropout (md)"."""
    return f"{in_words(quote)} ({quote.method})"


def with_interval(values: BySeed, unit: str = "") -> str:
    """Return words such as "0.025 (95% interval: 0.007 to 0.044)". The unit follows the value."""
    estimate = values.estimate
    assert estimate is not None
    return f"{estimate.value:.{decimals_for(estimate)}f}{unit} ({describe_interval(estimate)})"


def gap(own: Quote, other: Quote, *, name_other: bool = False) -> str:
    """Return words for the lead of whichever is ahead, with its paired interval."""
    lead = max(own.lead_over(other), other.lead_over(own), key=lambda values: values.mean)
    shared = "" if len(own.runs) == len(other.runs) == len(lead) else " on the seeds that both have"
    to_other = f" to {other.method}" if name_other else ""
    return f"a gap{to_other} of {with_interval(lead)}{shared}"


def extremes(name: str, values: dict[str, float]) -> str:
    """Return a further sentence on the lowest and the highest of the methods' values, if there are several."""
    if len(values) < 2:
        return ""
    low = min(values, key=values.__getitem__)
    high = max(values, key=values.__getitem__)
    return f" Over {len(values)} methods {name} runs from {values[low]:.2f} ({low}) to {values[high]:.2f} ({high})."
