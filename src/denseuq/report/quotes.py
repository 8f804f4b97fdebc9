"""The findings and the advice quote scores from the tables, and compare them."""

import math
from dataclasses import dataclass

from denseuq.report.columns import MAPS, OF_A_MAP
from denseuq.report.results import NO_SEEDS, BySeed, Result, confidence_among
from denseuq.tasks.reporting import Column

CONTROL_SUFFIXES = ("_control_edge", "_control_depth", "_control_random")


@dataclass(frozen=True)
class Quote:
    """One method's score, and the cell of a table that holds it."""

    runs: list[Result]
    metric: str
    table: str  # without its task
    column: Column
    map: str | None = None
    condition: str | None = None

    @property
    def method(self) -> str:
        return self.runs[0].method

    @property
    def scores(self) -> BySeed:
        """Return the score of each seed. There is none unless every seed has it, and it is defined."""
        scores = BySeed.of(self.runs, self.metric)
        return scores if scores and len(scores) == len(self.runs) and math.isfinite(scores.mean) else NO_SEEDS

    def merit(self) -> float:
        """Return the mean score, with the sign that makes higher better."""
        return -self.scores.mean if "↓" in self.column.title else self.scores.mean

    def lead_over(self, other: "Quote") -> BySeed:
        """Return by how much it is the better, on the seeds that both have."""
        return other.scores - self.scores if "↓" in self.column.title else self.scores - other.scores

    def clearly_beats(self, other: "Quote", among: int = 1) -> bool:
        """Return whether the paired interval of its lead lies above zero, if it is one `among` several comparisons."""
        lead = self.lead_over(other).estimate_at(confidence_among(among))
        return lead is not None and lead.low > 0


def error_ap(runs: list[Result], suffix: str) -> Quote:
    """Quote the error AP of the map whose scores have this suffix."""
    return Quote(runs, f"error_ap{suffix}", "uncertainty", OF_A_MAP["error_ap"], MAPS[suffix])


def error_ap_of_controls(runs: list[Result]) -> list[Quote]:
    """Quote the error AP of each control that these runs have."""
    quotes = (error_ap(runs, suffix) for suffix in CONTROL_SUFFIXES)
    return [quote for quote in quotes if quote.scores]


def main_map(result: Result) -> str:
    """Return the suffix of the map by which errors are sought. It is relative to the depth where there is one."""
    return "_relative" if "error_ap_relative" in result.replicates else ""


def accuracy(runs: list[Result]) -> Quote:
    """Quote the score that stands for accuracy. Where the input could pass for a prediction, it is the gain on that."""
    reporting = runs[0].reporting
    metric = reporting.gain_on_the_input or reporting.headline[0]
    return Quote(runs, metric, "accuracy", reporting.accuracy[metric])


def calibration(runs: list[Result], metric: str) -> Quote:
    """Quote a score of calibration."""
    return Quote(runs, metric, "calibration", runs[0].reporting.calibration[metric])
