"""These are the questions that the report's findings answer, in their order.

A report opens with the answers to the first {report.findings.COUNT} of these questions that the study has the scores
for. Each is put to the plain network, or else to the first method, on the test set that has the most runs. The best
other method is called better only if its lead is clear when they all share the 5% of error. It adds little if its gain
is below the share `claims.change` of the score, and its whole interval is below the map's own lead over its control.
"No better" means that there is no lead, and that the interval rules out one of that share.
"""

import math
from dataclasses import dataclass
from functools import partial

from denseuq.metrics.bootstrap import Estimate
from denseuq.report.columns import ANNOTATORS, BOUNDS, UNKNOWN
from denseuq.report.families import WHITE_NOISE_CONTROL
from denseuq.report.quotes import Quote, accuracy, calibration, error_ap, error_ap_of_controls, main_map
from denseuq.report.results import BySeed, Result
from denseuq.report.scoreboard import (
    Runs,
    Scoreboard,
    extremes,
    gap,
    in_words,
    named,
    runs_by_method,
    with_interval,
)
from denseuq.report.wording import describe_interval
from denseuq.work import grouped

CONTROLS = {
    "error_ap_control_edge": "marking its predicted edges",
    "error_ap_control_depth": "marking the farthest pixels",
    "error_ap_control_random": "a random map",
    "annotator_correlation_control_edge": "its predicted edges",
    "annotator_correlation_control_band": "a band around its predicted edges",
    "annotator_correlation_control_object": "its predicted object",
}


@dataclass(frozen=True)
class Finding:
    """What was seen in one sentence, and the numbers behind it. Each `{}` in `detail` stands for one of the quotes."""

    headline: str
    detail: str
    quotes: list[Quote]

    @property
    def seeds(self) -> int:
        return min(len(quote.runs) for quote in self.quotes)

    @property
    def run(self) -> Result:
        """Return one of its results, which names the network and the test set."""
        return self.quotes[0].runs[0]


def _unknown_objects(board: Scoreboard) -> Finding | None:
    """Say whether novelty finds unknown objects better than the best total map does."""

    def quote(runs: Runs, kind: str) -> Quote:
        return Quote(runs, f"unknown_ap_{kind}", "unknown", UNKNOWN["unknown_ap"], kind)

    methods = runs_by_method(r for r in board.results if r.experiment == "unknown")
    totals = [quote(runs, "total") for runs in methods if quote(runs, "total").lead_over(quote(runs, "novelty"))]
    if not totals:
        return None
    total = max(totals, key=Quote.merit)
    novelty = quote(total.runs, "novelty")
    how = board.compare(novelty, total)
    return Finding(
        f"at finding unknown objects, the distance to the training features is {how} than the total uncertainty",
        f"Its average precision is {{}}, against {{}} for the total map of {named(total)}: {gap(novelty, total)}.",
        [novelty, total],
    )


def _of_annotators(runs: Runs, metric: str) -> Quote:
    return Quote(runs, metric, "annotators", ANNOTATORS[metric])


def _disagreement(board: Scoreboard) -> Finding | None:
    """Say whether the aleatoric map follows the annotators' disagreement better than its strongest control does."""
    quote = partial(_of_annotators, metric="annotator_correlation_aleatoric")
    if not (own := board.reference(quote)):
        return None
    controls = (_of_annotators(own.runs, metric) for metric in CONTROLS if metric in ANNOTATORS)
    if not (control := max((each for each in controls if each.scores), key=Quote.merit, default=None)):
        return None
    how = f"{board.compare(own, control)} than {CONTROLS[control.metric]}"
    correlations = {each.method: each.scores.mean for each in (own, *board.rivals(own, quote))}
    return Finding(
        f"at showing where annotators disagree, the aleatoric map of {in_words(own)} is {how}",
        f"The correlation is {{}} for that map ({own.method}) and {{}} for the control: {gap(own, control)}."
        + extremes("the correlation", correlations),
        [own, control],
    )


