"""Whole samples beside what the annotators drew."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denseuq.data.target import Target
from denseuq.report.galleries import Gallery
from denseuq.report.panels import Cell, draw_grid, thumbnail
from denseuq.tasks.scoring import Scoring

PER_ROW, MOST_SHOWN = 8, 16


def sample_cells(samples: np.ndarray, scoring: Scoring, like: np.ndarray) -> list[Cell]:
    pictures = (thumbnail(scoring.to_display(sample, like), sample.shape) for sample in samples[:MOST_SHOWN])
    return [Cell(f"sample {number}", picture) for number, picture in enumerate(pictures, 1)]


def annotator_cells(target: Target, scoring: Scoring) -> list[Cell]:
    pictures = (thumbnail(scoring.target_display(own), target.size) for own in target.each()[:MOST_SHOWN])
    return [Cell(f"annotator {number}", picture) for number, picture in enumerate(pictures, 1)]


def in_rows(cells: Sequence[Cell], length: int = PER_ROW) -> list[Sequence[Cell]]:
    return [cells[start : start + length] for start in range(0, len(cells), length)]


def draw_samples(path: Path, galleries: Sequence[Gallery], name: str, caption: str) -> None:
    """One test image: a row for its annotators, and one for each method's samples and aleatoric map."""
    first = galleries[0]
    scoring, truth = first.task.scoring, first.truth(name)
    image = Cell("image", thumbnail(first.items[name]["image"], truth.size))
    rows = in_rows([image, *annotator_cells(truth, scoring)], PER_ROW + 1)
    for gallery in galleries:
        aleatoric = thumbnail(gallery.shown(name, truth.size)["aleatoric"], truth.size)
        samples = sample_cells(gallery.items[name]["samples"][:PER_ROW], scoring, truth.values[0])
        rows.append([Cell(gallery.about["method"] + " (outdated)" * gallery.outdated, aleatoric), *samples])
    draw_grid(path, rows, f"aleatoric ({scoring.unit})", caption, first.legend, title_every_row=True)
