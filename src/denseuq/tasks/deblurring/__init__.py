"""A sharp image from a blurred one."""

from denseuq.config.recipe import OwnModule, Restorer, Setup
from denseuq.errors import InputError
from denseuq.tasks.task import Parts, Task


class Deblurring(Task):
    likelihood = "gaussian"
    parts = Parts(
        targets="denseuq.tasks.deblurring.targets:SharpTargets",
        objective="denseuq.tasks.deblurring.objective:RestorationLoss",
        scoring="denseuq.tasks.deblurring.scoring:RestorationScoring",
        calibrators="denseuq.calibration.gaussian:GaussianCalibrators",
        reporting="denseuq.tasks.deblurring.reporting:RestorationReporting",
        sets="denseuq.tasks.deblurring.sets:RULES",
    )
    own_settings = ("network.encoder", "training.pixel_loss", "training.augment.reblur")
    scoring_options = ("colour_bound",)

    @property
    def channels(self) -> int:
        return 3

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if not isinstance(setup.network.encoder, Restorer | OwnModule):
            raise InputError(f"network.encoder: the networks of {self.name} are slim, deepdeblur, mprnet and module")
