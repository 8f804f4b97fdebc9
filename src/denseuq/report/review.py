"""Which predictions should a person check? A list, worst first, and a contact sheet of its top."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.images import resize
from denseuq.files import csv_text, inert, write_text
from denseuq.report.canvas import Cell, Grid
from denseuq.report.panels import outlined
from denseuq.report.samples import in_rows
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in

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
    scoring: Scoring
    entries: list[Entry] = field(default_factory=list)
    _shown_map: str = "total"
    _worst: list[tuple[Entry, list[np.ndarray]]] = field(default_factory=list)

    @property
    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=Entry.place)

    def add(self, entry: Entry, image: np.ndarray, maps: Maps[np.ndarray]) -> None:
        self.entries.append(entry)
        if len(self._worst) == ON_THE_SHEET and entry.place() > self._worst[-1][0].place():
            return
        self._shown_map = "total" if maps.relative is None else "relative"
        predicted = prediction_in(planes_of(maps))
        photograph = outlined(_framed(image), self.scoring.segments(predicted))
        others = self.scoring.to_display(predicted, predicted), getattr(maps, self._shown_map)
        self._worst.append((entry, [photograph, *map(_framed, others)]))
        self._worst = sorted(self._worst, key=lambda shown: shown[0].place())[:ON_THE_SHEET]

    def write(self, table: Path, sheet: Path) -> None:
        by_dice = self.scored_by == BY_DICE
        lines: list[list[object]] = [[*COLUMNS, *[BY_DICE] * by_dice, "unfamiliar"]]
        for rank, (name, score, unfamiliar) in enumerate(self.ranked, 1):
            dice, flag = [f"{1 - score:.4f}"] * by_dice, "" if unfamiliar is None else int(unfamiliar)
            lines.append([rank, inert(name), f"{score:.6g}", self.scored_by, *dice, flag])
        write_text(table, csv_text(lines))

        cells: list[Cell] = []
        has_a_map = any(pictures[-1].any() for _, pictures in self._worst)
        for rank, ((name, score, unfamiliar), pictures) in enumerate(self._worst, 1):
            notes = [f"Dice {1 - score:.2f}" if by_dice else f"{score:.3g}", *["unfamiliar"] * bool(unfamiliar)]
            titles = "", f"{rank}. {_shortened(name)} ({', '.join(notes)})", ""
            cells += map(Cell, titles, pictures if has_a_map else pictures[:-1])
        rows = in_rows(cells, PER_ROW * len(cells) // len(self._worst))
        counted = f"The first {len(self._worst)} of {len(self.entries)} by {self.scored_by}"
        caption = f"{counted}: image, prediction" + f", {self._shown_map} map" * has_a_map + "."
        unit = "share of the depth" if self._shown_map == "relative" else self.scoring.unit
        Grid(rows, unit, caption, self.scoring.legend(), title_every_row=True).save(sheet)


def _shortened(path: str) -> str:
    name = Path(path).stem
    return name if len(name) <= LONGEST_TITLE else "…" + name[1 - LONGEST_TITLE :]


def _framed(picture: np.ndarray) -> np.ndarray:
    scale = min(cell / side for cell, side in zip(CELL_SIZE, picture.shape, strict=False))
    return resize(picture, tuple(max(1, round(side * scale)) for side in picture.shape[:2]))
