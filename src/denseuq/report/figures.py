"""The paper's Figs. 3-16: for a fixed gallery of test images, each method's prediction beside one of its maps."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.files import atomic
from denseuq.report.columns import TASKS
from denseuq.report.families import COMPARED, COMPARISON_FIGURES, FAMILIES
from denseuq.report.galleries import Gallery, read_galleries
from denseuq.report.panels import Cell, draw_grid, thumbnail
from denseuq.tasks import scoring_of
from denseuq.uncertainty.maps import unpack_maps


def draw_figures(gallery_files: Mapping[str, Path], params: Mapping[str, Any], folder: Path) -> None:
    groups = read_galleries(gallery_files, params)
    with atomic(folder) as partial:
        partial.mkdir()
        for (task, dataset, variant), firsts in groups.items():
            suffix = f"_{variant}" if sum(key[:2] == (task, dataset) for key in groups) > 1 else ""
            for name, number, kind, shown in _figures(task, firsts):
                seeds = ", ".join(sorted({str(gallery.about["seed"]) for gallery in shown}))
                caption = (
                    f"{f'After Fig. {number}: ' if number else ''}{kind} uncertainty in {TASKS[task].title}.\n"
                    f"Study {params['study']}, {variant}, seed {seeds}. "
                    f"Images of {dataset}, chosen by a hash of their names."
                )
                label = "noise head's output" if kind == "noise" else f"{kind} ({scoring_of(task).UNIT})"
                path = partial / f"{f'fig{number}' if number else name}_{task}_{kind}_{dataset}{suffix}.png"
                draw_grid(path, _rows(shown, kind), label, caption)


def _figures(task: str, galleries: list[Gallery]) -> Iterator[tuple[str, int | None, str, list[Gallery]]]:
    """The family, the paper's number if it has one, the map, and the methods of each figure."""
    for family in FAMILIES:
        for kind in family.maps:
            members = [g for g in galleries if family.holds(g.about["kinds"])]
            if shown := [g for g in members if kind != "noise" or "noise" in g.about["kinds"]]:
                yield family.name, family.figure_number(task, kind), kind, shown
    if len(pair := [g for g in galleries if g.about["method"] in COMPARED]) == len(COMPARED):
        yield "comparison", COMPARISON_FIGURES.get(task), "total", pair


def _rows(galleries: list[Gallery], kind: str) -> list[list[Cell]]:
    rows = []
    for name, item in min(galleries, key=lambda gallery: gallery.outdated).items.items():
        truth = item["target"]
        shown = item["image"], scoring_of(galleries[0].about["task"]).to_display(truth, truth)
        image, target = (thumbnail(pixels, truth.shape) for pixels in shown)
        cells = [cell for gallery in galleries for cell in _cells(gallery, name, kind, image.shape[:2], truth)]
        rows.append([Cell("image", image), Cell("truth", target), *cells])
    return rows


def _cells(gallery: Gallery, name: str, kind: str, size: tuple[int, ...], truth: np.ndarray) -> list[Cell]:
    method, scoring = gallery.about["method"], scoring_of(gallery.about["task"])
    titles = method + (" (outdated)" if gallery.outdated else ""), kind
    if name not in gallery.items:
        return [Cell(title, None, "not in its gallery") for title in titles]
    maps = scoring.resize_maps(unpack_maps(gallery.items[name]), size)
    values = maps.aleatoric - maps.latent if kind == "aleatoric-latent" else getattr(maps, kind)
    return [
        Cell(titles[0], scoring.to_display(maps.mean, truth)),
        Cell(titles[1], values if values.any() else None, "zero"),
    ]
