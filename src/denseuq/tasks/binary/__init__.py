"""One object against its background."""

from denseuq.tasks.task import SEGMENTATION_SETTINGS, Parts, Task


class Binary(Task):
    likelihood = "bernoulli"
    parts = Parts(
        targets="denseuq.tasks.binary.targets:MaskTargets",
        objective="denseuq.tasks.binary.objective:StructureLoss",
        scoring="denseuq.tasks.binary.scoring:MaskScoring",
        calibrators="denseuq.calibration.probabilities:BernoulliCalibrators",
        reporting="denseuq.tasks.binary.reporting:MaskReporting",
        sets="denseuq.tasks.binary.sets:RULES",
    )
    label_options = (
        "ignore_index",
        "ignore_colour",
        "foreground",
        "foreground_colours",
        "instances",
        "graded",
        "inverted",
    )
    own_settings = (*SEGMENTATION_SETTINGS, "training.edge_weight")
    probability_readout = True
