"""report.html: one page that needs no other file and no network."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from denseuq.config.experiments import Claims
from denseuq.files import atomic, write_text
from denseuq.report.advice import advise
from denseuq.report.captions import counted
from denseuq.report.contents import all_tables
from denseuq.report.findings import findings
from denseuq.report.formats import shown
from denseuq.report.galleries import read_galleries
from denseuq.report.plots import plots_of
from denseuq.report.results import Result, grouped
from denseuq.report.tables import is_reproduction
from denseuq.report.viewer import colour_bar, data_address, viewer_set

PAGE, STYLE, SCRIPT = "page.html", "page.css", "page.js"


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
    found = sorted(findings(results, bounds), key=lambda finding: list(places).index(finding.place))
    tables, used = all_tables(results, params), {r.run_id for r in results}
    galleries = read_galleries(gallery_files, params)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.trim_blocks = environment.lstrip_blocks = True
    text = environment.get_template(PAGE).render(
        study=params["study"],
        style=STYLE,
        script=SCRIPT,
        titles={r.task: r.reporting.title for r in sorted(results, key=lambda r: params["datasets"].index(r.dataset))},
        plain=plain,
        generated=any(r.generated or r.trained_on_scenes for r in results),
        reproduction=is_reproduction([r for r in results if r.plain], params["study"]),
        outdated=list(dict.fromkeys(f"{r.method} on {r.dataset}" for r in results if r.outdated)),
        claims=grouped(found, lambda finding: finding.claim),
        tallies={place: Counter(f.verdict for f in own) for place, own in grouped(found, lambda f: f.place).items()},
        seeds_needed=bounds.seeds,
        advice={place: advice for place, own in plain.items() if (advice := list(advise(own)))},
        tables=grouped(tables, lambda table: table.name.partition("_")[2]),
        plots=plots,
        viewer=[
            viewer_set(galleries[key]) for key in sorted(galleries, key=lambda key: params["datasets"].index(key[1]))
        ],
        colour_bar=colour_bar(),
        origins={origin.run_id: origin for origin in origins if origin.run_id in used},
        counted=counted,
        shown=shown,
        spans=lambda table: [(name, len(list(members))) for name, members in groupby(c.group for c in table.columns)],
        svg=lambda plot: data_address(plot.svg.encode(), "svg+xml"),
    )
    write_text(page, text)
