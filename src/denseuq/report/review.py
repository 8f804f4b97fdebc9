"""Which predictions should a person check? A list, worst first, and a contact sheet of its top."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from denseuq.data.images import resize
from denseuq.files import csv_text, inert, write_text
from denseuq.report.panels import Cell, draw_grid
from denseuq.tasks.scoring import Legend

COLUMNS = ("rank", "image", "score", "scored_by")
ON_THE_SHEET, PER_ROW, CELL_SIZE, LONGEST_TITLE = 24, 3, (180, 240), 40


@dataclass
class Review:
    scored_by: str
    unit: str
    legend: Legend = ()
    scores: list[tuple[float, str]] = field(default_factory=list)
    _worst: list[tuple[float, str, list[np.ndarray]]] = field(default_factory=list)

    def add(self, name: str, score: float, *pictures: np.ndarray) -> None:
        """`pictures` are the image, the prediction and the total map."""
        self.scores.append((score, name))
        self._worst.append((score, name, [_framed(picture) for picture in pictures]))
        self._worst = sorted(self._worst, key=lambda entry: (-entry[0], entry[1]))[:ON_THE_SHEET]

    def write(self, table: Path, sheet: Path) -> None:
        ranked = enumerate(sorted(self.scores, key=lambda entry: (-entry[0], entry[1])), 1)
        lines = [[rank, inert(name), f"{score:.6g}", self.scored_by] for rank, (score, name) in ranked]
        write_text(table, csv_text([COLUMNS, *lines]))

        cells = [
            Cell(title, pixels)
            for rank, (score, name, pictures) in enumerate(self._worst, 1)
            for title, pixels in zip(("", f"{rank}. {_shortened(name)} ({score:.3g})", ""), pictures, strict=True)
        ]
        rows = [cells[start : start + 3 * PER_ROW] for start in range(0, len(cells), 3 * PER_ROW)]
        caption = (
            f"The first {len(self._worst)} of {len(self.scores)} by {self.scored_by}: image, prediction, total map."
        )
        draw_grid(sheet, rows, self.unit, caption, self.legend, title_every_row=True)


def _shortened(path: str) -> str:
    name = Path(path).stem
    return name if len(name) <= LONGEST_TITLE else "…" + name[1 - LONGEST_TITLE :]


def _framed(picture: np.ndarray) -> np.ndarray:
    scale = min(cell / side for cell, side in zip(CELL_SIZE, picture.shape, strict=False))
    return resize(picture, tuple(max(1, round(side * scale)) for side in picture.shape[:2]))
