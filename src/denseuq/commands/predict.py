"""denseuq predict: maps, a prediction and a picture for each image, and a list of those to check."""

import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from denseuq.commands.arrays import MOST_VALUES, write_arrays
from denseuq.commands.destination import Destination, mark_in, mark_of, with_names_of_their_own
from denseuq.commands.mixture import NOTE, model_name, warn_of_a_mixture
from denseuq.data.images import read_image, write_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import list_files, passed_over, readable
from denseuq.engine.calibration import calibration_of
from denseuq.engine.predictor import load
from denseuq.engine.runs import WEIGHTS, read_description
from denseuq.errors import InputError
from denseuq.files import atomic, remove
from denseuq.report.panels import draw_panel
from denseuq.report.review import Review
from denseuq.uncertainty.maps import planes_of
from denseuq.work import progress

log = logging.getLogger(__name__)


def predict(
    run: Path,
    sources: list[Path],
    out: Path,
    seed: int,
    depth_scale: float | None = None,
    calibrator: str | None = None,
) -> tuple[int, list[str]]:
    """The number of images done, and a message for each source that could not be read."""
    (images, problems), destination = _images(sources), Destination(out)
    destination.require_free(images)
    images, clashes = with_names_of_their_own(images)
    problems += clashes
    predictor, description, calibration = load(run), read_description(run), calibration_of(run)
    task = description.task(depth_scale)
    scoring = task.scoring
    if calibrator is not None:
        calibration.require(calibrator)
    factor = (calibrator and calibration.variance_factor) or 1
    scale = calibration.variance_scale and factor * calibration.variance_scale
    review = Review(calibration.review_score or scoring.review_score, scoring.unit, scoring.legend())
    model = model_name(run / WEIGHTS, predictor.method, calibrator)

    def write(path: Path, pixels: np.ndarray) -> None:
        if pixels[..., 0].size * task.channels > MOST_VALUES:
            raise InputError(f"{path}: its pixels times {task.channels} classes exceed {MOST_VALUES:,}; scale it down")
        maps = predictor.predict(pixels, seed)
        score = scoring.image_scores(planes_of(maps))[review.scored_by]  # it was chosen on uncalibrated maps
        maps = maps if calibrator is None else task.calibrators.apply(calibration, calibrator, maps)
        shown = scoring.to_display(maps.mean, maps.mean)
        # The three take their names only once all are whole, the prediction first, since it marks the others as ours.
        with ExitStack() as stack:
            arrays, panel, prediction = (stack.enter_context(atomic(destination.of(path)[n])) for n in (0, 2, 1))
            write_arrays(arrays, planes_of(maps), scale, predictor.task, model)
            write_image(prediction, scoring.to_image(maps.mean), mark_of(path) | {NOTE: model})
            draw_panel(panel, pixels, shown, maps, scoring.unit, scoring.legend())
            # After a stop, an earlier list would pass for this model's. The table goes last: it marks the sheet.
            for earlier in reversed(destination.review):
                remove(earlier)
        review.add(readable(str(path)), score, pixels, shown, maps.total)

    for path in progress(images, "predicting", len(images), announce=len(images) > 20):
        try:
            write(path, read_image(path))
        except InputError as error:
            problems.append(str(error))
    if review.scores:
        review.write(*destination.review)
        warn_of_a_mixture(path for path in sorted(out.glob("*.png")) if mark_in(path))
    return len(review.scores), problems


def _images(sources: list[Path]) -> tuple[list[Path], list[str]]:
    images, problems = dict[Path, Path](), []
    for source in sources:
        found = [source]
        if source.is_dir():
            folder = (layout_of(source) or [source])[0]
            found = list_files(folder)
            for message in passed_over(folder):
                log.warning(message)
        if not found or not source.exists():
            problems.append(f"{source}: {'no such file or folder' if found else 'holds no images'}")
        else:
            images |= {path.absolute(): path for path in found}
    return list(images.values()), problems
