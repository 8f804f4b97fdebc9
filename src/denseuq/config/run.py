"""A run's settings hold everything that decides one training."""

from typing import Self

from pydantic import NonNegativeInt, model_validator

from denseuq.config.labels import Labels
from denseuq.config.method import MemberWeights, Method
from denseuq.config.recipe import OwnModule, Setup
from denseuq.config.section import Name
from denseuq.errors import InputError
from denseuq.tasks.registry import task_of

# Far enough apart that the ensembles of two seeds share no member.
MEMBER_SEED_STEP = 1000


class RunSettings(Setup):
    task: str
    labels: Labels | None = None  # of the training set's classes
    method_name: Name
    seed: NonNegativeInt
    method: Method

    @model_validator(mode="after")
    def _check_against_task(self) -> Self:
        task_of(self.task, self.labels).check(self)
        return self

    def check_trainable(self, *, has_a_module: bool = False) -> None:
        """Raise if the network is a user's module that cannot be built, or that the method cannot use.

        This is no part of validation, since params.yaml also defines methods that a study with a module never runs.
        """
        if not isinstance(self.network.encoder, OwnModule):
            return
        if not self.network.encoder.factory and not has_a_module:
            raise InputError("network.encoder.factory: name what builds the module, as in denseuq_unet:build")
        try:
            self.method.check_supports_user_module()
        except InputError as error:
            raise InputError(f"{self.method_name}: {error}") from None

    def with_training(self, **changes: object) -> Self:
        return self.model_copy(update={"training": self.training.model_copy(update=changes)})

    def with_encoder(self, **changes: object) -> Self:
        encoder = self.network.encoder.model_copy(update=changes)
        return self.model_copy(update={"network": self.network.model_copy(update={"encoder": encoder})})

    @property
    def has_a_teacher(self) -> bool:
        """Return whether the run makes pseudo-labels. A method that builds on another leaves them to its source."""
        return bool(self.training.pseudo_labels and not self.method.of)

    @property
    def source_seeds(self) -> list[int]:
        """Return the seeds of the runs of `method.of` that this one needs. An ensemble starts with its own seed."""
        weights = self.method.weights
        if isinstance(weights, MemberWeights):
            return [self.seed + MEMBER_SEED_STEP * member for member in range(weights.members)]
        return [self.seed] if self.method.of else []
