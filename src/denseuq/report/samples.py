"""Whole samples are shown beside what the annotators drew."""

from collections.abc import Sequence

import numpy as np

from denseuq.data.target import Target
from denseuq.report.canvas import Cell
from denseuq.report.panels import thumbnail
from denseuq.tasks.scoring import Scoring

PER_ROW = 8
MOST_SHOWN = 16


def sample_cells(samples: np.ndarray, scoring: Scoring, like: np.ndarray) -> list[Cell]:
    pictures = (thumbnail(scoring.to_display(sample, like), sample.shape) for sample in samples[:MOST_SHOWN])
    return [Cell(f"sample {number}", picture) for number, picture in enumerate(pictures, 1)]


def annotator_cells(target: Target, scoring: Scoring) -> list[Cell]:
    pictures = (thumbnail(scoring.target_display(own), target.size) for own in target.each()[:MOST_SHOWN])
    return [Cell(f"annotator {number}", picture) for number, picture in enumerate(pictures, 1)]


def in_rows(cells: Sequence[Cell], length: int = PER_ROW) -> list[Sequence[Cell]]:
    return [cells[start : start + length] for start in range(0, len(cells), length)]
