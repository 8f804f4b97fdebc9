"""The folder that `denseuq predict` writes to: what lies where, and what must not be written over."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.findings import Findings
from denseuq.data.images import write_image
from denseuq.data.pairs import name_of
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.files import atomic, remove
from denseuq.io.arrays import write_maps
from denseuq.io.sources import is_prediction_of, notes_of
from denseuq.report.canvas import Cell
from denseuq.report.panels import annotator_cells, in_rows, panel, sample_cells
from denseuq.report.review import RankedImage, Review, ReviewTable
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps, planes_of, prediction_in
from denseuq.work import grouped


class Files(NamedTuple):
    """The files of one image."""

    arrays: Path
    prediction: Path
    panel: Path
    binary_mask: Path


@dataclass(frozen=True)
class Destination:
    folder: Path
    scoring: Scoring
    with_panels: bool = True

    @property
    def review_table(self) -> Path:
        return self.folder / "review.csv"

    @property
    def review_sheet(self) -> Path:
        """Return the sheet's place, where no image's name can meet it and `denseuq score` does not look."""
        return self.folder / "review" / "sheet.png"

    def files_of(self, image: Path) -> Files:
        out = self.folder
        picture = f"{image.stem}.png"
        return Files(out / f"{image.stem}.npz", out / picture, out / "panels" / picture, out / "binary_masks" / picture)

    def require_free(self, images: list[Path]) -> None:
        """Raise if predicting these images would write over anything but their own earlier predictions."""
        if self.folder.is_file():
            raise InputError(f"{self.folder}: is a file; name a folder to write to")
        inputs = {path.resolve() for path in images}
        findings = Findings()
        for path in images:
            files = self.files_of(path)
            if inputs & {file.resolve() for file in (*files, self.review_table, self.review_sheet)}:
                findings.problem(path, "its prediction would overwrite an input; give another --out")
            elif taken := _first_foreign(files, path):
                findings.problem(
                    taken, "exists, and is not an earlier prediction of the same image; give another --out"
                )
        with findings.noting():
            ReviewTable.read(self.review_table)
        if self.review_sheet.exists() and not self.review_table.exists():
            findings.problem(
                self.review_sheet, "exists, and is not as denseuq wrote it; move it, or give another --out"
            )
        findings.require_none()

    def new_queue(self, calibration: Calibration) -> Review:
        """Return an empty review queue, ordered by the score that suits this task and this run."""
        return Review(self.scoring.scored_by(calibration), self.scoring)

    def queue_entry(self, queue: Review, name: str, uncalibrated: Maps[np.ndarray]) -> RankedImage:
        """Return an image's place in the queue, whose score was chosen on uncalibrated maps."""
        priority = self.scoring.review_priority(planes_of(uncalibrated), queue.scored_by)
        return RankedImage(name, priority, uncalibrated.is_unfamiliar)

    def remove_the_earlier_review(self) -> None:
        """Remove the list and the sheet, which would pass for those of the new predictions. A list with notes stays."""
        remove(self.review_sheet)  # first, since the table marks it as ours
        if not ReviewTable.read(self.review_table).note_titles:
            remove(self.review_table)

    def write(
        self, image: Path, pixels: np.ndarray, maps: Maps[np.ndarray], samples: np.ndarray | None, target: Target | None
    ) -> None:
        """Write one image's files. The panel shows any samples, below the annotators of any target."""
        files = self.files_of(image)
        notes = notes_of(maps.source, image)
        predicted = prediction_in(planes_of(maps))
        # They take their names only once all are whole, the prediction first, since it marks the others as ours.
        with ExitStack() as stack:
            if (mask := self.scoring.binary_mask(predicted)) is not None:
                write_image(stack.enter_context(atomic(files.binary_mask)), mask, notes)
            write_maps(stack.enter_context(atomic(files.arrays)), maps, samples)
            if self.with_panels:
                rows: list[Sequence[Cell]] = in_rows(annotator_cells(target, self.scoring)) if target else []
                if samples is not None:
                    rows += in_rows(sample_cells(samples, self.scoring, predicted))
                panel([(pixels, maps)], self.scoring, rows).save(stack.enter_context(atomic(files.panel)))
            write_image(stack.enter_context(atomic(files.prediction)), self.scoring.to_image(predicted), notes)
            remove(files.panel)  # an earlier one would pass for this model's


def _first_foreign(files: Files, image: Path) -> Path | None:
    """Return a file that is no earlier prediction of the image. The prediction vouches for the arrays and the panel."""
    for file in filter(Path.exists, files):
        if not is_prediction_of(file if file == files.binary_mask else files.prediction, image):
            return file
    return None


def drop_duplicate_stems(images: list[Path]) -> tuple[list[Path], list[str]]:
    """Return the images whose stems are unique, in any case, and a message for each stem that is not."""
    groups = grouped(images, lambda path: name_of(path).casefold()).values()
    problems = [
        f"{' and '.join(map(str, group))} would both be written as {group[0].stem}.png; rename one"
        for group in groups
        if len(group) > 1
    ]
    return [group[0] for group in groups if len(group) == 1], problems
