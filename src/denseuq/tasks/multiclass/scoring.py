"""The scoring protocol for classes: at each target's own size, on its labelled pixels, summed over the whole set."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from denseuq.calibration.probabilities import CategoricalCalibrators
from denseuq.config.labels import MOST_CLASSES
from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.images import Size, resize, resize_channels
from denseuq.data.pixels import is_npy, read_npy
from denseuq.data.sources import survey
from denseuq.data.target import Target, filled_from_labelled
from denseuq.data.units import pixel_size
from denseuq.errors import FileError, InputError
from denseuq.metrics.annotators import annotator_scores
from denseuq.metrics.calibration import calibration_scores, classwise_sums, top_label_sums
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.objects import object_scores
from denseuq.metrics.overlap import BACKGROUND, class_scores, class_sums
from denseuq.metrics.pooling import as_statistics, pooled
from denseuq.metrics.queue import case_sums
from denseuq.metrics.statistics import ImageStatistics, Sums, calibrated
from denseuq.metrics.uncertainty_scores import judged_among, kept_precision_scores, levels, location_scores, map_scores
from denseuq.planes import OnDemand, changed, makers_of, pixelwise, where
from denseuq.tasks.multiclass.classes import check_probabilities, class_names, palette
from denseuq.tasks.multiclass.encodings import palette_entries, settled_encoding
from denseuq.tasks.multiclass.targets import ClassTargets, compact, has_wide_gaps
from denseuq.tasks.numbering import holds_class_numbers
from denseuq.tasks.scoring import SEGMENTATION_GROUPS, Legend, Predictions, ScoreGroups, Scoring, ScoringOptions
from denseuq.tasks.segmentation import judge_disagreement, judge_entropies, outline_length, resized_entropies
from denseuq.tasks.targets import Targets
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import (
    SAMPLES,
    Maps,
    Planes,
    class_entropy_bits,
    class_error,
    likeliest_classes,
    prediction_in,
    sums_to_one,
)

OF_A_BACKGROUND = re.compile(r"back.?ground|^(bg|none|void|other|unlabell?ed|0)$", re.IGNORECASE)


def _classes_in(path: Path) -> int | None:
    """Return the number of classes if the file holds probabilities, or else None."""
    if not is_npy(path):
        return None
    values = read_npy(path)
    if values.dtype.kind != "f" or values.ndim not in (3, 4) or 1 in values.shape:
        return None
    if not sums_to_one(values, -1) and sums_to_one(values, 0):
        raise FileError(path, "has its classes first; save it shaped (height, width, classes)")
    return values.shape[-1]


def _is_a_map_of_classes(mean: np.ndarray, target: Target) -> bool:
    return mean.ndim == len(target.size) and mean.dtype.kind != "f"


class ClassScoring(Scoring):
    """A `mean` holds probabilities, with the classes last, or, if it was read from an image, class numbers.

    So does a `mask`, which becomes class numbers once it has its last size.
    """

    unit = "bits"
    accuracy = "image_accuracy"
    review_score = None  # the mean of a map grows with the objects, and with how tightly a scan is cropped
    score_groups: ClassVar[ScoreGroups] = {
        **SEGMENTATION_GROUPS,
        "accuracy": ("miou", "pixel_accuracy", "dice", "case_dice", "iou_class_*"),
    }

    def check_prediction(self, planes: Planes, target: Target) -> None:
        if not _is_a_map_of_classes(planes["mean"], target):
            check_probabilities(planes["mean"], self.task.channels, len(target.size))
        if any(plane.ndim != len(target.size) for plane in judged_among(planes).values()):
            raise InputError("each map must have one value per pixel, and none per class")

    def size_of(self, prediction: np.ndarray) -> Size:
        return prediction.shape if holds_class_numbers(prediction) else prediction.shape[:-1]

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
        mask = None if maps.mask is None else self._classes_at(maps.mask, size)
        if maps.total.shape == tuple(size):
            return replace(maps, mask=mask)
        mean = resize_channels(maps.mean, size)
        return resized_entropies(maps, mean, mask, class_entropy_bits, math.log2(self.task.channels))

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        if holds_class_numbers(mean):
            return mean
        return pixelwise(lambda part: compact(likeliest_classes(part), self.task.channels), mean)

    def _classes_at(self, values: np.ndarray, size: Size) -> np.ndarray:
        """Return class numbers at this size, from probabilities or from class numbers in any type."""
        classes = self.task.channels
        if values.shape[len(size) :] == (classes,):
            return self.to_image(resize_channels(values.astype(np.float32, copy=False), size))
        if values.ndim != len(size) or not 0 <= values.min() <= values.max() < classes or (values % 1).any():
            raise InputError(f"a `mask`, and each of the `samples`, must hold class numbers from 0 to {classes - 1}")
        return compact(resize(values.astype(np.int32), size, nearest=True), classes)

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        """Read class numbers or, from an .npy, probabilities. Unless the classes are given, the files may add some."""
        assert isinstance(targets, ClassTargets)
        surveyed = survey(paths, lambda path: (path, _classes_in(path)), findings)
        counts = {path: count for path, count in surveyed if count}
        pictures = [path for path in paths if path not in counts]
        encoding, files = settled_encoding(pictures, targets.labels, targets.ignored, findings)
        of_colour = {colour: number for number, colour in targets.palette}
        if any(of_colour.get(colour, number) != number for number, colour in palette_entries(files)):
            mistake = "are read by their indices, which are not the targets' for one colour"
            cure = "if the colours are the classes, add `class_colours` to dataset.yaml"
            findings.warn("predictions", f"{mistake}; {cure}")
        task = targets.task
        used = targets.used(files)
        highest = int(used.max(initial=0))
        if highest >= task.channels and np.isin(used, list(task.labels.class_mapping or ())).all():
            cure = "class_mapping is for the targets alone, so save the classes that it gives"
            findings.problem("predictions", f"hold the targets' stored values, and not class numbers; {cure}")
        may_add_classes = self.task.labels.num_classes is None and not task.labels.class_names
        if may_add_classes and highest < MOST_CLASSES and not has_wide_gaps(used):
            classes = max(task.channels, highest + 1, *counts.values())
            task = task.with_labels(task.labels.model_copy(update={"num_classes": classes}))

        def read(path: Path) -> np.ndarray:
            return np.array(read_npy(path), np.float32) if path in counts else encoding.read(path)

        return Predictions(task, read)

    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        return palette(self.task).take(self.to_image(values).astype(int), 0)

    def segments(self, prediction: np.ndarray) -> np.ndarray:
        return self.to_image(prediction)

    def segmentation(self, planes: Planes, size: Size, geometry: Geometry | None = None) -> Segmentation:
        mean = planes["mean"]
        if holds_class_numbers(mean):
            probabilities = None
            predicted = mean if mean.shape == size else resize(mean.astype(np.int32), size, nearest=True)
        else:
            probabilities = resize_channels(mean, size)
            predicted = self._classes_at(planes["mask"], size) if "mask" in planes else self.to_image(probabilities)
        return Segmentation(predicted, probabilities, tuple(self.measured_classes()), pixel=pixel_size(geometry, size))

    def measured_classes(self) -> dict[int, str]:
        """Return the classes other than the background, which is class 0 unless that is named as something else."""
        names = class_names(self.task)
        has_a_background = not self.task.labels.class_names or OF_A_BACKGROUND.search(names.get(BACKGROUND, ""))
        return {number: name for number, name in names.items() if number != BACKGROUND or not has_a_background}

    def legend(self) -> Legend:
        colours = palette(self.task).tolist()
        return [(name, tuple(colours[number])) for number, name in class_names(self.task).items()]

    def for_gallery(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return arrays | {key: self.to_image(arrays[key]) for key in ("mean", "mask") if key in arrays}

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        true, labelled = target.only()
        sized = makers_of(self._at_the_size_of(target, planes))
        planes = filled_from_labelled(OnDemand(sized | makers_of({"truth": true})), labelled)
        mean = planes["mean"]
        true = planes["truth"]
        maps = judged_among(planes)
        likeliest = self.to_image(mean)
        scored = {"scored": float(labelled.any())}
        predicted = planes.get("mask", likeliest)
        # No calibrator changes the likeliest class.
        known = where(labelled)
        accuracy = class_sums(known(predicted), known(true), self.task.channels) | scored
        if holds_class_numbers(mean) or options.groups == {"accuracy"}:
            return accuracy

        def probability_sums(p: np.ndarray) -> ImageStatistics:
            of_each_class = classwise_sums(p, true, labelled) if options.wants("classwise") else {}
            return top_label_sums(p, likeliest, true, labelled) | of_each_class

        statistics = accuracy | probability_sums(mean)
        for calibrator in options.calibration.names:
            p = CategoricalCalibrators().probabilities(options.calibration, calibrator, planes)
            statistics |= calibrated(calibrator, probability_sums(p))
        if options.brief:
            statistics |= levels(changed(maps, known))
            statistics |= as_statistics(self.image_scores(planes))
        elif maps and len(target.size) == 3 and options.wants("queue"):
            dice, is_there = np.asarray(accuracy["case_dice"])[:, 1:]
            statistics |= case_sums(dice[is_there > 0], changed(maps, known), known(predicted))
        if maps and regions is not None:
            error = class_error(mean, true)
            most = math.log2(self.task.channels)
            statistics |= judge_entropies(name, maps, (predicted, true), error, labelled, regions, options, most)
        return statistics

    def _at_the_size_of(self, target: Target, planes: Planes) -> Planes:
        mean = planes["mean"]
        if _is_a_map_of_classes(mean, target):
            mean = resize(mean.clip(-1, 2**31 - 1).astype(np.int32), target.size, nearest=True)
            given = mean[target.labelled[0]]  # a model may mark the other pixels as void, as the target does
            if ((given < 0) | (given >= self.task.channels)).any():
                raise InputError(f"predicts a number that is no class; they run from 0 to {self.task.channels - 1}")
            return {"mean": mean}
        maps = changed(judged_among(planes), lambda plane: resize(plane, target.size))
        mask = {"mask": self._classes_at(planes["mask"], target.size)} if "mask" in planes else {}
        return OnDemand(makers_of({"mean": resize_channels(mean, target.size), **mask}) | makers_of(maps))

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        drawn = None if samples is None else np.stack([self._classes_at(sample, target.size) for sample in samples])
        sized = self._at_the_size_of(target, planes)
        predicted = self.to_image(prediction_in(sized))

        def levels_at(pixels: np.ndarray) -> np.ndarray:
            mean = sized["mean"]
            if _is_a_map_of_classes(mean, target):  # which is the same at every level
                return mean[pixels][None]
            return level_sets([mean[pixels]], "categorical", SAMPLES)

        return judge_disagreement(planes, predicted, target, drawn, levels_at)

    def image_scores(self, planes: Planes) -> dict[str, float]:
        outline = outline_length(self.to_image(prediction_in(planes)))
        return pooled(judged_among(planes), {"outline": outline}) | {"control_outline": outline}

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = class_scores(sums, list(class_names(self.task))) | calibration_scores(sums, top_label=True)
        scores |= location_scores(sums) | map_scores(sums) | kept_precision_scores(sums)
        return scores | annotator_scores(sums) | object_scores(sums)
