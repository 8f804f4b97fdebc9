"""The page of `denseuq.compare`: a few models on one test set, and their paired differences."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations

from denseuq.metrics.bootstrap import Estimate
from denseuq.metrics.columns import Column
from denseuq.report.columns import OF_A_MAP, QUEUE
from denseuq.report.formats import Table, Value
from denseuq.report.galleries import Gallery
from denseuq.report.page import rendered
from denseuq.report.page_tables import PageTable
from denseuq.report.plots import plots_of
from denseuq.report.results import BySeed, Result
from denseuq.report.tables import per_calibrator, per_map, per_method
from denseuq.report.viewer import viewer_data

MARK = '<meta name="generator" content="denseuq.compare">'
STUDY, NEITHER = "comparison", "neither"
PAIRED = (
    "Both models are scored on the same resamples of the images, so these intervals are narrower than those of the "
    "other tables. Among twenty equal pairs, about one would seem to differ."
)


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    column: Column
    gap: Estimate  # the first's score less the second's

    @property
    def score(self) -> str:
        return self.column.label.rstrip("↑↓ ")

    @property
    def better(self) -> str | None:
        if self.gap.low <= 0 <= self.gap.high:
            return None
        return self.first if (self.gap.value > 0) == ("↑" in self.column.label) else self.second


def comparison_page(results: list[Result], galleries: list[Gallery], models: Mapping[str, str]) -> str:
    """`models` describes each."""
    plain = [r for r in results if r.plain]
    found, first = list(_differences(plain)), plain[0]
    resampled = f"its {first.groups:,} groups of images" if first.groups else "the images"
    note = (
        f"Scored on {first.n:,} images of {first.dataset}. The 95% intervals resample {resampled}. They hold for these "
        "trained models, and leave out how much another training of each would differ."
    )
    tables = [replace(table, notes=[note], run_ids=()) for table in _tables(results)]
    tables = [_difference_table(found, note)] * bool(found) + tables
    calibrated = next((r.method for r in results if r.calibrator), "")
    return rendered(
        "comparison.html",
        mark=MARK,
        dataset=first.dataset,
        note=note,
        models=models,
        findings=[*_leads(found), *_against_the_edges(plain)],
        tables=[PageTable(table, {}) for table in tables],
        plots=[plot for plot in plots_of(results, calibrated) if plot.name != "cost"],
        viewer=viewer_data([galleries]),
    )


def _differences(results: list[Result]) -> Iterator[Difference]:
    shown = results[0].reporting
    columns = {name: shown.accuracy[name] for name in shown.headline} | dict(shown.calibration)
    columns |= {name: OF_A_MAP[name] for name in ("error_auroc", "error_ap", "ause")}
    for first, second in combinations(results, 2):
        for metric, column in columns.items():
            gap = (BySeed.of([first], metric) - BySeed.of([second], metric)).estimate
            if gap and column.label[-1] in "↑↓":
                yield Difference(first.method, second.method, column, gap)


def _difference_table(found: list[Difference], note: str) -> Table:
    rows: list[list[Value]] = [[d.first, d.second, d.column.label, d.gap, d.better or NEITHER] for d in found]
    columns = [*map(Column, ("first", "second", "statistic")), Column("first less second", decimals=4)]
    title = "Paired differences, with 95% intervals"
    return Table("differences", title, [*columns, Column("clearly better")], rows, [note, PAIRED], show_intervals=True)


def _tables(results: list[Result]) -> Iterator[Table]:
    plain, shown = [r for r in results if r.plain], results[0].reporting
    for name, title, metrics in (
        ("accuracy", "Accuracy", shown.accuracy),
        ("calibration", "Calibration", shown.calibration),
        ("review", "The review queue", QUEUE),
    ):
        if scored := [r for r in plain if next(iter(metrics)) in r.replicates]:
            yield per_method(name, title, metrics, scored, STUDY)
    if (maps := per_map(plain, STUDY)).rows:
        yield maps
    if len(plain) < len(results):
        yield per_calibrator(results, STUDY)


def _leads(found: list[Difference]) -> Iterator[str]:
    for first, second in dict.fromkeys((d.first, d.second) for d in found):
        own = [d for d in found if (d.first, d.second) == (first, second)]
        sentences = []
        for winner, loser in (first, second), (second, first):
            if scores := [d.score for d in own if d.better == winner]:
                sentences.append(f"{winner} is clearly better than {loser} in {', '.join(scores)}.")
        if level := [d.score for d in own if d.better is None]:
            sentences.append(f"These images do not tell {first} from {second} in {', '.join(level)}.")
        yield " ".join(sentences)


def _against_the_edges(results: list[Result]) -> Iterator[str]:
    """Each map beside the simplest thing that could pass for it."""
    for result in results:
        suffix = "_relative" if "error_ap_relative" in result.replicates else ""
        own, edge = (BySeed.of([result], f"error_ap{name}") for name in (suffix, "_control_edge"))
        if gap := (own - edge).estimate:
            verb = "finds wrong pixels clearly better" if gap.low > 0 else "does not find wrong pixels clearly better"
            yield (
                f"The total map of {result.method} {verb} than its predicted edges do: "
                f"its error AP differs from theirs by {gap.value:+.3f} ({gap.low:+.3f}, {gap.high:+.3f})."
            )
