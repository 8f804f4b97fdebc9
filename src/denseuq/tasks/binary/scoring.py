"""The scoring protocol for masks: at each mask's own size, with foreground where its grey is above 128."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from denseuq.calibration.probabilities import BernoulliCalibrators
from denseuq.config.labels import Labels
from denseuq.data.contents import Contents, describe_values, is_whole, union
from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.images import Size, resize
from denseuq.data.pixels import is_plain_grey
from denseuq.data.sources import survey
from denseuq.data.target import Target, filled_from_labelled
from denseuq.data.units import pixel_size
from denseuq.errors import InputError
from denseuq.metrics.annotators import annotator_scores
from denseuq.metrics.calibration import calibration_scores, likelihood_sums, reliability_sums
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.objects import object_scores
from denseuq.metrics.overlap import certain_precision_sums, overlap_scores, overlap_sums
from denseuq.metrics.pooling import as_statistics, pooled
from denseuq.metrics.statistics import ImageStatistics, Sums, calibrated
from denseuq.metrics.uncertainty_scores import judged_among, levels, location_scores, map_scores
from denseuq.planes import OnDemand, changed, makers_of, where
from denseuq.tasks.binary.encodings import (
    MOST_CLASSES_IN_A_FILE,
    UNORDERED,
    WHITES,
    Listed,
    NonZero,
    Shares,
    Unrecognised,
    has_one_object_value,
    white_of,
)
from denseuq.tasks.binary.targets import MaskTargets
from denseuq.tasks.scoring import SEGMENTATION_GROUPS, Predictions, ScoreGroups, Scoring, ScoringOptions
from denseuq.tasks.segmentation import (
    SMALLEST_EXTENT,
    judge_disagreement,
    judge_entropies,
    outline_length,
    resized_entropies,
)
from denseuq.tasks.targets import Targets
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import SAMPLES, Maps, Planes, entropy_bits, prediction_in
from denseuq.work import grouped

UNLABELLED_GREY = 128
FIRST_FILES = 4


def mask_reader(paths: Sequence[Path], targets: MaskTargets, findings: Findings) -> Callable[[Path], np.ndarray]:
    """Return the function that reads a prediction. Files with only the targets' values are read like targets."""
    paths = _deciding_files(paths, targets)
    files = survey(paths, targets.contents, findings)
    values = union(file.values for file in files)
    objects = values[np.isin(values, targets.objects)]
    if objects.size and np.isin(values, union([targets.background, targets.objects])).all():
        findings.read_as.append("predictions: masks, with the targets' values")
        if 0 in objects:
            mistake = "0 is read as their object, as in the targets; if it is not, save them as .npz"
            findings.warn("predictions", mistake)
        for file in (file for file in files if file.ignored):
            findings.warn(file.source, "holds the targets' ignored value, which is read as background")
        as_targets = Listed(tuple(objects.tolist()))
        return lambda path: as_targets.read(targets.plane(path).values, path) / np.float32(255)

    plain = MaskTargets(targets.task.with_labels(Labels()))
    files = survey(paths, plain.contents, findings) if targets.labels.plain() else files
    by_storage = grouped(files, lambda file: file.storage)
    encodings = {storage: _encoding_of(alike, findings) for storage, alike in by_storage.items()}

    def read(path: Path) -> np.ndarray:
        storage, stored, _ = plain.plane(path)
        encoding = encodings[storage]
        if isinstance(encoding, Shares):
            return (stored / np.float32(encoding.white)).astype(np.float32, copy=False)
        return encoding.read(stored, path) / np.float32(255)

    return read


def _deciding_files(paths: Sequence[Path], targets: MaskTargets) -> Sequence[Path]:
    """Return the files that decide how all are read. One with a probability's many greys stands for its kind."""
    of_the_targets = union([targets.background, targets.objects])
    for file in survey(list(filter(is_plain_grey, paths[:FIRST_FILES])), targets.contents, Findings()):
        is_varied = file.storage == "uint8" and len(file.values) > MOST_CLASSES_IN_A_FILE
        if is_varied and file.values[-1] > WHITES[1] / 2 and not np.isin(file.values, of_the_targets).all():
            return [path for path in paths if path == file.source or not is_plain_grey(path)]
    return paths


