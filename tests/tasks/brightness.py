"""A toy task, as a contributor would write one: a grey picture's brightness at each pixel."""

from typing import ClassVar

import numpy as np

from denseuq.data.images import read_image, resize
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.metrics.calibration import interval_scores
from denseuq.metrics.statistics import means_over_images
from denseuq.metrics.uncertainty_scores import judged_among, map_scores
from denseuq.tasks.objective import RegressionObjective
from denseuq.tasks.regression import judge_variances, steepness, variance_scores
from denseuq.tasks.reporting import INTERVALS, Column, Reporting
from denseuq.tasks.scoring import REGRESSION_GROUPS, Scoring
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Parts, Task
from denseuq.uncertainty.decomposition import Draw
from denseuq.uncertainty.maps import Maps, planes_of

ACCURACY = {"closeness": Column("closeness ↑"), "share_wrong": Column("share wrong ↓")}


class Brightness(Task):
    likelihood = "gaussian"
    parts = Parts(
        targets=f"{__name__}:GreyTargets",
        objective=f"{__name__}:AbsoluteError",
        scoring=f"{__name__}:GreyScoring",
        calibrators="denseuq.calibration.gaussian:GaussianCalibrators",
        reporting=f"{__name__}:GreyReporting",
    )


class GreyTargets(Targets):
    def read(self, path):
        return self.from_array(read_image(path).mean(2) / 255)

    def from_array(self, values):
        return Target.of(np.float32(values))

    def resize_one(self, values, labelled, size):
        return resize(values, size), resize(labelled, size, nearest=True)


class AbsoluteError(RegressionObjective):
    resampling = "bilinear"
    typical_error, pixel_weight = 0.1, 1

    def target_values(self, stored):
        return stored[:, None]

    def to_output(self, values):
        return values

    def output_picture(self, output):
        return output

    def pixel_loss(self, output, values):
        return (output - values).abs()

    def loss(self, output, target, pixel_loss, training):
        return target.mean_of(pixel_loss(output, target.values))

    def prediction(self, output, variance=None):
        return Draw(output[:, 0], None if variance is None else variance[:, 0])


class GreyScoring(Scoring):
    unit, accuracy = "grey²", "closeness"
    score_groups: ClassVar = {**REGRESSION_GROUPS, "accuracy": tuple(ACCURACY)}

    def check_prediction(self, planes, target):
        if planes["mean"].ndim != 2:
            raise InputError("`mean` must be (height, width) greys")

    def resize_maps(self, maps, size):
        return Maps(**{name: resize(plane, size) for name, plane in planes_of(maps).items()})

    def to_image(self, mean):
        return np.uint8(255 * mean.clip(0, 1))

    def to_display(self, values, like):
        return self.to_image(values)

    def measure_image(self, name, planes, target, regions, options):
        mean = resize(planes["mean"], target.size)
        residual = (mean - target.only()[0]).reshape(-1, 1)
        maps = {key: resize(plane, target.size) for key, plane in judged_among(planes).items()}
        maps = {key: plane.ravel() for key, plane in (maps | {"control_edge": steepness(mean)}).items()}
        wrong, regions = abs(residual[:, 0]) > 0.5, None if regions is None else regions.ravel()
        accuracy = {"closeness": 1 - abs(residual).mean(), "share_wrong": wrong.mean()}
        return accuracy | judge_variances(name, maps, abs(residual), wrong, regions, options)

    def image_scores(self, planes):
        return variance_scores(planes, planes["mean"])

    def summarise(self, sums):
        return means_over_images(sums, ["closeness", "share_wrong"]) | interval_scores(sums) | map_scores(sums)


class GreyReporting(Reporting):
    title, headline = "brightness", ("closeness", "share_wrong")
    accuracy = ACCURACY
    calibration, reliability_axes = INTERVALS, ("interval", "share within it")
