"""The page of `denseuq.compare` shows a few models on one test set, and their paired differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from denseuq.metrics.bootstrap import Estimate
from denseuq.report.columns import OF_A_MAP, QUEUE
from denseuq.report.formats import Table, Value
from denseuq.report.page import PageTable, render
from denseuq.report.plots import draw_plots
from denseuq.report.results import BySeed, Result
from denseuq.report.tables import calibrator_table, map_table, method_table
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

MARK = '<meta name="generator" content="denseuq.compare">'
STUDY = "comparison"
PAIRED = (
    "Both models are scored on the same resamples of the images, so these intervals are narrower than those of the "
    "other tables. Among twenty equal pairs, about one would seem to differ."
)


@dataclass(frozen=True)
class Difference:
    """The paired difference between two models in one score."""

    first: str
    second: str
    column: Column
    gap: Estimate  # the first's score less the second's

    @property
    def score(self) -> str:
        return self.column.label.rstrip("↑↓ ")

    @property
    def better(self) -> str | None:
        """Return the model that is clearly better, or None if the interval holds zero."""
        if self.gap.low <= 0 <= self.gap.high:
            return None
        return self.first if (self.gap.value > 0) == ("↑" in self.column.label) else self.second


def comparison_page(
    results: list[Result], viewer: dict[str, Any], models: Mapping[str, str], warnings: Mapping[str, Sequence[str]]
) -> str:
    """Return the HTML page. `models` describes each model, and `warnings` holds what its scoring warned of."""
    plain = [r for r in results if r.plain]
    first = plain[0]
    resampled = f"its {first.groups:,} groups of images" if first.groups else "the images"
    note = (
        f"Scored on {first.n:,} images of {first.dataset}. The 95% intervals resample {resampled}. They hold for these "
        "trained models, and leave out how much another training of each would differ."
    )
    differences = list(_differences(plain))
    tables = [replace(table, notes=[note], run_ids=()) for table in _score_tables(results)]
    tables = [_difference_table(differences, note), *tables]
    calibrated_model = next((r.method for r in results if r.calibrator), "")
    return render(
        "comparison.html",
        mark=MARK,
        dataset=first.dataset,
        note=note,
        models=models,
        warnings=warnings,
        conclusions=[*_describe_leads(differences), *_describe_maps(plain)],
        tables=[PageTable(table, {}) for table in tables if table.rows],
        plots=[plot for plot in draw_plots(results, calibrated_model) if plot.name != "cost"],
        viewer=viewer,
    )


def _differences(results: list[Result]) -> Iterator[Difference]:
    """Yield the difference between each pair of models, in each main score that has a better direction."""
    reporting = results[0].reporting
    columns = {**reporting.headline_columns, **reporting.calibration}
    columns |= {name: OF_A_MAP[name] for name in ("error_auroc", "error_ap", "ause")}
    for first, second in combinations(results, 2):
        for metric, column in columns.items():
            gap = (BySeed.of([first], metric) - BySeed.of([second], metric)).estimate
            if gap and column.label.endswith(("↑", "↓")):
                yield Difference(first.method, second.method, column, gap)


def _difference_table(differences: list[Difference], note: str) -> Table:
    rows: list[list[Value]] = [[d.first, d.second, d.column.label, d.gap, d.better or "neither"] for d in differences]
    columns = [*map(Column, ("first", "second", "statistic")), Column("first less second", decimals=4)]
    title = "Paired differences, with 95% intervals"
    return Table("differences", title, [*columns, Column("clearly better")], rows, [note, PAIRED], show_intervals=True)


def _score_tables(results: list[Result]) -> Iterator[Table]:
    plain = [r for r in results if r.plain]
    reporting = results[0].reporting
    yield from method_table("accuracy", "Accuracy", reporting.accuracy, plain, STUDY)
    yield from method_table("calibration", "Calibration", reporting.calibration, plain, STUDY)
    queued = [r for r in plain if "image_aurc" in r.replicates]
    yield from method_table("review", "The review queue", QUEUE, queued, STUDY)
    yield map_table(plain, STUDY)
    if len(plain) < len(results):
        yield calibrator_table(results, STUDY)


def _describe_leads(differences: list[Difference]) -> Iterator[str]:
    """Yield a paragraph for each pair of models, on the scores in which either is clearly better."""
    for (first, second), of_pair in grouped(differences, lambda d: (d.first, d.second)).items():
        sentences = {
            first: f"{first} is clearly better than {second}",
            second: f"{second} is clearly better than {first}",
            None: f"These images do not tell {first} from {second}",
        }
        scores = {better: ", ".join(d.score for d in of_pair if d.better == better) for better in sentences}
        yield " ".join(f"{sentence} in {scores[better]}." for better, sentence in sentences.items() if scores[better])


def _describe_maps(results: list[Result]) -> Iterator[str]:
    """Yield a sentence that sets each total map beside the simplest thing that could pass for it."""
    for result in results:
        metric = "error_ap_relative" if "error_ap_relative" in result.replicates else "error_ap"
        gap = (BySeed.of([result], metric) - BySeed.of([result], "error_ap_control_edge")).estimate
        if gap:
            verb = "finds wrong pixels clearly better" if gap.low > 0 else "does not find wrong pixels clearly better"
            yield (
                f"The total map of {result.method} {verb} than its predicted edges do: "
                f"its error AP differs from theirs by {gap.value:+.3f} ({gap.low:+.3f}, {gap.high:+.3f})."
            )
