"""The tables of prediction sets: their size at equal risk, and their risk under shift."""

from denseuq.metrics.columns import Column
from denseuq.metrics.sets import RISKS
from denseuq.report.captions import SET_AND_METHOD, by_set_and_method, make_table
from denseuq.report.formats import Table, Value
from denseuq.report.results import BySeed, Result, over_seeds
from denseuq.work import grouped

SIZE = f"set_size_{RISKS[-1]}_"
CONTROLS = ("margin", "uniform")
RULES = (
    "A set is made by one threshold, by an adaptive threshold, or by a multiple of the deviation. The controls read "
    "no uncertainty: `margin` grows the predicted mask evenly, and `uniform` is one width, for depth as a share of it."
)


def _rules(results: list[Result]) -> list[str]:
    return list(dict.fromkeys(m.removeprefix(SIZE) for r in results for m in r.replicates if m.startswith(SIZE)))


def _label(rule: str) -> str:
    return rule + " (control)" * (rule in CONTROLS)


def set_sizes(results: list[Result], study: str) -> Table:
    rows: list[list[Value]] = []
    uncorrupted = [r for r in results if r.condition == "uncorrupted" and not r.calibrator]
    for dataset, method, seeds in by_set_and_method(uncorrupted):
        rules = _rules(seeds)
        for rule in rules:
            sizes = [over_seeds(seeds, f"set_size_{percent}_{rule}") for percent in RISKS]
            ratio = BySeed.of(seeds, SIZE + rule) / BySeed.of(seeds, SIZE + rules[0])
            rows.append([dataset, method, _label(rule), *sizes, None if rule == rules[0] else ratio.estimate])
    columns = [*SET_AND_METHOD, Column("rule"), *(Column(f"size at {percent}% risk", decimals=4) for percent in RISKS)]
    columns.append(Column(f"ratio to the first rule at {RISKS[-1]}%"))
    notes = [
        RULES,
        "The size is the share of the image, the classes per pixel, or the width. Each rule's level is set so that its "
        "risk on these images is the one named, at the network's size.",
    ]
    return make_table(results, study, "sets", "Set size at equal risk in {task}", columns, rows, notes)


def risk_under_shift(results: list[Result], study: str) -> Table:
    plain = [r for r in results if not r.calibrator]
    rules, scores = _rules(plain), {"risk": "risk", "set_size": "size"}
    rows: list[list[Value]] = [
        [dataset, method, condition, *(over_seeds(seeds, f"shifted_{s}_{rule}") for rule in rules for s in scores)]
        for dataset, method, runs in by_set_and_method(plain if rules else [])
        for condition, seeds in grouped(runs, lambda r: r.condition).items()
    ]
    columns = [
        *SET_AND_METHOD,
        Column("condition"),
        *(Column(s, _label(rule)) for rule in rules for s in scores.values()),
    ]
    notes = [
        RULES,
        f"Each rule keeps the level at which its risk on the uncorrupted images is {RISKS[-1]}%. No guarantee covers "
        "the other conditions.",
    ]
    return make_table(results, study, "risk", "Risk under shift in {task}", columns, rows, notes)
