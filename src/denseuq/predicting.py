"""denseuq predict: maps, a prediction and a picture for each image, and a list of those to check."""

import logging
import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from denseuq.data.findings import Findings, messages, readable
from denseuq.data.images import read_image
from denseuq.data.listing import find_images
from denseuq.data.pixels import MOST_VALUES, pixels_in
from denseuq.engine.description import read_description
from denseuq.engine.estimator import Estimator
from denseuq.engine.picture import Picture
from denseuq.engine.shipped import run_folder
from denseuq.errors import FileError, InputError
from denseuq.guarantees.guarantee import GuaranteeInUse, as_guarantee
from denseuq.io.annotations import Annotations
from denseuq.io.destination import Destination, drop_duplicate_stems, mark_in
from denseuq.io.makers import warn_of_a_mixture
from denseuq.io.writer import Writer
from denseuq.report.review import Entry, Review
from denseuq.report.review_table import BY_DICE
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import MOST_SAMPLES, Maps, PredictionSource, planes_of
from denseuq.work import map_within, progress, usable_cores

log = logging.getLogger(__name__)
MOST_AT_ONCE = 8


def predict(
    run: Path,
    sources: list[Path],
    out: Path,
    seed: int,
    depth_scale: float | None = None,
    calibrator: str | None = None,
    samples: int | None = None,
    guarantee: Path | None = None,
    *,
    panels: bool = True,
    precision: str = "auto",
) -> tuple[int, list[str]]:
    """The number of images done, and a message for each source that could not be read."""
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}, not {samples}")
    run, findings, destination = run_folder(run), Findings(), Destination(out)
    windows = find_images(sources, findings)
    destination.require_free(list(windows))
    images, clashes = drop_duplicate_stems(list(windows))
    estimator, task = Estimator.of_run(run, precision=precision), read_description(run).task(depth_scale)
    if calibrator is not None:
        estimator.calibration.require(calibrator)
    review, model = review_of(estimator), estimator.name_with(calibrator, seed)
    use = GuaranteeInUse(as_guarantee(guarantee), task) if guarantee else None
    if use:
        use.note(model)
        log.info(use.guarantee.promise)
    writer = Writer(
        destination, task, estimator.scale_with(calibrator), Annotations(sources if samples else [], task), panels
    )
    # Now, since a model that cannot be loaded is no fault of any one image.
    compiled = estimator.compiled_for(seed)
    loaded = estimator.loaded if samples or not compiled else None
    in_torch = threading.Lock()

    def predicted(path: Path, found: Findings) -> tuple[Entry, np.ndarray, Maps[np.ndarray]]:
        window = windows[path] or estimator.window
        pixels = read_image(path, window, found)
        if pixels[..., 0].size * task.channels > MOST_VALUES:
            raise FileError(path, f"its pixels times {task.channels} classes exceed {MOST_VALUES:,}; scale it down")
        if samples and pixels[..., 0].size * samples > MOST_VALUES:
            raise FileError(path, f"its pixels times {samples} samples exceed {MOST_VALUES:,}; ask for fewer")
        picture = Picture(readable(str(path)), pixels)
        with in_torch if loaded else nullcontext():
            ((_, maps),) = estimator.maps([picture], seed)
            drawn = loaded.samples(picture, samples, seed) if loaded and samples else None
        entry = review_entry(picture.name, maps, task.scoring, review.scored_by)  # chosen on uncalibrated maps
        maps = estimator.calibrated(maps, calibrator)
        maps = replace(maps, **use.sets_for(planes_of(maps))) if use else maps
        maker = PredictionSource(model, estimator.has_seen(picture), maps.is_unfamiliar, task.labels.class_names)
        writer.write(path, pixels, maps, drawn, maker, window)
        return entry, pixels, maps

    def attempt(path: Path) -> tuple[Findings, tuple[Entry, np.ndarray, Maps[np.ndarray]] | None]:
        found = Findings()
        with found.noting():
            return found, predicted(path, found)
        return found, None

    def values_of(path: Path) -> int:
        return pixels_in(path) * (task.channels + (samples or 0))

    # While one image is in the network, others are decoded and written.
    attempts = map_within(attempt, images, min(usable_cores(), MOST_AT_ONCE) + 1, values_of)
    for found, result in progress(attempts, "predicting", len(images), announce=len(images) > 20):
        findings.include(found)
        if result:
            if not review.entries:
                destination.remove_the_earlier_review()
            review.add(*result)
            if use:
                use.note(model, result[0].unfamiliar)
        del result  # or a large image's maps would outlive it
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
    scoring = estimator.task.scoring
    return Review((estimator.calibration.review_score or "total_mean") if scoring.review_score else BY_DICE, scoring)


def review_entry(name: str, maps: Maps[np.ndarray], scoring: Scoring, scored_by: str) -> Entry:
    return Entry(name, scoring.review_priority(planes_of(maps), scored_by), maps.is_unfamiliar)
