"""A review lists the predictions that a person should check, worst first, with a contact sheet of its top."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.data.images import resize
from denseuq.files import inert
from denseuq.report.canvas import Cell, Grid, scaled
from denseuq.report.panels import in_rows, outlined
from denseuq.report.review_table import BY_DICE, ReviewTable, Row
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in

ON_THE_SHEET = 24
IMAGES_PER_ROW = 3
CELL_HEIGHT, CELL_WIDTH = 180, 240
LONGEST_TITLE = 40


class RankedImage(NamedTuple):
    name: str
    score: float  # higher is worse: under `BY_DICE`, 1 less the expected Dice
    unfamiliar: bool | None = None  # None for a run that has no novelty

    def sort_key(self) -> tuple[float, str]:
        return -self.score, self.name


@dataclass
class Review:
    """Collects each image's score, and keeps pictures only of the worst."""

    scored_by: str
    scoring: Scoring
    entries: list[RankedImage] = field(default_factory=list)
    _shown_map: str = "total"
    _worst: list[tuple[RankedImage, list[np.ndarray]]] = field(default_factory=list)

    @property
    def ranked(self) -> list[RankedImage]:
        return sorted(self.entries, key=RankedImage.sort_key)

    def add(self, entry: RankedImage, image: np.ndarray, maps: Maps[np.ndarray]) -> None:
        """Add an image to the list, and to the sheet if it is among the worst so far."""
        self.entries.append(entry)
        if len(self._worst) == ON_THE_SHEET and entry.sort_key() > self._worst[-1][0].sort_key():
            return
        self._shown_map = "total" if maps.relative is None else "relative"
        predicted = prediction_in(planes_of(maps))
        photograph = outlined(_fit_to_cell(image), self.scoring.segments(predicted))
        others = self.scoring.to_display(predicted, predicted), getattr(maps, self._shown_map)
        self._worst.append((entry, [photograph, *map(_fit_to_cell, others)]))
        self._worst = sorted(self._worst, key=lambda shown: shown[0].sort_key())[:ON_THE_SHEET]

    def _row(self, entry: RankedImage) -> Row:
        row: Row = {"image": inert(entry.name), "score": f"{entry.score:.6g}", "scored_by": self.scored_by}
        row["unfamiliar"] = "" if entry.unfamiliar is None else str(int(entry.unfamiliar))
        if self.scored_by == BY_DICE:
            row[BY_DICE] = f"{1 - entry.score:.4f}"
        return row

    def write(self, table: Path, sheet: Path) -> None:
        """Write the list to `table`, keeping any notes in it, and the pictures of the worst to `sheet`."""
        ReviewTable.read(table).updated(list(map(self._row, self.ranked))).write(table)
        has_a_map = any(pictures[-1].any() for _, pictures in self._worst)
        cells: list[Cell] = []
        for rank, (entry, (image, prediction, plane)) in enumerate(self._worst, 1):
            notes = f"expected Dice {1 - entry.score:.2f}" if self.scored_by == BY_DICE else f"{entry.score:.3g}"
            if entry.unfamiliar:
                notes += ", unfamiliar"
            cells += [Cell("", image), Cell(f"{rank}. {_shortened(entry.name)} ({notes})", prediction)]
            if has_a_map:
                cells.append(Cell("", plane))
        rows = in_rows(cells, IMAGES_PER_ROW * len(cells) // len(self._worst))
        contents = f"image, prediction, {self._shown_map} map" if has_a_map else "image, prediction"
        caption = f"The first {len(self._worst)} of {len(self.entries)} by {self.scored_by}: {contents}."
        unit = "share of the depth" if self._shown_map == "relative" else self.scoring.unit
        Grid(rows, unit, caption, self.scoring.legend(), title_every_row=True).save(sheet)


def _shortened(path: str) -> str:
    name = Path(path).stem
    return name if len(name) <= LONGEST_TITLE else "…" + name[1 - LONGEST_TITLE :]


def _fit_to_cell(picture: np.ndarray) -> np.ndarray:
    return resize(picture, scaled(picture.shape, min(CELL_HEIGHT / picture.shape[0], CELL_WIDTH / picture.shape[1])))
