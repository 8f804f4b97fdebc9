"""denseuq predict: maps, a prediction and a picture for each image, and a list of those to check."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from denseuq.commands.annotations import Annotations
from denseuq.commands.arrays import Arrays, write_arrays
from denseuq.commands.destination import Destination, mark_in, mark_of, with_names_of_their_own
from denseuq.commands.mixture import NOTE, model_name, warn_of_a_mixture
from denseuq.config.labels import Window
from denseuq.data.coco_layout import coco_images, coco_pairs
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings, messages, readable
from denseuq.data.images import read_image, write_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import list_files, name_of, note_passed_over
from denseuq.data.pixels import MOST_VALUES
from denseuq.data.splits import tested_part
from denseuq.engine.calibration import calibration_of
from denseuq.engine.predictor import load
from denseuq.engine.runs import WEIGHTS, read_description
from denseuq.errors import FileError, InputError
from denseuq.files import atomic, remove
from denseuq.report.panels import Cell, draw_panel
from denseuq.report.review import BY_DICE, Entry, Review
from denseuq.report.samples import annotator_cells, in_rows, sample_cells
from denseuq.tasks.scoring import Scoring
from denseuq.uncertainty.maps import MOST_SAMPLES, Maps, planes_of, prediction_in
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
) -> tuple[int, list[str]]:
    """The number of images done, and a message for each source that could not be read."""
    if samples is not None and not 1 <= samples <= MOST_SAMPLES:
        raise InputError(f"--samples must be from 1 to {MOST_SAMPLES}, not {samples}")
    findings, destination = Findings(), Destination(out)
    windows = _images(sources, findings)
    destination.require_free(list(windows))
    images, clashes = with_names_of_their_own(list(windows))
    predictor, description, calibration = load(run), read_description(run), calibration_of(run)
    task = description.task(depth_scale)
    scoring = task.scoring
    if calibrator is not None:
        calibration.require(calibrator)
    factor = (calibrator and calibration.variance_factor) or 1
    scale = calibration.variance_scale and factor * calibration.variance_scale
    scored_by = (calibration.review_score or "total_mean") if scoring.review_score else BY_DICE
    review = Review(scored_by, scoring.unit, scoring.legend())
    model = model_name(run / WEIGHTS, predictor.method, calibrator)
    annotations = Annotations(sources if samples else [], task)

    def write(path: Path, window: Window | None) -> None:
        pixels = read_image(path, window, findings)
        if pixels[..., 0].size * task.channels > MOST_VALUES:
            raise FileError(path, f"its pixels times {task.channels} classes exceed {MOST_VALUES:,}; scale it down")
        if samples and pixels[..., 0].size * samples > MOST_VALUES:
            raise FileError(path, f"its pixels times {samples} samples exceed {MOST_VALUES:,}; ask for fewer")
        maps, drawn = predictor.predict(pixels, seed), predictor.draws(pixels, samples, seed) if samples else None
        entry = _entry(readable(str(path)), maps, scoring, scored_by)  # its score was chosen on uncalibrated maps
        maps = maps if calibrator is None else task.calibrators.apply(calibration, calibrator, maps)
        predicted = prediction_in(planes_of(maps))
        shown, rows = scoring.to_display(predicted, predicted), list[Sequence[Cell]]()
        if drawn is not None:
            target = annotations.of(path)
            rows += in_rows(annotator_cells(target, scoring)) if target else []
            rows += in_rows(sample_cells(drawn, scoring, predicted))
        # The three take their names only once all are whole, the prediction first, since it marks the others as ours.
        with ExitStack() as stack:
            arrays, panel, prediction = (stack.enter_context(atomic(destination.of(path)[n])) for n in (0, 2, 1))
            write_arrays(arrays, Arrays(planes_of(maps), scale, window, drawn), predictor.task, model)
            write_image(prediction, scoring.to_image(predicted), mark_of(path) | {NOTE: model})
            draw_panel(panel, pixels, shown, maps, scoring.unit, scoring.legend(), rows)
            # After a stop, an earlier list would pass for this model's. The table goes last: it marks the sheet.
            for earlier in reversed(destination.review):
                remove(earlier)
        review.add(entry, pixels, shown, maps)

    for path in progress(images, "predicting", len(images), announce=len(images) > 20):
        with findings.noting():
            write(path, windows[path] or description.window)
    for warning in messages(findings.warnings):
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


def _entry(name: str, maps: Maps[np.ndarray], scoring: Scoring, scored_by: str) -> Entry:
    dice = scoring.expected_dice(planes_of(maps))
    score = scoring.image_scores(planes_of(maps))[scored_by] if dice is None else 1 - dice
    return Entry(name, score, None if maps.image_novelty is None else bool(maps.image_novelty > 1))


def _images(sources: list[Path], findings: Findings) -> dict[Path, Window | None]:
    """Each with any window that its folder declares."""
    images = dict[Path, tuple[Path, Window | None]]()
    for source in sources:
        if not source.exists():
            findings.problem(source, "no such file or folder")
            continue
        part, found = tested_part(source), [source]
        labels = read_declarations(part, findings)
        if part.suffix.lower() == ".json" and (drawn := coco_images(part)):
            found = [pair.image for pair in coco_pairs(drawn, findings)]
        elif part.is_dir():
            sides = layout_of(part)
            has_images_inside = (part / "images").is_dir() and not list_files(part)
            folder = sides[0] if sides else part / "images" if has_images_inside else part
            note_passed_over(folder, found := list_files(folder), findings)
            if labels.mask_suffix and not sides:
                found = [path for path in found if not name_of(path).endswith(labels.mask_suffix)]
        if not found:
            findings.problem(source, "holds no images")
        images |= {path.absolute(): (path, labels.window) for path in found}
    return dict(images.values())
