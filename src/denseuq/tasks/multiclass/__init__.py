"""One of several classes at each pixel."""

from dataclasses import replace
from typing import Self

from denseuq.errors import InputError
from denseuq.tasks.task import SEGMENTATION_SETTINGS, Parts, Task


class Multiclass(Task):
    likelihood = "categorical"
    parts = Parts(
        targets="denseuq.tasks.multiclass.targets:ClassTargets",
        objective="denseuq.tasks.multiclass.objective:ClassLoss",
        scoring="denseuq.tasks.multiclass.scoring:ClassScoring",
        calibrators="denseuq.calibration.probabilities:CategoricalCalibrators",
        reporting="denseuq.tasks.multiclass.reporting:ClassReporting",
        sets="denseuq.tasks.multiclass.sets:RULES",
    )
    label_options = ("num_classes", "ignore_index", "ignore_colour", "class_names", "class_colours", "class_mapping")
    own_settings = (*SEGMENTATION_SETTINGS, "training.left_out_classes")
    probability_readout = True

    @property
    def channels(self) -> int:
        if self.labels.num_classes is None:
            raise InputError(f"{self.name} needs the number of classes: give the data set a num_classes")
        return self.labels.num_classes

    def with_channels(self, channels: int) -> Self:
        if channels < 2:
            raise InputError(
                f"{self.name} needs a `mean` with a probability for each class, and maps with no class axis"
            )
        return replace(self, labels=self.labels.model_copy(update={"num_classes": self.labels.num_classes or channels}))
