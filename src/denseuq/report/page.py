"""A study's report.html is one page that needs no other file and no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from denseuq.config.experiments import Claims
from denseuq.files import atomic, write_text
from denseuq.report.advice import Advice, advise
from denseuq.report.captions import describe_images, other_code_notes, row_name
from denseuq.report.export import all_tables
from denseuq.report.families import Place
from denseuq.report.findings import main_findings
from denseuq.report.formats import BEST, cell_text, column_groups
from denseuq.report.galleries import gallery_viewer, read_galleries
from denseuq.report.glossary import describe_method, describe_network, terms_in
from denseuq.report.judgements import Judgement, judge_claims
from denseuq.report.layers import data_address
from denseuq.report.page_table import PageTable
from denseuq.report.plots import Plot, draw_plots
from denseuq.report.quotes import Quote
from denseuq.report.results import Result
from denseuq.report.tables import is_reproduction
from denseuq.report.templates import filled
from denseuq.report.wording import sentence
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

# These files are named here, so that a change to any of them makes the report stale.
PAGE = "page.html"
PARTS = {
    "claims": "claims.html",
    "summary": "summary.html",
    "table": "table.html",
    "viewer": "gallery.html",
    "style": "page.css",
}
SCRIPTS = ("tables.js",)


@dataclass(frozen=True)
class Origin:
    """What the provenance records say of one training."""

    run_id: str
    name: str
    checkpoint: str
    sha256: str
    commit: str | None
    device: str
    data: dict[str, str]  # name to hash
    network: dict[str, Any]  # its settings


def write_page(
    results: list[Result],
    gallery_files: Mapping[str, Path],
    lineages: list[Origin],
    params: Mapping[str, Any],
    page: Path,
    plot_folder: Path,
) -> None:
    """Write the report to `page`, and each of its plots to a file in `plot_folder`."""
    study = params["study"]
    bounds = Claims(**params["resolved"]["claims"])
    by_dataset = sorted(results, key=lambda r: params["datasets"].index(r.dataset))
    places = grouped((r for r in by_dataset if not r.outdated), lambda r: r.place)
    plain = grouped((r for r in by_dataset if r.plain and not r.outdated), lambda r: r.place)
    advice = {place: list(advise(runs)) for place, runs in plain.items()}
    plots = {place: draw_plots(runs, bounds.method, _picks(advice.get(place, []))) for place, runs in places.items()}
    _write_plots(plots, plot_folder)

    judgements = sorted(judge_claims(results, bounds, study), key=lambda each: list(places).index(each.place))
    methods = {r.method: describe_method(r.kinds, params["resolved"]["methods"].get(r.method, {})) for r in results}
    tables = {table.name: PageTable(table.for_people or table, methods) for table in all_tables(results, params)}
    galleries = read_galleries(gallery_files, params).values()
    run_ids = {r.run_id for r in results}
    text = render(
        PAGE,
        study=study,
        titles={r.task: r.reporting.title for r in by_dataset},
        plain=plain,
        place_names={place: _place_name(place, list(places)) for place in places},
        generated=any(r.generated or r.trained_on_scenes for r in results),
        reproduction=is_reproduction([r for r in results if r.plain], study),
        outdated=list(dict.fromkeys(f"{r.method} on {r.dataset}" for r in results if r.outdated)),
        other_code=other_code_notes(results),
        warnings=list(dict.fromkeys(f"{r.dataset}: {warning}" for r in results for warning in r.warnings)),
        findings=main_findings(by_dataset, bounds),
        **_sort_judgements(judgements),
        seeds_needed=bounds.seeds,
        advice={place: rows for place, rows in advice.items() if rows},
        methods=methods,
        tables=tables,
        tables_by_task=grouped(tables.values(), lambda shown: shown.table.name.partition("_")[2]),
        plots=plots,
        viewer=gallery_viewer(
            sorted(galleries, key=lambda of_set: params["datasets"].index(of_set[0].about["dataset"]))
        ),
        lineages={lineage.run_id: lineage for lineage in lineages if lineage.run_id in run_ids},
        statistic=Column("value", decimals=4),
        cell_address=lambda quote: _cell_address(quote, tables, results),
    )
    write_text(page, text)


def render(template: str, **values: object) -> str:
    """Fill in a template of this package. It may also use the shared parts and a few functions."""
    functions = cell_text, column_groups, data_address, describe_images, describe_network, other_code_notes, terms_in
    values |= {function.__name__: function for function in functions}
    return filled(template, {"sentence": sentence}, parts=PARTS, scripts=SCRIPTS, best_note=BEST, **values)


def _picks(advice: list[Advice]) -> list[str]:
    return [each.pick.method for each in advice if each.pick]


def _write_plots(plots: Mapping[Place, list[Plot]], folder: Path) -> None:
    with atomic(folder) as partial:
        partial.mkdir()
        for (task, variant, dataset), of_place in plots.items():
            for plot in of_place:
                write_text(partial / f"{plot.name}_{task}_{dataset}_{variant}.svg", plot.svg)


def _sort_judgements(judgements: list[Judgement]) -> dict[str, object]:
    """Return the judgements as the page lists them: by claim, and by verdict and claim."""
    judged = [each for each in judgements if each.verdict != "not run"]
    claims = grouped(judged, lambda each: each.claim)
    verdicts = grouped(judged, lambda each: each.verdict)
    return {
        "judged": judged,
        "claims": claims,
        "verdicts": {verdict: grouped(own, lambda each: each.claim) for verdict, own in verdicts.items()},
        "not_run": list(dict.fromkeys(each.claim for each in judgements if each.claim not in claims)),
    }


def _place_name(place: Place, places: list[Place]) -> str:
    """Return the name of the test set, with the task and the network if it has several."""
    siblings = [other for other in places if other.dataset == place.dataset]
    details = []
    if any(other.task != place.task for other in siblings):
        details.append(place.task)
    if any(other.variant != place.variant for other in siblings):
        details.append(place.variant)
    return f"{place.dataset} ({', '.join(details)})" if details else place.dataset


def _cell_address(quote: Quote, tables: Mapping[str, PageTable], results: list[Result]) -> str:
    """Return "table:row:column" for the cell that holds a quoted score, if any does. tables.js follows such links."""
    run = quote.runs[0]
    # A row names its network only if its table holds several.
    cells = {"data set": {run.dataset}, "method": {row_name(quote.runs, among) for among in (quote.runs, results)}}
    cells |= {label: {text} for label, text in (("map", quote.map), ("condition", quote.condition)) if text}
    name = f"{quote.table}_{run.task}"
    cell = tables[name].find_cell(quote.column.title, cells) if name in tables else None
    return f"{name}:{cell[0]}:{cell[1]}" if cell else ""