def _encoding_of(files: Sequence[Contents], findings: Findings) -> NonZero | Shares | Unrecognised:
    """Return the encoding of predictions that are stored in one way: hard masks, or probabilities."""
    values = union(file.values for file in files)
    is_unordered = files[0].storage in UNORDERED
    others = values[values != 0]
    white = None if is_unordered else white_of(values)
    # As a probability, a lone value up to a half would never be an object.
    is_a_dim_mask = len(values) == 2 and len(others) == 1 and (not white or others[0] <= (white + 1) / 2)
    is_hard = is_unordered or is_a_dim_mask or np.isin(others, WHITES).all()
    if is_hard and all(has_one_object_value(file.values) for file in files):
        findings.read_as.append("predictions: masks, with 0 as background")
        return NonZero()
    found = describe_values(values, files[0].storage == "colour")
    sources = frozenset(file.source for file in files if not has_one_object_value(file.values))
    if not white:
        sources = frozenset(file.source for file in files if is_unordered or not white_of(file.values))
        kind = "colours or class numbers" if is_unordered else "values outside the range of a probability"
        return Unrecognised(
            f"the predictions hold {kind} ({found}); save probabilities from 0 to 1, or as grey", sources
        )
    if white > 1 and len(values) <= MOST_CLASSES_IN_A_FILE and any(1 in file.areas for file in files):
        return Unrecognised(
            f"the predictions hold class numbers ({found}); save the object as 255 and all else as 0", sources
        )
    findings.read_as.append(f"predictions: probabilities, with {white} as certain")
    if values[-1] <= white / 2:
        findings.warn("predictions", f"none holds an object, since they reach only {values[-1]:.4g} of {white}")
    elif len(values) == 2 and len(others) == 1 and is_whole(values):
        findings.warn("predictions", f"they hold only {found}, which are read as probabilities out of {white}")
    return Shares(white)


def _mean_share(target: Target) -> np.ndarray:
    """Return each pixel's share of the object from 0 to 1, over the annotators who labelled it."""
    return (target.values.sum(0) / (255 * np.maximum(target.labelled.sum(0), 1))).astype(np.float32)


