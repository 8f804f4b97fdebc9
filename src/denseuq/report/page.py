"""A study's report.html is one page that needs no other file and no network."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from denseuq.config.experiments import Claims
from denseuq.files import atomic, write_text
from denseuq.report.advice import Quote, advise
from denseuq.report.captions import describe_images, other_code_notes, row_name
from denseuq.report.export import all_tables
from denseuq.report.families import Place
from denseuq.report.formats import BEST, SAME_DATA, Table, best_cells, cell_text, column_groups, csv_lines, latex_lines
from denseuq.report.galleries import gallery_viewer, read_galleries
from denseuq.report.glossary import describe_method, describe_network, terms_in
from denseuq.report.judgements import Judgement, judge_claims
from denseuq.report.layers import data_address
from denseuq.report.plots import Plot, draw_plots
from denseuq.report.results import Result
from denseuq.report.tables import is_reproduction
from denseuq.tasks.reporting import Column
from denseuq.work import grouped

# The cells of these columns are our own words. Others may hold a user's.
IN_OUR_WORDS = ("map", "calibrator", "statistic", "role")
# These columns tell the rows of one method apart.
DISTINGUISHING = (*SAME_DATA, "map", "calibrator")
# These files are named here, so that a change to any of them makes the report stale.
PAGE = "page.html"
PARTS = {"summary": "summary.html", "table": "table.html", "viewer": "gallery.html", "style": "page.css"}
SCRIPTS = ("tables.js",)


@dataclass(frozen=True)
class TableCell:
    text: str
    interval: str
    is_number: bool
    is_best: bool
    meaning: str


@dataclass(frozen=True)
class PageTable:
    """A table prepared for table.html, with its best cells marked and its names explained."""

    table: Table
    methods: Mapping[str, str]  # the description of each

    @property
    def pinned(self) -> int:
        """Return the column that stays in view while the others scroll."""
        labels = [column.label for column in self.table.columns]
        return labels.index("method") if "method" in labels else 0

    def distinction(self, row: list[TableCell]) -> str:
        """Return the words that tell this row from the method's others. A narrow screen keeps them in view."""
        return ", ".join(row[place].text for place in self._distinguishing_columns)

    @cached_property
    def _distinguishing_columns(self) -> list[int]:
        """Return the numbers of the naming columns, such as the data set's, in which the rows differ."""
        naming = [number for number, column in enumerate(self.table.columns) if column.label in DISTINGUISHING]
        return [number for number in naming if len({row[number] for row in self.table.rows}) > 1]

    @cached_property
    def rows(self) -> list[list[TableCell]]:
        best = best_cells(self.table)
        rows: list[list[TableCell]] = [[] for _ in self.table.rows]
        for number, row in enumerate(self.table.rows):
            for place, (column, value) in enumerate(zip(self.table.columns, row, strict=True)):
                text = cell_text(column, value, with_interval=False)
                interval = cell_text(column, value, self.table.show_intervals).removeprefix(text)
                is_number = not isinstance(value, str)
                meaning = "" if is_number else self.meaning(text, column.label)
                rows[number].append(TableCell(text, interval, is_number, (number, place) in best, meaning))
        return rows

    def meaning(self, text: str, under: str = "") -> str:
        """Explain the names in a cell under that heading or, by default, in a heading."""
        return " ".join(self._names_in(text, under).values())

    def _names_in(self, text: str, under: str) -> dict[str, str]:
        name = text.partition(" ")[0]
        if name in self.methods and under in ("", "method", "noise head", "control"):
            return {name: self.methods[name]}
        return terms_in(text) if under in ("", *IN_OUR_WORDS) else {}

    @property
    def names(self) -> dict[str, str]:
        """Return every name that the table explains, for a reader who has no pointer to hover with."""
        names: dict[str, str] = {}
        for column in self.table.columns:
            names |= self._names_in(column.group, "") | self._names_in(column.label, "")
        for row in self.table.rows:
            for column, value in zip(self.table.columns, row, strict=True):
                if isinstance(value, str):
                    names |= self._names_in(value, column.label)
        return names

    @property
    def downloads(self) -> dict[str, dict[str, str | list[str]]]:
        return {"csv": csv_lines(self.table)._asdict(), "tex": latex_lines(self.table)._asdict()}

    def find_cell(self, heading: str, cells: Mapping[str, str]) -> tuple[int, int]:
        """Return the row with these `cells` under their headings, and the column of that `heading`."""
        labels = [column.label for column in self.table.columns]
        wanted = {labels.index(label): text for label, text in cells.items()}
        rows = (n for n, row in enumerate(self.table.rows) if all(row[place] == text for place, text in wanted.items()))
        return next(rows), labels.index(heading)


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
    plots = {place: draw_plots(of_place, bounds.method) for place, of_place in places.items()}
    _write_plots(plots, plot_folder)

    plain = grouped((r for r in by_dataset if r.plain and not r.outdated), lambda r: r.place)
    advice = {place: list(advise(runs)) for place, runs in plain.items()}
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
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    functions = cell_text, column_groups, data_address, describe_images, describe_network, other_code_notes, terms_in
    values |= {function.__name__: function for function in functions}
    return environment.get_template(template).render(parts=PARTS, scripts=SCRIPTS, best_note=BEST, **values)


def _write_plots(plots: Mapping[Place, list[Plot]], folder: Path) -> None:
    with atomic(folder) as partial:
        partial.mkdir()
        for (task, variant, dataset), of_place in plots.items():
            for plot in of_place:
                write_text(partial / f"{plot.name}_{task}_{dataset}_{variant}.svg", plot.svg)


def _sort_judgements(judgements: list[Judgement]) -> dict[str, object]:
    """Return the judgements as summary.html lists them: by claim, and by verdict and claim."""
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
    """Return "table:row:column" for the cell that holds a quoted score. tables.js follows such links."""
    run = quote.runs[0]
    of_dataset = [r for r in results if r.plain and r.task == run.task and r.dataset == run.dataset]
    cells = {"data set": run.dataset, "method": row_name(quote.runs, of_dataset)}
    if quote.map:
        cells["map"] = quote.map
    name = f"{quote.table}_{run.task}"
    row, column = tables[name].find_cell(quote.column.label, cells)
    return f"{name}:{row}:{column}"
