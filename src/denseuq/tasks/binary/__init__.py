"""One object against its background."""

from denseuq.tasks.task import Parts, Task


class Binary(Task):
    likelihood = "bernoulli"
    parts = Parts(
        targets="denseuq.tasks.binary.targets:MaskTargets",
        objective="denseuq.tasks.binary.objective:StructureLoss",
        scoring="denseuq.tasks.binary.scoring:MaskScoring",
        calibrators="denseuq.calibration.bernoulli:BernoulliCalibrators",
        reporting="denseuq.tasks.binary.reporting:MaskReporting",
        sets="denseuq.tasks.binary.sets:RULES",
    )
    label_options = ("ignore_index", "ignore_colour", "foreground", "foreground_colours", "graded", "inverted")
    own_settings = ("training.label_smoothing", "training.edge_weight", "training.probability_readout")
    probability_readout = True
