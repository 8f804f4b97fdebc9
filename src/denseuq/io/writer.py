"""The files that `denseuq predict` writes for one image."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from denseuq.config.labels import Window
from denseuq.data.images import write_image
from denseuq.files import atomic, remove
from denseuq.io.annotations import Annotations
from denseuq.io.arrays import Arrays, write_arrays
from denseuq.io.destination import Destination, mark_of
from denseuq.io.makers import notes_of
from denseuq.report.canvas import Cell
from denseuq.report.panels import panel
from denseuq.report.samples import annotator_cells, in_rows, sample_cells
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, PredictionSource, planes_of, prediction_in, sets_of


@dataclass(frozen=True)
class Writer:
    destination: Destination
    task: Task
    scale: float | None  # the variance that counts as wholly uncertain
    annotations: Annotations
    panels: bool

    def write(
        self,
        path: Path,
        pixels: np.ndarray,
        maps: Maps[np.ndarray],
        samples: np.ndarray | None,
        maker: PredictionSource,
        window: Window | None,
    ) -> None:
        scoring, predicted = self.task.scoring, prediction_in(planes_of(maps))
        files, notes = self.destination.of(path), mark_of(path) | notes_of(maker)
        # They take their names only once all are whole, the prediction first, since it marks the others as ours.
        with ExitStack() as stack:
            if (mask := scoring.binary_mask(predicted)) is not None:
                write_image(stack.enter_context(atomic(files.binary_mask)), mask, notes)
            arrays = Arrays(planes_of(maps) | sets_of(maps), self.scale, window, samples)
            write_arrays(stack.enter_context(atomic(files.arrays)), arrays, self.task.name, maker)
            if self.panels:
                rows = [] if samples is None else self._rows_of_samples(path, samples, predicted)
                panel([(pixels, maps)], scoring, rows).save(stack.enter_context(atomic(files.panel)))
            write_image(stack.enter_context(atomic(files.prediction)), scoring.to_image(predicted), notes)
            remove(files.panel)  # an earlier one would pass for this model's

    def _rows_of_samples(self, path: Path, samples: np.ndarray, predicted: np.ndarray) -> list[Sequence[Cell]]:
        scoring, target = self.task.scoring, self.annotations.of(path)
        of_annotators = in_rows(annotator_cells(target, scoring)) if target else []
        return of_annotators + in_rows(sample_cells(samples, scoring, predicted))