def _whole_answers(board: Scoreboard) -> Finding | None:
    """Say whether any method's samples match the annotators' masks better than level sets do."""
    levels = board.reference(partial(_of_annotators, metric="ged_control_levels"))
    if not levels or not (rivals := board.rivals(levels, partial(_of_annotators, metric="ged"))):
        return None
    best = max(rivals, key=Quote.merit)
    is_clear = best.clearly_beats(levels, len(rivals))
    subject = f"the samples of {in_words(best)} match" if is_clear else "no method's samples clearly match"
    return Finding(
        f"{subject} the annotators' masks better than the probability of {in_words(levels)}, cut at several levels",
        f"The energy distance is {{}} for {board.best_of(best, rivals)}, against {{}}: {gap(best, levels)}.",
        [best, levels],
    )


def _fewer_labels(board: Scoreboard) -> Finding | None:
    """Say whether it helps to weigh pseudo-labels by their uncertainty."""
    for runs in runs_by_method(r for r in board.results if r.experiment == "labels"):
        seeds = grouped(runs, lambda r: r.condition.removeprefix("labels-"))
        weighted, equal, without = (
            Quote(seeds.get(name, []), "dice", "labels", runs[0].reporting.accuracy["dice"], condition=name)
            for name in ("few-weighted", "few-equal", "few")
        )
        if weighted.lead_over(equal) and without.scores:
            return Finding(
                f"pseudo-labels that are weighed by uncertainty are {board.compare(weighted, equal)} than equal ones",
                f"The Dice of {named(weighted)} is {{}}, against {{}}: {gap(weighted, equal)}. With none it is {{}}.",
                [weighted, equal, without],
            )
    return None


def _wrong_pixels(board: Scoreboard) -> Finding | None:
    """Say whether a plain network's map finds errors better than its strongest control, and what other methods add."""
    suffix = main_map(board.methods[0][0]) if board.methods else ""
    quote = partial(error_ap, suffix=suffix)
    own = board.reference(quote)
    if not own or not (control := max(error_ap_of_controls(own.runs), key=Quote.merit, default=None)):
        return None
    how = f"{board.compare(own, control)} than {CONTROLS[control.metric]}"
    headline = f"at finding wrong pixels, the uncertainty of {in_words(own)} is {how}"
    scale = ", with its map relative to the depth" if suffix else ""
    detail = f"The average precision is {{}} for that network ({own.method}{scale}) and {{}} for the control"
    if not (rivals := board.rivals(own, quote)):
        return Finding(headline, f"{detail}: {gap(own, control)}.", [own, control])
    best = max(rivals, key=Quote.merit)
    gain = best.lead_over(own).estimate
    assert gain is not None
    # A gain is little if it is too small to count, and surely smaller than what the map itself gains on its control.
    if 0 < gain.value < board.bounds.change * own.merit() and gain.high < own.lead_over(control).mean:
        headline += ", and other methods add little"
    elif best.clearly_beats(own, len(rivals)):
        headline += f", and {in_words(best)} improves on it"
    else:
        headline += ", and no other method clearly improves on it"
    detail += f". It is {{}} for {board.best_of(best, rivals)}: {gap(best, own, name_other=True)}."
    return Finding(headline, detail, [own, control, best])


def _epistemic_map(board: Scoreboard) -> Finding | None:
    """Say whether the epistemic map of `claims.method` finds errors better than that of white noise does."""
    quote = partial(error_ap, suffix="_epistemic")
    noise = quote([r for r in board.results if r.plain and r.kinds == WHITE_NOISE_CONTROL])
    if not (maps := [each for each in map(quote, board.methods) if each.lead_over(noise)]):
        return None
    own = next((each for each in maps if each.method == board.bounds.method), maps[0])
    headline = f"the epistemic map of {in_words(own)} is {board.compare(own, noise)} than white noise"
    detail = f"Its average precision is {{}} ({own.method}), and that of the noise {{}}: {gap(own, noise)}."
    quotes = [own, noise]
    if rivals := board.rivals(own, quote):
        best = max(rivals, key=Quote.merit)
        detail += f" It is {{}} for {board.best_of(best, rivals)}."
        quotes.append(best)
    return Finding(f"{headline} at finding wrong pixels", detail, quotes)


