"""Depth in metres from one image."""

from denseuq.tasks.task import Parts, Task


class Depth(Task):
    likelihood = "gaussian"
    parts = Parts(
        targets="denseuq.tasks.depth.targets:DepthTargets",
        objective="denseuq.tasks.depth.objective:InverseDepthLoss",
        scoring="denseuq.tasks.depth.scoring:DepthScoring",
        calibrators="denseuq.calibration.gaussian:GaussianCalibrators",
        reporting="denseuq.tasks.depth.reporting:DepthReporting",
        sets="denseuq.tasks.depth.sets:RULES",
    )
    label_options = ("depth_scale", "missing_depth")
    own_settings = ("network.depth_unit", "training.variance_folds")
