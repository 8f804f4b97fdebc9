"""The scoring protocol for masks: at each mask's own size, with foreground where its grey is above 128."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from denseuq.calibration.bernoulli import BernoulliCalibrators
from denseuq.data.findings import Findings
from denseuq.data.images import Size, resize
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import InputError
from denseuq.metrics.annotators import annotator_scores
from denseuq.metrics.calibration import calibration_scores, calibration_sums
from denseuq.metrics.location import location_scores
from denseuq.metrics.overlap import certain_precision_sums, dice_of, overlap_scores, overlap_sums
from denseuq.metrics.pooling import as_statistics, pooled
from denseuq.metrics.queue import expected_dice, queue_sums
from denseuq.metrics.statistics import ImageStatistics, Sums, calibrated
from denseuq.metrics.uncertainty_scores import judged_among, levels, map_scores
from denseuq.tasks.binary.predictions import mask_reader
from denseuq.tasks.binary.targets import MaskTargets
from denseuq.tasks.scoring import Predictions, Scoring, ScoringOptions
from denseuq.tasks.segmentation import (
    SMALLEST_EXTENT,
    judge_disagreement,
    judge_entropies,
    outline_length,
    resized_entropies,
)
from denseuq.tasks.targets import Targets
from denseuq.uncertainty.maps import Maps, Planes, entropy_bits, prediction_in

UNLABELLED_GREY = 128


class MaskScoring(Scoring):
    unit = "bits"
    accuracy = "dice"
    review_score = None

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
        mask = None if maps.mask is None else resize(maps.mask, size).clip(0, 1)
        return resized_entropies(maps, resize(maps.mean, size).clip(0, 1), mask, entropy_bits, most_bits=1)

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        return np.rint(mean * 255).astype(np.uint8)

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        assert isinstance(targets, MaskTargets)
        return Predictions(targets.task, mask_reader(paths, targets, findings))

    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        return values if values.dtype == np.uint8 else self.to_image(values)

    def segments(self, prediction: np.ndarray) -> np.ndarray:
        return (prediction > 0.5).view(np.uint8)

    def binary_mask(self, prediction: np.ndarray) -> np.ndarray:
        return 255 * self.segments(prediction)

    def target_display(self, target: Target) -> np.ndarray:
        """The share of the annotators who marked each pixel."""
        annotators = target.labelled.sum(0)
        shares = np.rint(target.values.sum(0) / np.maximum(annotators, 1))
        return np.where(annotators > 0, shares, UNLABELLED_GREY).astype(np.uint8)

    def accuracy_sums(self, mean: np.ndarray, mask: np.ndarray, labelled: np.ndarray, brief: bool) -> ImageStatistics:
        return overlap_sums(mean[labelled] > 0.5, mask[labelled])

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        for key in (key for key in ("mean", "mask") if key in planes):
            if planes[key].ndim != 2 or not 0 <= planes[key].min() <= planes[key].max() <= 1:
                raise InputError(f"`{key}` must be (height, width) probabilities between 0 and 1")
        grey, labelled = target.only()
        resized = {key: resize(plane, target.size) for key, plane in planes.items() if key != "input"}
        planes = filled_from_labelled(resized | {"truth": grey > 128}, labelled)
        mean, mask, maps = planes["mean"].clip(0, 1), planes["truth"], judged_among(planes)

        def sums_of(p: np.ndarray, brief: bool) -> ImageStatistics:
            """No calibrator changes a mask that has a readout of its own."""
            accuracy = self.accuracy_sums(planes["mask"].clip(0, 1) if "mask" in planes else p, mask, labelled, brief)
            return accuracy | calibration_sums(p[labelled], mask[labelled])

        statistics = sums_of(mean, options.brief) | {"scored": float(labelled.any())}
        for calibrator in options.calibration.names:
            p = BernoulliCalibrators().probabilities(options.calibration, calibrator, planes)
            statistics |= calibrated(calibrator, sums_of(p, brief=True) | {"scored": statistics["scored"]})
        predicted = prediction_in(planes) > 0.5
        if "total" in maps and not options.brief:
            expected = self.expected_dice({key: plane[labelled] for key, plane in (planes | {"mean": mean}).items()})
            statistics |= queue_sums(expected, dice_of(predicted[labelled], mask[labelled]), predicted[labelled])
        if options.brief:
            statistics |= levels({key: plane[labelled] for key, plane in maps.items()})
            statistics |= as_statistics(self.image_scores(planes))
        if maps and regions is not None:
            if "total" in maps:
                statistics |= certain_precision_sums(predicted[labelled], mask[labelled], maps["total"][labelled])
            statistics |= judge_entropies(
                name, maps, (predicted, mask), np.abs(mean - mask), labelled, regions, options
            )
        return statistics

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        if samples is not None and (samples.ndim != 3 or not 0 <= samples.min() <= samples.max() <= 1):
            raise InputError("`samples` must be shaped (samples, height, width), and hold masks of 0 and 1")
        drawn = None if samples is None else (samples > 0.5).view(np.uint8)
        predicted = resize(prediction_in(planes), target.size) > 0.5
        masks = Target((target.values > 128).view(np.uint8), target.labelled)
        return judge_disagreement(planes, predicted, masks, drawn, background=0)

    def expected_dice(self, planes: Planes) -> float:
        return expected_dice(planes["mean"], prediction_in(planes) > 0.5, planes.get("epistemic", 0))

    def image_scores(self, planes: Planes) -> dict[str, float]:
        """The object's area and outline are measured with the image as a unit square."""
        predicted = prediction_in(planes) > 0.5
        extents = {"area": predicted.mean() + SMALLEST_EXTENT, "outline": outline_length(predicted)}
        return pooled(judged_among(planes), extents) | {"control_size": float(predicted.mean())}

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = overlap_scores(sums) | calibration_scores(sums) | location_scores(sums)
        return scores | map_scores(sums) | annotator_scores(sums)
