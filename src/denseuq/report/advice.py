"""The report advises which method to use for which need, from the results on one test set.

The report's advice names the method with the best score among those that clearly beat their controls, by a paired
interval. Where the best is not clearly ahead, it prefers a plain network, or else one that sampled at least twice as
fast on the same machine. An epistemic map is advised only if `white_noise` was run.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from denseuq.report.families import PLAIN_NETWORK, WHITE_NOISE_CONTROL
from denseuq.report.quotes import Quote, accuracy, calibration, error_ap, error_ap_of_controls, main_map
from denseuq.report.results import Result, comparable_seconds
from denseuq.work import grouped

# On one machine, the times of equal work differ by up to this factor.
CLEARLY_FASTER = 2
Reason = Literal["best", "plain", "faster"]


@dataclass(frozen=True)
class Advice:
    """The method to pick for one need, and the scores that say why."""

    need: str
    best: Quote
    pick: Quote | None  # None if no method clearly beats its control
    why: Reason
    level: list[str]  # the other methods that are not clearly behind the best
    control: Quote | None  # the strongest of the pick's, or else of the best's

    @property
    def seeds(self) -> int:
        return min(len(quote.scores) for quote in (self.best, self.pick) if quote)


Candidates = list[tuple[Quote, list[Quote]]]  # each with its controls


def advise(results: list[Result]) -> Iterator[Advice]:
    """Yield the advice for each need that these plain results of one test set can answer.

    Each method's score is its mean over its own seeds, as in the tables. Two are compared on the seeds that they
    share. No epistemic map is advised unless its control, white noise, was run.
    """
    white_noise = [r for r in results if r.kinds == WHITE_NOISE_CONTROL]
    methods = grouped((r for r in results if r.kinds != WHITE_NOISE_CONTROL), lambda r: r.method).values()

    def by_map(suffix: str, *further_controls: Quote) -> Candidates:
        return [(error_ap(runs, suffix), [*error_ap_of_controls(runs), *further_controls]) for runs in methods]

    needs: dict[str, Candidates] = {
        "the most accurate prediction": [(accuracy(runs), []) for runs in methods],
        "a map that finds wrong pixels": by_map(main_map(results[0])),
        "an epistemic map that finds them": (
            by_map("_epistemic", error_ap(white_noise, "_epistemic")) if white_noise else []
        ),
        "confidence that needs no calibrator": [(calibration(runs, "nll"), []) for runs in methods],
    }
    for need, candidates in needs.items():
        scored = [(quote, [c for c in controls if c.scores]) for quote, controls in candidates if quote.scores]
        if scored:
            yield _choose(need, scored)


def _choose(need: str, candidates: Candidates) -> Advice:
    """Pick among the candidates that clearly beat all their controls, if there are any."""
    strongest_control = {quote.method: max(own, key=Quote.merit, default=None) for quote, own in candidates}
    sound = [quote for quote, own in candidates if all(map(quote.clearly_beats, own)) and _beats_the_input(quote)]
    best = max(sound or [quote for quote, _ in candidates], key=Quote.merit)
    if not sound:
        return Advice(need, best, None, "best", [], strongest_control[best.method])
    comparable = [quote for quote in sound if quote.scores.replicates.keys() & best.scores.replicates.keys()]
    level = {quote.method: quote for quote in comparable if not best.clearly_beats(quote)}
    pick, why = _cheapest(best, level)
    others = [name for name in level if name not in (best.method, pick.method)]
    return Advice(need, best, pick, why, others, strongest_control[pick.method])


def _beats_the_input(quote: Quote) -> bool:
    """Return False only if the score is a gain on the unchanged input, and is not clearly above zero."""
    gain = quote.scores.estimate
    return quote.metric != quote.runs[0].reporting.gain_on_the_input or (gain is not None and gain.low > 0)


def _cheapest(best: Quote, level: dict[str, Quote]) -> tuple[Quote, Reason]:
    """Return a clearly cheaper method among those that are level with the best, or else the best, and why."""
    for quote in level.values():
        if quote.runs[0].kinds == PLAIN_NETWORK:  # it does the least work, which needs no timing to show
            return quote, "best" if quote is best else "plain"
    seconds = comparable_seconds([run for quote in level.values() for run in quote.runs], including=best.method)
    fastest = min(seconds, key=seconds.__getitem__, default=None)
    if fastest and CLEARLY_FASTER * seconds[fastest] <= seconds[best.method]:
        return level[fastest], "faster"
    return best, "best"
