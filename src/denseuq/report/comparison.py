"""The page of `denseuq.compare` shows a few models on one test set, and their paired differences."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from denseuq.report.columns import OF_A_MAP, QUEUE
from denseuq.report.formats import Table, Value
from denseuq.report.page import render
from denseuq.report.page_table import PageTable
from denseuq.report.plots import draw_plots
from denseuq.report.quotes import error_ap, main_map
from denseuq.report.results import BySeed, Result, confidence_among
from denseuq.report.scoreboard import with_interval
from denseuq.report.tables import calibrator_table, map_table, method_table
from denseuq.report.wording import difference
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

MARK = '<meta name="generator" content="denseuq.compare">'
STUDY = "comparison"
PAIRED = (
    "Both models are scored on the same resamples of the images, so these intervals are narrower than those of the "
    "other tables."
)
CORRECTED = (
    "Among {count} comparisons, a 95% interval may miss zero by chance. So a lead is called clear only if it stays "
    "when they all share those 5% of error (Bonferroni)."
)


@dataclass(frozen=True)
class Difference:
    """The paired difference between two models in one score."""

    first: str
    second: str
    column: Column
    gap: BySeed  # the first's score less the second's

    @property
    def score(self) -> str:
        return self.column.label.rstrip("↑↓ ")

    def better(self, among: int) -> str | None:
        """Return the model that is clearly better, if this is one `among` so many comparisons, or else None."""
        gap = self.gap.estimate_at(confidence_among(among))
        if gap is None or gap.low <= 0 <= gap.high:
            return None
        return self.first if (gap.value > 0) == ("↑" in self.column.label) else self.second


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
    maps = dict(_leads_over_the_edges(plain))
    count = len(differences) + len(maps)
    correction = CORRECTED.format(count=count)
    tables = [_difference_table(differences, count, [note, PAIRED, correction]), *tables]
    calibrated_model = next((r.method for r in results if r.calibrator), "")
    return render(
        "comparison.html",
        mark=MARK,
        dataset=first.dataset,
        note=note,
        models=models,
        warnings=warnings,
        conclusions=[*_describe_leads(differences, count), *_describe_maps(maps, count)],
        correction=correction,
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
            gap = BySeed.of([first], metric) - BySeed.of([second], metric)
            if gap and column.label.endswith(("↑", "↓")):
                yield Difference(first.method, second.method, column, gap)


def _difference_table(differences: list[Difference], count: int, notes: list[str]) -> Table:
    rows: list[list[Value]] = [
        [d.first, d.second, d.column.label, d.gap.estimate, d.better(count) or "neither"] for d in differences
    ]
    columns = [*map(Column, ("first", "second", "statistic")), Column("first less second", decimals=4)]
    title = "Paired differences, with 95% intervals"
    return Table("differences", title, [*columns, Column("clearly better")], rows, notes, show_intervals=True)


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


def _describe_leads(differences: list[Difference], count: int) -> Iterator[str]:
    """Yield a paragraph for each pair of models, on the scores in which either is clearly better, and by how much."""
    for (first, second), of_pair in grouped(differences, lambda d: (d.first, d.second)).items():
        by_winner = grouped(of_pair, lambda d: d.better(count))
        sentences = []
        for winner, loser in (first, second), (second, first):
            if leads := [f"{d.score} by {with_interval(_size(d.gap))}" for d in by_winner.get(winner, [])]:
                sentences.append(f"{winner} is clearly better than {loser} in {', '.join(leads)}.")
        if scores := ", ".join(d.score for d in by_winner.get(None, [])):
            sentences.append(f"These images do not tell {first} from {second} in {scores}.")
        yield " ".join(sentences)


def _size(gap: BySeed) -> BySeed:
    """Return a difference with the sign that makes it positive."""
    return gap / -1 if gap.mean < 0 else gap


def _leads_over_the_edges(results: list[Result]) -> Iterator[tuple[str, BySeed]]:
    """Yield each model that has a map, and that map's lead over the simplest thing that could pass for it."""
    for result in results:
        if lead := error_ap([result], main_map(result)).lead_over(error_ap([result], "_control_edge")):
            yield result.method, lead


def _describe_maps(leads: Mapping[str, BySeed], count: int) -> Iterator[str]:
    """Yield a sentence on each model's lead over its edges."""
    words = difference("Its error AP", "theirs")
    for model, lead in leads.items():
        widened = lead.estimate_at(confidence_among(count))
        assert widened is not None and lead.estimate is not None
        verb = "finds wrong pixels clearly better" if widened.low > 0 else "does not find wrong pixels clearly better"
        yield f"The total map of {model} {verb} than its predicted edges do. {words.state(lead.estimate)}"
