"""The paper's Figs. 3-8: for a fixed gallery of test images, each method's prediction beside one of its maps."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.data.store import Store
from denseuq.files import atomic
from denseuq.report.panels import Cell, draw_grid, thumbnail
from denseuq.report.paper import FIGURE_NUMBERS, TASK_TITLES
from denseuq.report.results import grouped
from denseuq.tasks import scoring_of
from denseuq.uncertainty.maps import unpack_maps


@dataclass(frozen=True)
class Gallery:
    about: dict[str, Any]
    items: dict[str, dict[str, np.ndarray]]
    outdated: bool


def draw_figures(gallery_files: Mapping[str, Path], params: Mapping[str, Any], folder: Path) -> None:
    galleries = [_read(path, job in params["outdated"]) for job, path in gallery_files.items()]
    galleries.sort(key=lambda g: (params["methods"].index(g.about["method"]), g.outdated, g.about["seed"]))
    with atomic(folder) as partial:
        for (task, dataset), group in grouped(galleries, lambda g: (g.about["task"], g.about["dataset"])).items():
            shown = [runs[0] for runs in grouped(group, lambda g: g.about["method"]).values()]
            seeds = ", ".join(sorted({str(gallery.about["seed"]) for gallery in shown}))
            for kind, number in FIGURE_NUMBERS[task].items():
                caption = (
                    f"After Fig. {number}: {kind} uncertainty in {TASK_TITLES[task]}. Study {params['study']}, "
                    f"seed {seeds}. Images of {dataset}, chosen by a hash of their names."
                )
                path, label = partial / f"fig{number}_{task}_{kind}_{dataset}.png", scoring_of(task).UNIT
                draw_grid(path, _rows(shown, kind), f"{kind} uncertainty ({label})", caption)


def _read(path: Path, outdated: bool) -> Gallery:
    with Store(path, "gallery") as store:
        return Gallery(store.header["about"], {name: store[place] for place, name in enumerate(store.names)}, outdated)


def _rows(galleries: list[Gallery], kind: str) -> list[list[Cell]]:
    rows = []
    for name, item in min(galleries, key=lambda gallery: gallery.outdated).items.items():
        image, target = (thumbnail(item[key], item["target"].shape) for key in ("image", "target"))
        cells = [cell for gallery in galleries for cell in _cells(gallery, name, kind, image.shape[:2])]
        rows.append([Cell("image", image), Cell("truth", target), *cells])
    return rows


def _cells(gallery: Gallery, name: str, kind: str, size: tuple[int, ...]) -> list[Cell]:
    method, scoring = gallery.about["method"], scoring_of(gallery.about["task"])
    titles = method + (" (outdated)" if gallery.outdated else ""), f"{method}: {kind}"
    if name not in gallery.items:
        return [Cell(title, None, "not in its gallery") for title in titles]
    maps = scoring.resize_maps(unpack_maps(gallery.items[name]), size)
    values = getattr(maps, kind)
    return [
        Cell(titles[0], scoring.to_image(maps.mean)),
        Cell(titles[1], values if values.any() else None, "zero"),
    ]
