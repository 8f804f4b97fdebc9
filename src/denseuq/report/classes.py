"""The tables of a task with classes: each class's IoU, and Kendall and Gal's comparison."""

from collections.abc import Iterator

from denseuq.metrics.columns import Column
from denseuq.metrics.uncertainty_scores import KEPT_PERCENTS
from denseuq.report.captions import NAMES, by_set_and_method, table_of
from denseuq.report.columns import MAPS, OF_A_MAP
from denseuq.report.families import uncertainties_of
from denseuq.report.formats import Table, Value
from denseuq.report.results import BySeed, Result, over_seeds
from denseuq.work import grouped


def class_tables(results: list[Result], study: str) -> Iterator[Table]:
    if results[0].reporting.per_class:
        yield from (table for build in (_comparison, _dropping, _per_class) if (table := build(results, study)).rows)


def _comparison(results: list[Result], study: str) -> Table:
    shown = results[0].reporting
    accuracy = shown.headline[0]
    metrics = {"ece": shown.calibration["ece"], "nll": shown.calibration["nll"], "error_ap": OF_A_MAP["error_ap"]}
    rows: list[list[Value]] = []
    for dataset, method, seeds in by_set_and_method([r for r in results if uncertainties_of(r.kinds)]):
        plain = (r for r in results if uncertainties_of(r.kinds) == "neither" and not r.outdated)
        base = next(iter(grouped((r for r in plain if r.place == seeds[0].place), lambda r: r.method).values()), [])
        gain = None if seeds[0] in base else (BySeed.of(seeds, accuracy) - BySeed.of(base, accuracy)).estimate
        scores = over_seeds(seeds, accuracy), gain, *(over_seeds(seeds, metric) for metric in metrics)
        rows.append([dataset, method, uncertainties_of(seeds[0].kinds), *scores])
    gain_column = Column("gain on the plain network", decimals=4)
    columns = [*NAMES, Column("models"), shown.accuracy[accuracy], gain_column, *metrics.values()]
    note = "A noise head models aleatoric uncertainty, and draws of the weights model epistemic uncertainty."
    return table_of(results, study, "comparison", "Kendall and Gal's comparison in {task}", columns, rows, [note])


def _dropping(results: list[Result], study: str) -> Table:
    rows: list[list[Value]] = [
        [dataset, method, name, over_seeds(seeds, "pixel_accuracy"), *kept]
        for dataset, method, seeds in by_set_and_method(results)
        for suffix, name in MAPS.items()
        if all(kept := [over_seeds(seeds, f"precision_kept_{percent}{suffix}") for percent in KEPT_PERCENTS])
    ]
    columns = [*NAMES, Column("map"), *(Column(f"{percent}%", "pixels kept:", 4) for percent in (100, *KEPT_PERCENTS))]
    note = "Precision is the share of the kept pixels whose class is right. The most uncertain of the set go first."
    return table_of(results, study, "dropping", "Precision without uncertain pixels in {task}", columns, rows, [note])


def _per_class(results: list[Result], study: str) -> Table:
    """A row for each class, since there may be hundreds."""
    groups = list(by_set_and_method(results))
    rows: list[list[Value]] = [
        [column.label, *(over_seeds(seeds, metric) for *_, seeds in groups)]
        for metric, column in results[0].reporting.per_class.items()
    ]
    columns = [Column("class"), *(Column(method, dataset) for dataset, method, _ in groups)]
    return table_of(results, study, "classes", "IoU of each class in {task}", columns, rows, intervals=False)
