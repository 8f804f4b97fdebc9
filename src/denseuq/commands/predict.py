"""denseuq predict: maps, a prediction and a picture for each image, and a list of those to check."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from denseuq.commands.annotations import Annotations
from denseuq.commands.arrays import Arrays, write_arrays
from denseuq.commands.destination import Destination, mark_in, mark_of, with_names_of_their_own
from denseuq.commands.makers import notes_of, warn_of_a_mixture
from denseuq.config.labels import Window
from denseuq.data.findings import Findings, messages, readable
from denseuq.data.images import read_image, write_image
from denseuq.data.listing import find_images
from denseuq.data.pixels import MOST_VALUES
from denseuq.engine.estimator import Estimator, Picture
from denseuq.engine.runs import read_description
from denseuq.errors import FileError, InputError
from denseuq.files import atomic, remove
from denseuq.report.panels import Cell, panel, save_figure
from denseuq.report.review import BY_DICE, Entry, Review
from denseuq.report.samples import annotator_cells, in_rows, sample_cells
from denseuq.tasks.guarantee import GuaranteeInUse, as_guarantee
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import MOST_SAMPLES, Maker, Maps, planes_of, prediction_in, sets_of
from denseuq.work import progress

log = logging.getLogger(__name__)


def predict(
    run: Path,
    sources: list[Path],
    out: Path,
    seed: int,
    depth_scale: float | None = None,
    calibrator: str | None = None,
    samples: int | None = None,
    guarantee: Path | None = None,
) -> tuple[int, list[str]]:
    """The number of images done, and a message for each source that could not be read."""
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}, not {samples}")
    findings, destination = Findings(), Destination(out)
    windows = find_images(sources, findings)
    destination.require_free(list(windows))
    images, clashes = with_names_of_their_own(list(windows))
    estimator, task = Estimator.of_run(run), read_description(run).task(depth_scale)
    if calibrator is not None:
        estimator.calibration.require(calibrator)
    scoring, review = task.scoring, review_of(estimator)
    model, scale = estimator.name_with(calibrator), estimator.scale_with(calibrator)
    use = GuaranteeInUse(as_guarantee(guarantee), task) if guarantee else None
    if use:
        use.note(model)
        log.info(use.guarantee.promise)
    annotations = Annotations(sources if samples else [], task)

    def write(path: Path, window: Window | None) -> None:
        pixels = read_image(path, window, findings)
        if pixels[..., 0].size * task.channels > MOST_VALUES:
            raise FileError(path, f"its pixels times {task.channels} classes exceed {MOST_VALUES:,}; scale it down")
        if samples and pixels[..., 0].size * samples > MOST_VALUES:
            raise FileError(path, f"its pixels times {samples} samples exceed {MOST_VALUES:,}; ask for fewer")
        ((picture, maps),) = estimator.maps([Picture(readable(str(path)), pixels)], seed)
        drawn = estimator.samples(picture, samples, seed) if samples else None
        entry = review_entry(picture.name, maps, scoring, review.scored_by)  # which was chosen on uncalibrated maps
        maps = estimator.calibrated(maps, calibrator)
        maker = Maker(model, estimator.has_seen(picture), maps.is_unfamiliar)
        if use:
            use.note(model, maps.is_unfamiliar)
            maps = replace(maps, **use.sets_for(planes_of(maps)))
        predicted, rows = prediction_in(planes_of(maps)), list[Sequence[Cell]]()
        if drawn is not None:
            target = annotations.of(path)
            rows += in_rows(annotator_cells(target, scoring)) if target else []
            rows += in_rows(sample_cells(drawn, scoring, predicted))
        # They take their names only once all are whole, the prediction first, since it marks the others as ours.
        with ExitStack() as stack:
            files, notes = destination.of(path), mark_of(path) | notes_of(maker)
            if (mask := scoring.binary_mask(predicted)) is not None:
                write_image(stack.enter_context(atomic(files.binary_mask)), mask, notes)
            arrays = Arrays(planes_of(maps) | sets_of(maps), scale, window, drawn)
            write_arrays(stack.enter_context(atomic(files.arrays)), arrays, task.name, maker)
            save_figure(panel([(pixels, maps)], scoring, rows), stack.enter_context(atomic(files.panel)))
            write_image(stack.enter_context(atomic(files.prediction)), scoring.to_image(predicted), notes)
            # After a stop, an earlier list would pass for this model's. The table goes last: it marks the sheet.
            for earlier in reversed(destination.review):
                remove(earlier)
        review.add(entry, pixels, maps)

    for path in progress(images, "predicting", len(images), announce=len(images) > 20):
        with findings.noting():
            write(path, windows[path] or estimator.window)
    for warning in *messages(findings.warnings), *(use.doubts() if use else ()):
        log.warning(warning)
    if unfamiliar := sum(bool(entry.unfamiliar) for entry in review.entries):
        log.warning(
            "%d of %d images are unlike the training images, where one in twenty is to be expected. Their predictions "
            "and maps deserve less trust; review.csv marks them as unfamiliar",
            *(unfamiliar, len(review.entries)),
        )
    if review.entries:
        review.write(*destination.review)
        warn_of_a_mixture(path for path in sorted(out.glob("*.png")) if mark_in(path))
    return len(review.entries), messages(findings.problems) + clashes


def review_of(estimator: Estimator) -> Review:
    scoring = estimator.model.task.scoring
    return Review((estimator.calibration.review_score or "total_mean") if scoring.review_score else BY_DICE, scoring)


def review_entry(name: str, maps: Maps[np.ndarray], scoring: Scoring, scored_by: str) -> Entry:
    return Entry(name, scoring.review_priority(planes_of(maps), scored_by), maps.is_unfamiliar)
