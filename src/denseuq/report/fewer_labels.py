"""The table of the experiment `labels`."""

from denseuq.metrics.columns import Column
from denseuq.report.captions import SET_AND_METHOD, by_set_and_method, make_table
from denseuq.report.formats import Table, Value
from denseuq.report.results import BySeed, Result, over_seeds
from denseuq.work import grouped

# What each condition trains on, and with which further losses.
DESCRIPTIONS = {
    "all": ("whole masks", "-"),
    "few": ("random images", "-"),
    "few-equal": ("random images", "equal pseudo-labels (control)"),
    "few-weighted": ("random images", "weighted pseudo-labels"),
    "fewest": ("half of the random images", "-"),
    "diverse": ("that half, and images chosen without uncertainty (control)", "-"),
    "suggested": ("that half, and suggested images", "-"),
    "scribbles": ("generated scribbles", "-"),
    "scribbles-smooth": ("generated scribbles", "smoothness"),
    "scribbles-equal": ("generated scribbles", "smoothness, equal pseudo-labels (control)"),
    "scribbles-weighted": ("generated scribbles", "smoothness, weighted pseudo-labels"),
}
NOTES = [
    "Every run takes the same number of steps, and is scored at the network's size with no calibrator. Each seed "
    "labels other random images.",
    "The gap is that in Dice between the conditions few and all. Scribbles are drawn from the masks by a rule, on at "
    "most 5% of the pixels.",
]


def fewer_labels(results: list[Result], study: str) -> Table:
    shown = results[0].reporting
    metrics = {"dice": shown.accuracy["dice"]} | {name: shown.calibration[name] for name in ("ece", "nll")}
    rows: list[list[Value]] = []
    for dataset, method, runs in by_set_and_method(results):
        conditions = grouped(runs, lambda r: r.condition.removeprefix("labels-"))
        dice = {name: BySeed.of(seeds, "dice") for name, seeds in conditions.items()}
        for name, seeds in conditions.items():
            closed = (dice[name] - dice["few"]) / (dice["all"] - dice["few"])
            row: list[Value] = [dataset, method, name, *DESCRIPTIONS[name], seeds[0].training_images]
            row += [over_seeds(seeds, metric) for metric in metrics]
            row.append(None if name == "all" else (dice[name] - dice["all"]).estimate)
            row.append(closed.estimate if name in ("few-equal", "few-weighted", "diverse", "suggested") else None)
            rows.append(row)
    columns = [
        *SET_AND_METHOD,
        *map(Column, ("condition", "labels", "further losses", "labelled images")),
        *metrics.values(),
    ]
    columns += [Column("Dice less that of all"), Column("share of the gap closed", decimals=2)]
    return make_table(results, study, "labels", "Fewer labels in {task}", columns, rows, NOTES)