class MaskScoring(Scoring):
    unit = "bits"
    accuracy = "dice"
    review_score = None
    score_groups: ClassVar[ScoreGroups] = {
        **SEGMENTATION_GROUPS,
        "accuracy": ("dice", "case_dice", "iou", "precision", "recall"),
    }

    def check_prediction(self, planes: Planes, target: Target) -> None:
        for name in sorted({"mean", "mask"} & planes.keys()):
            plane = planes[name]
            if plane.ndim != len(target.size) or not 0 <= plane.min() <= plane.max() <= 1:
                raise InputError(
                    f"`{name}` must be (height, width) probabilities between 0 and 1; apply a sigmoid to logits"
                )

    def size_of(self, prediction: np.ndarray) -> Size:
        return prediction.shape

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
        if maps.total.shape == tuple(size) and len(size) > 2:
            return maps
        mask = None if maps.mask is None else resize(maps.mask, size).clip(0, 1)
        return resized_entropies(maps, resize(maps.mean, size).clip(0, 1), mask, entropy_bits, most_bits=1)

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        return np.rint(mean * 255).astype(np.uint8)

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        assert isinstance(targets, MaskTargets)
        return Predictions(targets.task, mask_reader(paths, targets, findings))

    def segments(self, prediction: np.ndarray) -> np.ndarray:
        return (prediction > 0.5).view(np.uint8)

    def binary_mask(self, prediction: np.ndarray) -> np.ndarray:
        return 255 * self.segments(prediction)

    def target_display(self, target: Target) -> np.ndarray:
        """Return a picture of the share of the annotators who marked each pixel."""
        annotators = target.labelled.sum(0)
        shares = np.rint(target.values.sum(0) / np.maximum(annotators, 1))
        return np.where(annotators > 0, shares, UNLABELLED_GREY).astype(np.uint8)

    def accuracy_sums(
        self, mean: np.ndarray, mask: np.ndarray, labelled: np.ndarray, options: ScoringOptions
    ) -> ImageStatistics:
        known = where(labelled)
        return overlap_sums(known(mean > 0.5), known(mask))

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        grey, labelled = target.only()
        resized = changed(planes, lambda plane: resize(plane, target.size))
        planes = filled_from_labelled(OnDemand(makers_of(resized) | {"truth": lambda: grey > 128}), labelled)
        # Resizing may round a probability to just beyond 0 or 1.
        shares = changed(OnDemand(makers_of(planes, ("mean", "mask"))), lambda plane: plane.clip(0, 1))
        truth = planes["truth"]
        known = where(labelled)
        # A calibrated probability matches the share of the votes, and not their majority.
        observed = grey / np.float32(255) if target.graded else truth

        def probability_sums(probability: np.ndarray, asked: ScoringOptions) -> ImageStatistics:
            # No calibrator changes a mask that has a readout of its own.
            sums = self.accuracy_sums(shares.get("mask", probability), truth, labelled, asked)
            if any(map(asked.wants, ("reliability", "classwise", "likelihood"))):  # its bins count the pixels
                sums |= reliability_sums(known(probability), known(observed))
            if asked.wants("likelihood"):
                sums |= likelihood_sums(known(probability), known(observed))
            return sums | {"scored": float(labelled.any())}

        statistics = probability_sums(shares["mean"], options)
        for calibrator in options.calibration.names:
            probability = BernoulliCalibrators().probabilities(options.calibration, calibrator, planes)
            statistics |= calibrated(calibrator, probability_sums(probability, replace(options, brief=True)))
        maps = judged_among(planes)
        if options.brief:
            statistics |= levels(changed(maps, known))
            statistics |= as_statistics(self.image_scores(planes))
        if not maps:
            return statistics
        predicted = prediction_in(planes) > 0.5
        if regions is not None:
            if "total" in maps:
                statistics |= certain_precision_sums(known(predicted), known(truth), known(maps["total"]))
            error = np.abs(shares["mean"] - truth)
            statistics |= judge_entropies(name, maps, (predicted, truth), error, labelled, regions, options)
        return statistics

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        axes = 1 + len(target.size)
        if samples is not None and (samples.ndim != axes or not 0 <= samples.min() <= samples.max() <= 1):
            raise InputError("`samples` must be shaped (samples, height, width), and hold masks of 0 and 1")
        drawn = None if samples is None else (samples > 0.5).view(np.uint8)
        predicted = resize(prediction_in(planes), target.size) > 0.5
        masks = Target((target.values > 128).view(np.uint8), target.labelled)
        entropy = entropy_bits(_mean_share(target)) if target.graded else None

        def levels_at(pixels: np.ndarray) -> np.ndarray:
            return level_sets([resize(planes["mean"], target.size)[pixels]], "bernoulli", SAMPLES).view(np.uint8)

        return judge_disagreement(planes, predicted, masks, drawn, levels_at, background=0, entropy=entropy)

    def segmentation(self, planes: Planes, size: Size, geometry: Geometry | None = None) -> Segmentation:
        resized = changed(planes, lambda plane: resize(plane, size))
        doubt = resized.get("epistemic")
        doubt = doubt if doubt is not None and doubt.any() else None
        predicted = self.segments(prediction_in(resized))
        return Segmentation(predicted, resized["mean"], (1,), doubt, pixel=pixel_size(geometry, size))

    def measured_classes(self) -> dict[int, str]:
        return {1: "the object"}

    def image_scores(self, planes: Planes) -> dict[str, float]:
        """Pool each map, also by the object's area and outline, with the image as a unit square."""
        predicted = prediction_in(planes) > 0.5
        extents = {"area": predicted.mean() + SMALLEST_EXTENT, "outline": outline_length(predicted)}
        return pooled(judged_among(planes), extents) | {"control_size": float(predicted.mean())}

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = overlap_scores(sums) | calibration_scores(sums) | location_scores(sums)
        return scores | map_scores(sums) | annotator_scores(sums) | object_scores(sums)
