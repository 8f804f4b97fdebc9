"""Which method to use for which need, from one test set's results."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from denseuq.metrics.columns import Column
from denseuq.report.columns import MAPS, OF_A_MAP
from denseuq.report.results import BySeed, Result
from denseuq.report.timings import comparable_seconds
from denseuq.work import grouped

# On one machine, the times of equal work vary up to this much.
FASTER = 2
PLAIN, WHITE_NOISE = {"weights": "point"}, {"weights": "white_noise"}
MERIT = attrgetter("merit")
CONTROLS = ("_control_edge", "_control_depth", "_control_random")


@dataclass(frozen=True)
class Quote:
    """A score, and the cell that holds it."""

    runs: list[Result]  # of one method
    metric: str
    table: str  # without its task
    column: Column
    map: str | None = None

    @property
    def method(self) -> str:
        return self.runs[0].method

    @property
    def scores(self) -> BySeed:
        return BySeed.of(self.runs, self.metric)

    @property
    def merit(self) -> float:
        """Higher for the better score."""
        mean = sum(values[0] for values in self.scores.replicates.values()) / len(self.scores)
        return float(mean if "↑" in self.column.label else -mean)

    def clearly_beats(self, other: "Quote") -> bool:
        gap = (self.scores - other.scores if "↑" in self.column.label else other.scores - self.scores).estimate
        return gap is not None and gap.low > 0


@dataclass(frozen=True)
class Advice:
    need: str
    best: Quote
    pick: Quote | None  # None if no method clearly beats its control
    why: Literal["best", "plain", "faster"]
    level: list[str]  # the other methods that are not clearly behind the best
    control: Quote | None  # the strongest of the pick's, or else of the best's

    @property
    def seeds(self) -> int:
        return min(len(quote.scores) for quote in (self.best, self.pick) if quote)


Candidates = list[tuple[Quote, list[Quote]]]  # each with its controls


def advise(results: list[Result]) -> Iterator[Advice]:
    """Each method's score is its mean over its own seeds, as in the tables. Two are compared on those they share.

    No epistemic map is advised unless its control, white noise, was run.
    """
    null, shown = [r for r in results if r.kinds == WHITE_NOISE], results[0].reporting
    methods = list(grouped((r for r in results if r.kinds != WHITE_NOISE), lambda r: r.method).values())
    accuracy = shown.gain_on_the_input or shown.headline[0]
    total = "_relative" if "error_ap_relative" in results[0].replicates else ""

    def of_map(runs: list[Result], suffix: str) -> Quote:
        return Quote(runs, f"error_ap{suffix}", "uncertainty", OF_A_MAP["error_ap"], MAPS[suffix])

    def maps(suffix: str, *further: Quote) -> Candidates:
        return [(of_map(runs, suffix), [*(of_map(runs, name) for name in CONTROLS), *further]) for runs in methods]

    needs: dict[str, Candidates] = {
        "the most accurate prediction": [
            (Quote(runs, accuracy, "accuracy", shown.accuracy[accuracy]), []) for runs in methods
        ],
        "a map that finds wrong pixels": maps(total),
        "an epistemic map that finds them": maps("_epistemic", of_map(null, "_epistemic")) if null else [],
        "confidence that needs no calibrator": [
            (Quote(runs, "nll", "calibration", shown.calibration["nll"]), []) for runs in methods
        ],
    }
    for need, candidates in needs.items():
        scored = [(quote, [c for c in controls if c.scores]) for quote, controls in candidates if quote.scores]
        if scored:
            yield _chosen(need, scored)


def _chosen(need: str, candidates: Candidates) -> Advice:
    controls = {quote.method: max(own, key=MERIT, default=None) for quote, own in candidates}
    sound = [quote for quote, own in candidates if all(map(quote.clearly_beats, own)) and _beats_the_input(quote)]
    best = max(sound or [quote for quote, _ in candidates], key=MERIT)
    if not sound:
        return Advice(need, best, None, "best", [], controls[best.method])
    level = {quote.method: quote for quote in sound if (quote.scores - best.scores) and not best.clearly_beats(quote)}
    pick, why = _cheapest(best, level)
    others = [name for name in level if name not in (best.method, pick.method)]
    return Advice(need, best, pick, why, others, controls[pick.method])


def _beats_the_input(quote: Quote) -> bool:
    gain = quote.scores.estimate
    return quote.metric != quote.runs[0].reporting.gain_on_the_input or (gain is not None and gain.low > 0)


def _cheapest(best: Quote, level: dict[str, Quote]) -> tuple[Quote, Literal["best", "plain", "faster"]]:
    """A plain network does the least work, which needs no timing to show."""
    if plain := next((quote for quote in level.values() if quote.runs[0].kinds == PLAIN), None):
        return plain, "best" if plain is best else "plain"
    seconds = comparable_seconds([run for quote in level.values() for run in quote.runs], including=best.method)
    fastest = min(seconds, key=seconds.__getitem__, default=None)
    if fastest and FASTER * seconds[fastest] <= seconds[best.method]:
        return level[fastest], "faster"
    return best, "best"
