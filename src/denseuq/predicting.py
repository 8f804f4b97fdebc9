"""Predicting image files into a folder, as `denseuq predict` does."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from denseuq.arguments import as_whole_number
from denseuq.blockwise import large_raster, predicted_blocks
from denseuq.data.findings import Findings, messages, readable
from denseuq.data.folder import open_folder
from denseuq.data.layouts import layout_of
from denseuq.data.listing import as_cases, find_images
from denseuq.data.modalities import ImageFiles
from denseuq.data.pairs import Pair, read_target
from denseuq.data.pixels import pixels_in
from denseuq.data.splits import tested_part
from denseuq.data.target import Target
from denseuq.engine.description import read_description, run_folder
from denseuq.errors import InputError, blaming
from denseuq.guarantees.guarantee import Guarantee
from denseuq.guarantees.in_use import GuaranteeInUse
from denseuq.inference import Prediction
from denseuq.io.blocks import write_blocks
from denseuq.io.destination import Destination, drop_duplicate_stems
from denseuq.io.sources import ModelCounter, is_our_picture, source_of
from denseuq.io.storage import ChosenMaps
from denseuq.metrics.familiarity import are_too_many
from denseuq.predictor import Predictor
from denseuq.report.review import RankedImage
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import MOST_SAMPLES, Maps, planes_of
from denseuq.work import VALUES_AT_ONCE, map_within, progress, usable_cores

log = logging.getLogger(__name__)
MOST_AT_ONCE = 8

Reviewed = tuple[RankedImage, np.ndarray, Maps[np.ndarray]]  # what the review queue takes of an image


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
    stored_maps: str | None = None,
) -> tuple[int, list[str]]:
    """Write each image's files and the review queue. Return how many are done, and a message for each failure."""
    if samples is not None:
        as_whole_number(samples, "--samples", 1, MOST_SAMPLES)
    chosen = ChosenMaps.of(stored_maps)
    run = run_folder(run)
    findings = Findings()
    windows = find_images(sources, findings)
    description = read_description(run)
    task = description.task(depth_scale)
    scans = description.settings.network.scans
    destination = Destination(out, task.scoring, panels, chosen)
    images = as_cases(windows, scans.files if scans else 1, findings)
    destination.require_free(images)
    images, clashes = drop_duplicate_stems(images)

    # The model is loaded now, since one that cannot be is no fault of any one image.
    predictor = Predictor(run, precision=precision)
    predictor.callers = min(len(images), usable_cores(), MOST_AT_ONCE) or 1
    model = predictor.name_with(calibrator, seed)
    if samples:
        predictor.loaded()
    in_use = GuaranteeInUse(Guarantee.load(guarantee).giving_sets(), task) if guarantee else None
    if in_use:
        in_use.require_the_model(model)
        log.info(in_use.guarantee.promise)
    labelled = _labelled_among(sources if samples else [], task)
    queue = destination.new_queue(predictor.calibration)

    def write(image: ImageFiles, prediction: Prediction) -> Reviewed:
        picture, maps, uncalibrated = prediction
        drawn = predictor.samples(picture, samples, seed) if samples else None
        origin = replace(maps.origin, window=windows[image.path] or predictor.window)
        if in_use:
            maps = replace(maps, **in_use.sets_for(planes_of(maps), maps.source, origin.valid))
        destination.write(image, picture.pixels, maps.with_origin(origin), drawn, _target_of(image.path, labelled))
        return destination.queue_entry(queue, picture.name, uncalibrated), picture.pixels, maps

    def attempt(batch: Sequence[ImageFiles]) -> tuple[Findings, list[Reviewed]]:
        found = Findings()
        pictures = {}
        written = []
        for image in batch:
            name = readable(str(image.path))
            reader = predictor.reader.within(windows[image.path])
            with found.noting(), blaming(image.path):
                # Whole answers and a guarantee's sets are those of a whole image.
                if not (samples or in_use) and (geometry := large_raster(image, predictor)):
                    blocks = predicted_blocks(predictor, reader, image, geometry.size, seed, calibrator, found)
                    overview = write_blocks(destination, image, geometry, blocks)
                    entry = destination.queue_entry(queue, name, overview.maps("uncalibrated"))
                    written.append((entry, overview.pixels, overview.maps()))
                else:
                    pictures[image] = predictor.intake.read(name, image.files, reader, found)
        together = predictor.predictions(pictures.values(), seed, calibrator)
        for image, picture in pictures.items():
            prediction = None
            with found.noting(), blaming(image.path):
                # A failure ends the batch's predictions, and each of the others is then made alone.
                prediction = next(together, None) or next(predictor.predictions([picture], seed, calibrator))
            if prediction:
                chosen.require_among(prediction.maps)  # which is no fault of one image, and so ends the command
                with found.noting(), blaming(image.path):
                    written.append(write(image, prediction))
        return found, written

    def values_of(image: ImageFiles) -> int:
        return pixels_in(image.path) * (task.channels + (samples or 0))

    # While one batch is in the network, others are decoded and written.
    threads = min(usable_cores(), MOST_AT_ONCE) + 1
    batches = list(_in_batches(images, predictor.backend_for(seed).files_at_once, values_of, VALUES_AT_ONCE // threads))
    attempts = map_within(attempt, batches, threads, lambda batch: sum(map(values_of, batch)))
    for found, written in progress(attempts, "predicting", len(batches), announce=len(images) > 20):
        findings.include(found)
        if written and not queue.entries:
            destination.remove_the_earlier_review()
        while written:  # emptied, or a large image's maps would outlive it
            queue.add(*written.pop(0))
    warnings = messages(findings.warnings) + (in_use.warnings() if in_use else [])
    if queue.entries:
        queue.write(destination.review_table, destination.review_sheet)
        warnings += _warnings_on(queue.entries, out)
    for warning in warnings:
        log.warning(warning)
    return len(queue.entries), messages(findings.problems) + clashes


def _in_batches(
    images: list[ImageFiles], most: int, values_of: Callable[[ImageFiles], int], budget: int
) -> Iterator[list[ImageFiles]]:
    """Yield the images in batches of at most so many, which hold at most `budget` values unless one image does."""
    batch: list[ImageFiles] = []
    values = 0
    for image in images:
        own = values_of(image) if most > 1 else 0
        if batch and (len(batch) == most or values + own > budget):
            yield batch
            batch = []
            values = 0
        batch.append(image)
        values += own
    if batch:
        yield batch


def _warnings_on(entries: list[RankedImage], out: Path) -> Iterator[str]:
    """Yield a warning if clearly too many images are unfamiliar, and one if the folder now mixes several models."""
    unfamiliar = sum(bool(entry.unfamiliar) for entry in entries)
    counted = f"{unfamiliar} of {len(entries)} images are unlike the training images"
    if are_too_many(unfamiliar, len(entries)):
        yield (
            f"{counted}, where one in twenty is to be expected. Their predictions and maps deserve less trust; "
            "review.csv marks them as unfamiliar"
        )
    elif unfamiliar:
        log.info("%s, which chance may explain; review.csv marks them as unfamiliar", counted)
    models = ModelCounter()
    for path in filter(is_our_picture, sorted(out.glob("*.png"))):
        models.add(source_of(path), path)
    yield from models.warnings()


def _labelled_among(sources: Sequence[Path], task: Task) -> dict[Path, tuple[Pair, Targets]]:
    """Return the pair and the reader of each image that lies in a data folder among the sources."""
    labelled: dict[Path, tuple[Pair, Targets]] = {}
    for source in filter(Path.is_dir, sources):
        with suppress(InputError):  # a prediction needs no target, and `denseuq check` says what is wrong
            if layout_of(part := tested_part(source)):
                folder = open_folder(part, task.targets)
                labelled |= {pair.image: (pair, folder.targets) for pair in folder.pairs}
    return labelled


def _target_of(image: Path, labelled: dict[Path, tuple[Pair, Targets]]) -> Target | None:
    with suppress(InputError):
        return read_target(*labelled[image]) if image in labelled else None
    return None