def _whole_cases(board: Scoreboard) -> Finding | None:
    """Say whether the maps give each case a higher bound on its Dice than one bound for all."""

    def quote(runs: Runs, metric: str = "dice_low_90") -> Quote:
        return Quote(runs, metric, "bounds", BOUNDS[metric])

    if not (own := board.reference(quote)):
        return None
    constant = quote(own.runs, "dice_low_90_control_constant")
    if not own.lead_over(constant):
        return None
    how = board.compare(own, constant, "higher", "lower")
    return Finding(
        f"a guaranteed bound on each case's Dice is {how} with the maps than without them",
        f"For {named(own)}, the bound that 90% of the cases reach averages {{}}, against {{}}: {gap(own, constant)}.",
        [own, constant],
    )


def _side(estimate: Estimate, of: float) -> int:
    """Return 1 if the interval lies above that number, -1 if it lies below, and else 0."""
    return int(estimate.low > of) - int(estimate.high < of)


def _confidence(board: Scoreboard) -> Finding | None:
    """Say whether a plain network makes as many errors as its probabilities expect."""
    quote = partial(calibration, metric="ece")
    if "ece" not in board.results[0].reporting.calibration or not (own := board.reference(quote)):
        return None
    ratios = {each.method: BySeed.of(each.runs, "overconfidence") for each in (own, *board.rivals(own, quote))}
    ratios = {method: values for method, values in ratios.items() if values and math.isfinite(values.mean)}
    if own.method not in ratios or not (ratio := ratios[own.method].estimate):
        return None
    state = {1: "overconfident", -1: "underconfident", 0: "not clearly overconfident"}[_side(ratio, 1)]
    errors = with_interval(ratios[own.method], " times as many errors as it expects")
    others = extremes("the ratio", {method: values.mean for method, values in ratios.items()})
    detail = f"It makes {errors}, with a calibration error of {{}} ({own.method}).{others}"
    return Finding(f"{in_words(own)} is {state}", detail, [own])


def _coverage(board: Scoreboard) -> Finding | None:
    """Say whether a plain network's 90% intervals hold 90% of the true values."""
    if "coverage_90" not in board.results[0].reporting.calibration:
        return None
    own = board.reference(partial(calibration, metric="coverage_90"))
    if not own or not (share := own.scores.estimate):
        return None
    state = {1: "too wide", -1: "too narrow", 0: "not clearly too narrow or too wide"}[_side(share, 0.9)]
    return Finding(
        f"the intervals that {in_words(own)} predicts are {state}",
        f"Those of {own.method} that should hold 0.9 of the true values hold {{}} ({describe_interval(share)}).",
        [own],
    )


def _accuracy(board: Scoreboard) -> Finding | None:
    """Say whether any method is more accurate than a plain network or, if there is only one, how accurate it is."""
    own = board.reference(accuracy)
    if not own or not (score := own.scores.estimate):
        return None
    name = own.column.label.rstrip("↑↓ ")
    if not (rivals := board.rivals(own, accuracy)):
        headline = f"the {name} of {in_words(own)} is {score.value:.{own.column.decimals}f}"
        detail = f"No other method can be set beside {own.method}, which has {{}} ({describe_interval(score)})."
        return Finding(headline, detail, [own])
    best = max(rivals, key=Quote.merit)
    subject = f"{in_words(best)} is" if best.clearly_beats(own, len(rivals)) else "no other method is clearly"
    return Finding(
        f"{subject} more accurate than {in_words(own)}",
        f"The {name} of {own.method} is {{}}. It is {{}} for {board.best_of(best, rivals)}: {gap(best, own)}.",
        [own, best],
    )


# Those that need data or an experiment of their own come first, since a study that has them was made to ask them.
QUESTIONS = (
    *(_unknown_objects, _disagreement, _whole_answers, _fewer_labels),
    *(_wrong_pixels, _epistemic_map, _whole_cases, _confidence, _coverage, _accuracy),
)
