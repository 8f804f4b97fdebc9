"""Which predictions should a person check? A list, worst first, and a contact sheet of its top."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.images import resize
from denseuq.files import inert
from denseuq.report.canvas import Cell, Grid
from denseuq.report.panels import outlined
from denseuq.report.review_table import BY_DICE, ReviewTable, Row
from denseuq.report.samples import in_rows
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in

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

    def _row(self, entry: Entry) -> Row:
        row: Row = {"image": inert(entry.name), "score": f"{entry.score:.6g}", "scored_by": self.scored_by}
        row["unfamiliar"] = "" if entry.unfamiliar is None else str(int(entry.unfamiliar))
        if self.scored_by == BY_DICE:
            row[BY_DICE] = f"{1 - entry.score:.4f}"
        return row

    def write(self, table: Path, sheet: Path) -> None:
        by_dice = self.scored_by == BY_DICE
        ReviewTable.read(table).updated(list(map(self._row, self.ranked))).write(table)

        cells: list[Cell] = []
        has_a_map = any(pictures[-1].any() for _, pictures in self._worst)
        for rank, ((name, score, unfamiliar), pictures) in enumerate(self._worst, 1):
            notes = [
                f"expected Dice {1 - score:.2f}" if by_dice else f"{score:.3g}",
                *["unfamiliar"] * bool(unfamiliar),
            ]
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
