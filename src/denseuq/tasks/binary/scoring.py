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
from denseuq.planes import OnDemand, changed, makers_of, where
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


def _require_probabilities(name: str, plane: np.ndarray) -> None:
    if plane.ndim != 2 or not 0 <= plane.min() <= plane.max() <= 1:
        raise InputError(f"`{name}` must be (height, width) probabilities between 0 and 1")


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
        return overlap_sums((mean > 0.5)[labelled], mask[labelled])

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        for key in (key for key in ("mean", "mask") if key in planes):
            _require_probabilities(key, planes[key])
        grey, labelled = target.only()
        given = OnDemand(makers_of(planes, (key for key in planes if key != "input")))
        resized = changed(given, lambda plane: resize(plane, target.size))
        planes = filled_from_labelled(OnDemand(makers_of(resized) | {"truth": lambda: grey > 128}), labelled)
        shares = changed(OnDemand(makers_of(planes, ("mean", "mask"))), lambda plane: plane.clip(0, 1))
        mask, maps, known = planes["truth"], judged_among(planes), where(labelled)

        statistics = self.accuracy_sums(prediction_in(shares), mask, labelled, options.brief)
        statistics |= calibration_sums(known(shares["mean"]), known(mask)) | {"scored": float(labelled.any())}
        for calibrator in options.calibration.names:
            p = BernoulliCalibrators().probabilities(options.calibration, calibrator, planes)
            # No calibrator changes a mask that has a readout of its own.
            own = self.accuracy_sums(shares.get("mask", p), mask, labelled, brief=True)
            own |= calibration_sums(known(p), known(mask)) | {"scored": statistics["scored"]}
            statistics |= calibrated(calibrator, own)
        predicted = prediction_in(planes) > 0.5
        if "total" in maps and not options.brief:
            expected = self.expected_dice(changed(OnDemand(makers_of(planes) | makers_of(shares, ["mean"])), known))
            statistics |= queue_sums(expected, dice_of(known(predicted), known(mask)), known(predicted))
        if options.brief:
            statistics |= levels(changed(maps, known))
            statistics |= as_statistics(self.image_scores(planes))
        if maps and regions is not None:
            if "total" in maps:
                statistics |= certain_precision_sums(known(predicted), known(mask), known(maps["total"]))
            error = np.abs(shares["mean"] - mask)
            statistics |= judge_entropies(name, maps, (predicted, mask), error, labelled, regions, options)
        return statistics

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        if samples is not None and (samples.ndim != 3 or not 0 <= samples.min() <= samples.max() <= 1):
            raise InputError("`samples` must be shaped (samples, height, width), and hold masks of 0 and 1")
        drawn = None if samples is None else (samples > 0.5).view(np.uint8)
        predicted = resize(prediction_in(planes), target.size) > 0.5
        masks = Target((target.values > 128).view(np.uint8), target.labelled)
        return judge_disagreement(planes, predicted, masks, drawn, background=0)

    def expected_dice(self, planes: Planes) -> float:
        predicted = prediction_in(planes) > 0.5
        return expected_dice(planes["mean"], predicted, planes.get("epistemic"))

    def image_scores(self, planes: Planes) -> dict[str, float]:
        """The object's area and outline are measured with the image as a unit square."""
        predicted = prediction_in(planes) > 0.5
        extents = {"area": predicted.mean() + SMALLEST_EXTENT, "outline": outline_length(predicted)}
        return pooled(judged_among(planes), extents) | {"control_size": float(predicted.mean())}

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        scores = overlap_scores(sums) | calibration_scores(sums) | location_scores(sums)
        return scores | map_scores(sums) | annotator_scores(sums)
