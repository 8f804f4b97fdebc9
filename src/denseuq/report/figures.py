"""The paper's Figs. 3-16 show, for a fixed gallery of test images, each method's prediction beside one of its maps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from denseuq.files import atomic
from denseuq.report.canvas import Cell, Grid
from denseuq.report.families import FAMILIES
from denseuq.report.galleries import Gallery, most_recent, read_galleries
from denseuq.report.panels import PER_ROW, annotator_cells, in_rows, sample_cells, thumbnail

# Figs. 15-16 set the total maps of these two side by side.
COMPARED = ("md", "cgan")


class MapFigure(NamedTuple):
    """One kind of map, for a few methods."""

    family: str
    number: int | None  # in the paper
    kind: str
    galleries: list[Gallery]


def draw_figures(gallery_files: Mapping[str, Path], params: Mapping[str, Any], folder: Path) -> None:
    """Write the figures of maps and of whole samples to `folder`, for each network and test set."""
    groups = read_galleries(gallery_files, params)
    with atomic(folder) as partial:
        partial.mkdir()
        for (task, variant, dataset), galleries in groups.items():
            has_rivals = sum(place.task == task and place.dataset == dataset for place in groups) > 1
            ending = f"{dataset}_{variant}.png" if has_rivals else f"{dataset}.png"
            source = f"Study {params['study']}, {variant}"
            for figure in _map_figures(galleries):
                name = f"fig{figure.number}" if figure.number else figure.family
                _map_grid(figure, source).save(partial / f"{name}_{task}_{figure.kind}_{ending}")
            for number, image in enumerate(galleries[0].items, 1):
                if sampled := [gallery for gallery in galleries if "samples" in gallery.items.get(image, ())]:
                    _sample_grid(sampled, image, source).save(partial / f"samples{number}_{task}_{ending}")


def _map_figures(galleries: list[Gallery]) -> Iterator[MapFigure]:
    first_numbers = galleries[0].task.reporting.paper_figures
    for family in FAMILIES:
        members = [gallery for gallery in galleries if family.holds(gallery.about["kinds"])]
        for offset, kind in enumerate(family.maps):
            number = first_numbers[family.name] + offset if family.name in first_numbers else None
            if with_map := [gallery for gallery in members if kind != "noise" or "noise" in gallery.about["kinds"]]:
                yield MapFigure(family.name, number, kind, with_map)
    pair = [gallery for gallery in galleries if gallery.about["method"] in COMPARED]
    if len(pair) == len(COMPARED):
        yield MapFigure("comparison", first_numbers.get("comparison"), "total", pair)


def _map_grid(figure: MapFigure, source: str) -> Grid:
    """Lay out a row for each test image: the image, its truth, and each method's prediction and map."""
    recent = most_recent(figure.galleries)
    scoring = recent.task.scoring
    rows = []
    for name, item in recent.items.items():
        truth = recent.truth(name)
        image = thumbnail(item["image"], truth.size)
        cells = [cell for gallery in figure.galleries for cell in _cells(gallery, name, figure.kind, image.shape[:2])]
        rows.append([Cell("image", image), Cell("truth", thumbnail(scoring.target_display(truth), truth.size)), *cells])
    seeds = ", ".join(sorted({str(gallery.about["seed"]) for gallery in figure.galleries}))
    opening = f"After Fig. {figure.number}: " if figure.number else ""
    caption = (
        f"{opening}{figure.kind} uncertainty in {recent.task.reporting.title}.\n"
        f"{source}, seed {seeds}. Images of {recent.about['dataset']}, chosen by a hash of their names."
    )
    label = "noise head's output" if figure.kind == "noise" else f"{figure.kind} ({scoring.unit})"
    return Grid(rows, label, caption, recent.legend)


def _cells(gallery: Gallery, name: str, kind: str, size: tuple[int, ...]) -> list[Cell]:
    """Return one method's prediction for an image, and its map of that kind."""
    if name not in gallery.items:
        return [Cell(title, None, "not in its gallery") for title in (gallery.title, kind)]
    planes = gallery.planes(name, size)
    values = (planes["aleatoric"] - planes["latent"]).clip(0) if kind == "aleatoric-latent" else planes[kind]
    return [Cell(gallery.title, planes["mean"]), Cell(kind, values if values.any() else None, "zero")]


def _sample_grid(galleries: list[Gallery], name: str, source: str) -> Grid:
    """Lay out one test image: a row for its annotators, and one for each method's aleatoric map and samples."""
    first = galleries[0]
    scoring = first.task.scoring
    truth = first.truth(name)
    image = Cell("image", thumbnail(first.items[name]["image"], truth.size))
    rows = in_rows([image, *annotator_cells(truth, scoring)], PER_ROW + 1)
    for gallery in galleries:
        aleatoric = thumbnail(gallery.planes(name, truth.size)["aleatoric"], truth.size)
        samples = sample_cells(gallery.items[name]["samples"][:PER_ROW], scoring, truth.values[0])
        rows.append([Cell(gallery.title, aleatoric), *samples])
    caption = f"Whole samples in {first.task.reporting.title}. {source}. Image {name} of {first.about['dataset']}."
    return Grid(rows, f"aleatoric ({scoring.unit})", caption, first.legend, title_every_row=True)
