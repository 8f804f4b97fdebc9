"""report.html: one page that needs no other file and no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from denseuq.config.experiments import Claims
from denseuq.files import atomic, write_text
from denseuq.metrics.columns import Column
from denseuq.report.advice import Quote, advise
from denseuq.report.captions import counted, label
from denseuq.report.contents import all_tables
from denseuq.report.findings import findings
from denseuq.report.formats import BEST, cell_text
from denseuq.report.galleries import read_galleries
from denseuq.report.glossary import describe_method, describe_network, terms_in
from denseuq.report.page_tables import PageTable
from denseuq.report.plots import plots_of
from denseuq.report.results import Result
from denseuq.report.tables import is_reproduction
from denseuq.report.verdicts import Verdict
from denseuq.report.viewer import data_address, viewer_data
from denseuq.work import grouped

PAGE = "page.html"
# Named here, so that a change to any of them makes the report stale.
PARTS = {"findings": "findings.html", "table": "table.html", "viewer": "viewer.html", "style": "page.css"}
SCRIPTS = ("tables.js", "viewer.js")


@dataclass(frozen=True)
class Origin:
    """What one training's provenance records say."""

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
    origins: list[Origin],
    params: Mapping[str, Any],
    page: Path,
    plot_folder: Path,
) -> None:
    bounds = Claims(**params["resolved"]["claims"])
    places = grouped((r for r in results if not r.outdated), lambda r: r.place)
    places = dict(sorted(places.items(), key=lambda item: params["datasets"].index(item[0][2])))
    plots = {place: plots_of(found, bounds.method) for place, found in places.items()}
    with atomic(plot_folder) as partial:
        partial.mkdir()
        for (task, variant, dataset), drawn in plots.items():
            for plot in drawn:
                write_text(partial / f"{plot.name}_{task}_{dataset}_{variant}.svg", plot.svg)

    plain = {place: own for place, found in places.items() if (own := [r for r in found if r.plain])}
    found = sorted(findings(results, bounds, params["study"]), key=lambda finding: list(places).index(finding.place))
    judged = [finding for finding in found if finding.verdict != "not run"]
    claims = grouped(judged, lambda finding: finding.claim)
    settings = params["resolved"]["methods"]
    methods = {r.method: describe_method(r.kinds, settings.get(r.method, {})) for r in results}
    tables = {table.name: PageTable(table.for_people or table, methods) for table in all_tables(results, params)}
    galleries, used = read_galleries(gallery_files, params), {r.run_id for r in results}
    text = rendered(
        PAGE,
        study=params["study"],
        titles={r.task: r.reporting.title for r in sorted(results, key=lambda r: params["datasets"].index(r.dataset))},
        plain=plain,
        place_names=_place_names(list(places)),
        generated=any(r.generated or r.trained_on_scenes for r in results),
        reproduction=is_reproduction([r for r in results if r.plain], params["study"]),
        outdated=list(dict.fromkeys(f"{r.method} on {r.dataset}" for r in results if r.outdated)),
        judged=judged,
        claims=claims,
        verdicts={
            verdict: grouped((f for f in judged if f.verdict == verdict), lambda finding: finding.claim)
            for verdict in get_args(Verdict)
        },
        not_run=list(dict.fromkeys(finding.claim for finding in found if finding.claim not in claims)),
        seeds_needed=bounds.seeds,
        advice={place: advice for place, own in plain.items() if (advice := list(advise(own)))},
        methods=methods,
        tables=tables,
        tables_by_task=grouped(tables.values(), lambda shown: shown.table.name.partition("_")[2]),
        plots=plots,
        viewer=viewer_data([galleries[key] for key in sorted(galleries, key=lambda k: params["datasets"].index(k[1]))]),
        origins={origin.run_id: origin for origin in origins if origin.run_id in used},
        counted=counted,
        cell_text=cell_text,
        statistic=Column("value", decimals=4),
        terms_in=terms_in,
        describe_network=describe_network,
        cell_of=lambda quote: _cell_of(quote, tables, results),
    )
    write_text(page, text)


def rendered(template: str, **values: object) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    return environment.get_template(template).render(
        parts=PARTS,
        scripts=SCRIPTS,
        best_note=BEST,
        svg=lambda panel: data_address(panel.encode(), "svg+xml"),
        **values,
    )


def _place_names(places: list[tuple[str, str, str]]) -> dict[tuple[str, str, str], str]:
    """The test set, with the task and the network where it has several."""
    names = {}
    for task, variant, dataset in places:
        tasks, variants = ({place[axis] for place in places if place[2] == dataset} for axis in (0, 1))
        telling = [task] * (len(tasks) > 1) + [variant] * (len(variants) > 1)
        names[task, variant, dataset] = dataset + f" ({', '.join(telling)})" * bool(telling)
    return names


def _cell_of(quote: Quote, tables: Mapping[str, PageTable], results: list[Result]) -> str:
    """Its address within the page, which tables.js follows."""
    run = quote.runs[0]
    beside = [r for r in results if r.plain and (r.task, r.dataset) == (run.task, run.dataset)]
    cells = {"data set": run.dataset, "method": label(run, beside)} | ({"map": quote.map} if quote.map else {})
    row, column = tables[name := f"{quote.table}_{run.task}"].place_of(quote.column.label, cells)
    return f"{name}:{row}:{column}"
