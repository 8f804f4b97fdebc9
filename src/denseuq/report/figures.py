"""The paper's Figs. 3-16: for a fixed gallery of test images, each method's prediction beside one of its maps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from denseuq.files import atomic
from denseuq.report.canvas import Cell, Grid
from denseuq.report.families import COMPARED, FAMILIES
from denseuq.report.galleries import Gallery, read_galleries
from denseuq.report.panels import thumbnail
from denseuq.report.samples import PER_ROW, annotator_cells, in_rows, sample_cells


def draw_figures(gallery_files: Mapping[str, Path], params: Mapping[str, Any], folder: Path) -> None:
    groups = read_galleries(gallery_files, params)
    with atomic(folder) as partial:
        partial.mkdir()
        for (task, dataset, variant), firsts in groups.items():
            suffix = f"_{variant}" if sum(key[:2] == (task, dataset) for key in groups) > 1 else ""
            title, scoring = firsts[0].task.reporting.title, firsts[0].task.scoring
            for name, number, kind, shown in _figures(firsts):
                seeds = ", ".join(sorted({str(gallery.about["seed"]) for gallery in shown}))
                caption = (
                    f"{f'After Fig. {number}: ' if number else ''}{kind} uncertainty in {title}.\n"
                    f"Study {params['study']}, {variant}, seed {seeds}. "
                    f"Images of {dataset}, chosen by a hash of their names."
                )
                label = "noise head's output" if kind == "noise" else f"{kind} ({scoring.unit})"
                path = partial / f"{f'fig{number}' if number else name}_{task}_{kind}_{dataset}{suffix}.png"
                Grid(_rows(shown, kind), label, caption, firsts[0].legend).save(path)
            for number, name in enumerate(firsts[0].items, 1):
                if sampled := [gallery for gallery in firsts if "samples" in gallery.items.get(name, ())]:
                    caption = (
                        f"Whole samples in {title}. Study {params['study']}, {variant}. Image {name} of {dataset}."
                    )
                    _draw_samples(partial / f"samples{number}_{task}_{dataset}{suffix}.png", sampled, name, caption)


def _draw_samples(path: Path, galleries: list[Gallery], name: str, caption: str) -> None:
    """One test image: a row for its annotators, and one for each method's samples and aleatoric map."""
    first = galleries[0]
    scoring, truth = first.task.scoring, first.truth(name)
    image = Cell("image", thumbnail(first.items[name]["image"], truth.size))
    rows = in_rows([image, *annotator_cells(truth, scoring)], PER_ROW + 1)
    for gallery in galleries:
        aleatoric = thumbnail(gallery.shown(name, truth.size)["aleatoric"], truth.size)
        samples = sample_cells(gallery.items[name]["samples"][:PER_ROW], scoring, truth.values[0])
        rows.append([Cell(gallery.about["method"] + " (outdated)" * gallery.outdated, aleatoric), *samples])
    Grid(rows, f"aleatoric ({scoring.unit})", caption, first.legend, title_every_row=True).save(path)


def _figures(galleries: list[Gallery]) -> Iterator[tuple[str, int | None, str, list[Gallery]]]:
    """The family, the paper's number if it has one, the map, and the methods of each figure."""
    firsts = galleries[0].task.reporting.paper_figures
    for family in FAMILIES:
        for place, kind in enumerate(family.maps):
            members = [g for g in galleries if family.holds(g.about["kinds"])]
            if shown := [g for g in members if kind != "noise" or "noise" in g.about["kinds"]]:
                yield family.name, firsts[family.name] + place if family.name in firsts else None, kind, shown
    if len(pair := [g for g in galleries if g.about["method"] in COMPARED]) == len(COMPARED):
        yield "comparison", firsts.get("comparison"), "total", pair


def _rows(galleries: list[Gallery], kind: str) -> list[list[Cell]]:
    rows, newest = [], min(galleries, key=lambda gallery: gallery.outdated)
    for name, item in newest.items.items():
        truth = newest.truth(name)
        shown = item["image"], newest.task.scoring.target_display(truth)
        image, target = (thumbnail(pixels, truth.size) for pixels in shown)
        cells = [cell for gallery in galleries for cell in _cells(gallery, name, kind, image.shape[:2])]
        rows.append([Cell("image", image), Cell("truth", target), *cells])
    return rows


def _cells(gallery: Gallery, name: str, kind: str, size: tuple[int, ...]) -> list[Cell]:
    titles = gallery.about["method"] + (" (outdated)" if gallery.outdated else ""), kind
    if name not in gallery.items:
        return [Cell(title, None, "not in its gallery") for title in titles]
    planes = gallery.shown(name, size)
    values = (planes["aleatoric"] - planes["latent"]).clip(0) if kind == "aleatoric-latent" else planes[kind]
    return [Cell(titles[0], planes["mean"]), Cell(titles[1], values if values.any() else None, "zero")]
