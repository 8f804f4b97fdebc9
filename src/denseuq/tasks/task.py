"""A task, with its settings and its parts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from denseuq.config.labels import FOR_ANY_TASK, Labels
from denseuq.config.recipe import Restorer, Setup
from denseuq.errors import InputError

if TYPE_CHECKING:
    from denseuq.calibration.stored import Calibrators
    from denseuq.tasks.objective import Objective
    from denseuq.tasks.reporting import Reporting
    from denseuq.tasks.scoring import Scoring
    from denseuq.tasks.sets import Sets
    from denseuq.tasks.targets import Targets
    from denseuq.uncertainty.maps import Likelihood

FLAGS = ("num_classes", "ignore_index", "depth_scale")
SEGMENTATION_SETTINGS = tuple(
    f"training.{key}"
    for key in ("label_smoothing", "guided_smoothing", "probability_readout", "pseudo_labels", "smoothness")
)


class Parts(NamedTuple):
    """Each part of a task is named by its class, as `module:Class`."""

    targets: str
    objective: str
    scoring: str
    calibrators: str
    reporting: str
    sets: str | None = None  # a dictionary of rules, with the usual one first


@dataclass(frozen=True)
class Task:
    """Each part is a class in a module of its own, which is imported on first use.

    So scoring needs no torch, and editing a score or a caption does not outdate a training.
    """

    name: str
    labels: Labels

    likelihood: ClassVar[Likelihood]
    parts: ClassVar[Parts]
    label_options: ClassVar[tuple[str, ...]] = ()  # the fields of `Labels` that mean something to it
    own_settings: ClassVar[tuple[str, ...]] = ()  # those in `check` that it does take
    probability_readout: ClassVar[bool] = False  # where a recipe does not say
    scoring_options: ClassVar[tuple[str, ...]] = ()  # the keys under `scoring` in params.yaml that it alone reads

    def __post_init__(self) -> None:
        for option in sorted(self.labels.plain().keys() - self.understood):
            flag = f" (--{option.replace('_', '-')})" if option in FLAGS else ""
            raise InputError(f"{option}{flag} means nothing for {self.name}; leave it out")

    @property
    def understood(self) -> set[str]:
        return {*self.label_options, *FOR_ANY_TASK}

    @property
    def channels(self) -> int:
        """Return the number of a prediction's channels. Several are the last axis of its `mean`."""
        return 1

    def with_labels(self, labels: Labels) -> Self:
        return replace(self, labels=labels)

    def declared(self, labels: Labels) -> Self:
        """Return the task with those of a folder's labels that it understands. Its own take precedence."""
        taken = {key: value for key, value in labels.plain().items() if key in self.understood}
        return self.with_labels(Labels.read(taken | self.labels.plain(), "dataset.yaml, with the options given"))

    def with_channels(self, channels: int) -> Self:
        """Return the task of a prediction that has this many channels."""
        return self

    def with_its_readouts(self, training: Mapping[str, object]) -> dict[str, object]:
        """Return a recipe's training block, without `probability_readout` if this task has only one readout."""
        settled = dict(training)
        wanted = settled.pop("probability_readout", None)
        wanted = self.probability_readout if wanted is None else wanted
        is_kept = wanted is not False and "training.probability_readout" in self.own_settings
        return settled | {"probability_readout": wanted} if is_kept else settled

    def check(self, setup: Setup) -> None:
        """Refuse settings that belong to another task."""
        given = {
            "network.encoder: slim, deepdeblur or mprnet": isinstance(setup.network.encoder, Restorer),
            "network.depth_unit": setup.network.depth_unit,
            "training.variance_folds": setup.training.variance_folds,
            "training.pixel_loss": setup.training.pixel_loss,
            "training.augment.reblur": setup.training.augment.reblur,
            "training.edge_weight": setup.training.edge_weight is not None,
            "training.label_smoothing": setup.training.label_smoothing,
            "training.guided_smoothing": setup.training.guided_smoothing,
            "training.left_out_classes": setup.training.left_out_classes,
            "training.probability_readout": setup.training.probability_readout,
            "training.pseudo_labels": setup.training.pseudo_labels,
            "training.smoothness": setup.training.smoothness,
        }
        for key, value in given.items():
            if value and not key.startswith(self.own_settings):
                raise InputError(f"{key} does not apply to {self.name}")

    def modules(self, *parts: str) -> tuple[str, ...]:
        """Return the modules that a job runs if it uses these parts."""
        places = (getattr(self.parts, part) for part in parts)
        return type(self).__module__, *(place.partition(":")[0] for place in places if place)

    @cached_property
    def targets(self) -> Targets:
        return resolve_name(self.parts.targets)(self)

    @cached_property
    def objective(self) -> Objective:
        return resolve_name(self.parts.objective)(self)

    @cached_property
    def scoring(self) -> Scoring:
        return resolve_name(self.parts.scoring)(self)

    @cached_property
    def calibrators(self) -> Calibrators:
        return resolve_name(self.parts.calibrators)()

    @cached_property
    def reporting(self) -> Reporting:
        return resolve_name(self.parts.reporting)(self)

    @cached_property
    def sets(self) -> dict[str, Sets]:
        """Return the task's prediction sets, if it has any, by the names of their rules."""
        return {name: rule(self) for name, rule in resolve_name(self.parts.sets).items()} if self.parts.sets else {}
