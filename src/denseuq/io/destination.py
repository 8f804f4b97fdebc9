"""The folder that `predict` and `decompose` write to: what lies where, and what must not be written over.

`predict` and `decompose` write these files. A later call replaces its own earlier prediction of an image, and never
writes over any other file.

File | It holds:
    `<stem>.npz`: The arrays of the prediction.
    `<stem>.png`: The prediction as a picture, except for a volume. A depth has 16 bits, at the scale of the run's
        training data.
    `binary_masks/<stem>.png`: For masks, 255 where the prediction is above 0.5, and 0 elsewhere.
    `panels/<stem>.png`: A picture of the prediction and its maps. For a volume, it shows the slice with the largest
        total in each of three planes.
    `review.csv`: The cases, with the likeliest mistakes first.
    `review/sheet.png`: A picture of the first of those.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.findings import Findings
from denseuq.data.images import write_image
from denseuq.data.modalities import ImageFiles
from denseuq.data.pairs import normalised
from denseuq.data.scans import write_scan
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.files import atomic, remove
from denseuq.io.arrays import add_notes, write_rounded
from denseuq.io.scan_files import scan_makers, scan_name, scan_places
from denseuq.io.sources import (
    IMAGE_NOTE,
    LEFT_OUT_NOTE,
    SCANS_NOTE,
    digest_of_file,
    is_prediction_of,
    notes_of,
    was_written_with,
)
from denseuq.io.storage import ChosenMaps
from denseuq.planes import Make
from denseuq.report.canvas import Cell
from denseuq.report.panels import annotator_cells, in_rows, panel, sample_cells
from denseuq.report.review import RankedImage, Review, ReviewTable
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import Maps, Origin, planes_of, prediction_in
from denseuq.work import grouped


class Files(NamedTuple):
    """The files of one image."""

    arrays: Path
    prediction: Path
    panel: Path
    binary_mask: Path
    scans: tuple[Path, ...]  # every place that a volume or a raster of this image may take

    @property
    def every(self) -> tuple[Path, ...]:
        return self.arrays, self.prediction, self.panel, self.binary_mask, *self.scans


@dataclass(frozen=True)
class Destination:
    folder: Path
    scoring: Scoring
    with_panels: bool = True
    chosen: ChosenMaps = ChosenMaps()  # noqa: RUF009

    @property
    def review_table(self) -> Path:
        return self.folder / "review.csv"

    @property
    def review_sheet(self) -> Path:
        """Return the sheet's place, where no image's name can meet it and `denseuq score` does not look."""
        return self.folder / "review" / "sheet.png"

    def files_of(self, image: ImageFiles) -> Files:
        out = self.folder
        picture = f"{image.stem}.png"
        name = scan_name(image.stem, image.path)
        scans = tuple(out / place for place in scan_places(name)) if name else ()
        arrays = out / f"{image.stem}.npz"
        return Files(arrays, out / picture, out / "panels" / picture, out / "binary_masks" / picture, scans)

    def require_free(self, images: Sequence[ImageFiles]) -> None:
        """Raise if predicting these images would write over anything but their own earlier predictions."""
        if self.folder.is_file():
            raise InputError(f"{self.folder}: is a file; name a folder to write to")
        inputs = {path.resolve() for image in images for path in image.files}
        findings = Findings()
        for image in images:
            files = self.files_of(image)
            if inputs & {file.resolve() for file in (*files.every, self.review_table, self.review_sheet)}:
                findings.problem(image.path, "its prediction would overwrite an input; give another --out")
            elif taken := _first_foreign(files, image.path):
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
        priority = self.scoring.review_priority(planes_of(uncalibrated), queue.scored_by, uncalibrated.origin.valid)
        return RankedImage(name, priority, uncalibrated.is_unfamiliar)

    def remove_the_earlier_review(self) -> None:
        """Remove the list and the sheet, which would pass for those of the new predictions. A list with notes stays."""
        remove(self.review_sheet)  # first, since the table marks it as ours
        if not ReviewTable.read(self.review_table).note_titles:
            remove(self.review_table)

    def write(
        self,
        image: ImageFiles,
        pixels: np.ndarray | None,
        maps: Maps[np.ndarray],
        samples: np.ndarray | None = None,
        target: Target | None = None,
    ) -> None:
        """Write one case's files. An image's panel shows any samples, below the annotators of any target."""
        files = self.files_of(image)
        notes = notes_of(maps.source, image.path)
        predicted = prediction_in(planes_of(maps))
        is_flat = maps.origin.axes == 2
        # They take their names only once all are whole, and in reverse, since the later ones mark the others as ours.
        with ExitStack() as stack, ThreadPoolExecutor(1) as beside:
            scans = {}
            if files.scans and maps.origin.geometry:
                for place, make in scan_makers(files.scans[0].name, maps, self.chosen).items():
                    unfinished = stack.enter_context(atomic(self.folder / place))
                    scans[place.as_posix()] = beside.submit(_write_with_digest, unfinished, make, maps.origin)
            if is_flat and (mask := self.scoring.binary_mask(predicted)) is not None:
                write_image(stack.enter_context(atomic(files.binary_mask)), mask, notes)
            if self.with_panels:
                rows = self._further_rows(predicted, samples, target) if is_flat else []
                panel([(pixels, maps)], self.scoring, rows, samples).save(stack.enter_context(atomic(files.panel)))
            arrays = stack.enter_context(atomic(files.arrays))
            write_rounded(arrays, maps, samples, self.chosen)
            digests = {place: written.result() for place, written in scans.items()}
            left_out = self.chosen.lost_from(maps)
            add_notes(arrays, maps, {IMAGE_NOTE: notes[IMAGE_NOTE], SCANS_NOTE: digests, LEFT_OUT_NOTE: left_out})
            if is_flat:
                write_image(stack.enter_context(atomic(files.prediction)), self.scoring.to_image(predicted), notes)
            for earlier in files.panel, *files.scans:  # they would pass for this model's
                remove(earlier)

    def _further_rows(
        self, predicted: np.ndarray, samples: np.ndarray | None, target: Target | None
    ) -> list[Sequence[Cell]]:
        rows = in_rows(annotator_cells(target, self.scoring)) if target else []
        return rows if samples is None else rows + in_rows(sample_cells(samples, self.scoring, predicted))


def _write_with_digest(path: Path, make: Make, origin: Origin) -> str:
    write_scan(path, make(), origin.geometry, origin.valid)
    return digest_of_file(path)


def _first_foreign(files: Files, image: Path) -> Path | None:
    """Return a file that is no earlier prediction of the image.

    The prediction's picture vouches for the arrays and the panel, and in a volume, which has none, the arrays do.
    """
    voucher = files.prediction if files.prediction.exists() else files.arrays
    for file in filter(Path.exists, files.every):
        if file in files.scans:
            # A reviewer may have corrected the classes in place.
            is_ours = was_written_with(files.arrays, file)
        else:
            is_ours = is_prediction_of(file if file == files.binary_mask else voucher, image)
        if not is_ours:
            return file
    return None


def drop_duplicate_stems(images: Sequence[ImageFiles]) -> tuple[list[ImageFiles], list[str]]:
    """Return the images whose stems are unique, in any case, and a message for each stem that is not."""
    groups = grouped(images, lambda image: normalised(image.stem).casefold()).values()
    problems = [
        f"{' and '.join(str(image.path) for image in group)} would both be written as {group[0].stem}.npz; rename one"
        for group in groups
        if len(group) > 1
    ]
    return [group[0] for group in groups if len(group) == 1], problems
