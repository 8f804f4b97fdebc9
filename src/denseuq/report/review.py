"""Which predictions should a person check? A list, worst first, and a contact sheet of its top."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.images import resize
from denseuq.files import csv_text, inert, write_text
from denseuq.report.panels import Cell, draw_grid
from denseuq.tasks.scoring import Legend
from denseuq.uncertainty.maps import Maps

COLUMNS = ("rank", "image", "score", "scored_by")  # the first, by which a list is known as ours
BY_DICE = "expected_dice"
ON_THE_SHEET, PER_ROW, CELL_SIZE, LONGEST_TITLE = 24, 3, (180, 240), 40


class Entry(NamedTuple):
    name: str
    score: float  # higher is worse: under `BY_DICE`, 1 less the expected Dice
    unfamiliar: bool | None = None  # None for a run that has no novelty

    def place(self) -> tuple[float, str]:
        return -self.score, self.name


@dataclass
class Review:
    scored_by: str
    unit: str
    legend: Legend = ()
    shown_map: str = "total"
    entries: list[Entry] = field(default_factory=list)
    _worst: list[tuple[Entry, list[np.ndarray]]] = field(default_factory=list)

    def add(self, entry: Entry, image: np.ndarray, prediction: np.ndarray, maps: Maps[np.ndarray]) -> None:
        if maps.relative is not None:
            self.shown_map, self.unit = "relative", "share of the depth"
        pictures = image, prediction, getattr(maps, self.shown_map)
        self.entries.append(entry)
        self._worst.append((entry, [_framed(picture) for picture in pictures]))
        self._worst = sorted(self._worst, key=lambda shown: shown[0].place())[:ON_THE_SHEET]

    def write(self, table: Path, sheet: Path) -> None:
        by_dice = self.scored_by == BY_DICE
        lines: list[list[object]] = [[*COLUMNS, *[BY_DICE] * by_dice, "unfamiliar"]]
        for rank, (name, score, unfamiliar) in enumerate(sorted(self.entries, key=Entry.place), 1):
            dice, flag = [f"{1 - score:.4f}"] * by_dice, "" if unfamiliar is None else int(unfamiliar)
            lines.append([rank, inert(name), f"{score:.6g}", self.scored_by, *dice, flag])
        write_text(table, csv_text(lines))

        cells: list[Cell] = []
        for rank, ((name, score, unfamiliar), pictures) in enumerate(self._worst, 1):
            notes = [f"Dice {1 - score:.2f}" if by_dice else f"{score:.3g}", *["unfamiliar"] * bool(unfamiliar)]
            cells += map(Cell, ("", f"{rank}. {_shortened(name)} ({', '.join(notes)})", ""), pictures)
        rows = [cells[start : start + 3 * PER_ROW] for start in range(0, len(cells), 3 * PER_ROW)]
        counted = f"The first {len(self._worst)} of {len(self.entries)} by {self.scored_by}"
        caption = f"{counted}: image, prediction, {self.shown_map} map."
        draw_grid(sheet, rows, self.unit, caption, self.legend, title_every_row=True)


def _shortened(path: str) -> str:
    name = Path(path).stem
    return name if len(name) <= LONGEST_TITLE else "…" + name[1 - LONGEST_TITLE :]


def _framed(picture: np.ndarray) -> np.ndarray:
    scale = min(cell / side for cell, side in zip(CELL_SIZE, picture.shape, strict=False))
    return resize(picture, tuple(max(1, round(side * scale)) for side in picture.shape[:2]))
