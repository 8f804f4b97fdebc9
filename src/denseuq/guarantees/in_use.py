"""A guarantee in use refuses predictions that it is not for, and notes what may make its promise lapse."""

import re
import threading
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from denseuq.data.duplicates import short_digest
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import InputError
from denseuq.io.case import Annotation, Case
from denseuq.io.sources import WITHOUT_EPISTEMIC
from denseuq.io.storage import as_stored
from denseuq.metrics.familiarity import FLAGGED_ANYWAY, are_too_many
from denseuq.metrics.statistics import ImageStatistics
from denseuq.tasks.numbering import numbers_among
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Planes, PredictionSource

if TYPE_CHECKING:
    from denseuq.guarantees.guarantee import Guarantee

DETAILS = re.compile(r" \([^()]*\)")  # in a model's name: its precision, its draws or a checksum of its weights


def digest_of_pair(task: Task, planes: Planes, target: Target) -> str:
    """Return a hash of a few rows of a prediction and its target, which is the same in memory and from a file."""
    predicted, true = (each[:: max(len(each) // 8, 1)] for each in (planes["mean"], target.values[0]))
    rows = as_stored("mean", predicted, task), true
    return short_digest(np.concatenate([each.astype(np.float32).ravel() for each in rows]))


def _are_different(first: str, second: str) -> bool:
    """Return whether two names are surely of two models. Earlier releases left out the details in brackets."""
    if DETAILS.search(first) and DETAILS.search(second):
        return first != second
    return DETAILS.sub("", first) != DETAILS.sub("", second)


class GuaranteeInUse:
    """This holds one guarantee for the predictions of one call. Several threads may use it at once."""

    def __init__(self, guarantee: "Guarantee", task: Task) -> None:
        if task_of(guarantee.task).parts.objective != task.parts.objective:
            raise InputError(f"this guarantee is for {guarantee.task}, and these predictions are for {task.name}")
        if guarantee.channels != task.channels:
            raise InputError(f"this guarantee is for {guarantee.channels} classes, and not for {task.channels}")
        if guarantee.class_names and task.labels.class_names:
            numbers = numbers_among(task.labels.class_names, guarantee.class_names)
            if (numbers != np.arange(task.channels)).any():
                raise InputError(f"this guarantee is for the classes {', '.join(guarantee.class_names)}, in that order")
        guarantee.require_a_rule_for(task)
        self.guarantee = guarantee
        self.task = task
        self._fitted_digests = set(guarantee.fitted_on.values())
        self._models = set[str | None]()
        self._counts = Counter[str]()  # of the images that are familiar, are unfamiliar, or that it was fitted on
        self._lock = threading.Lock()

    def require_the_model(self, model: str | None) -> None:
        """Raise if the guarantee was surely fitted to another model than the one of this name."""
        if (
            model
            and self.guarantee.model
            and _are_different(self._as_it_matters(model), self._as_it_matters(self.guarantee.model))
        ):
            cure = "predict with the same run, precision, draws, calibrator and maps, or run conformalize again"
            if self.guarantee.holds_for:
                cure = "predict with that ready model, with the precision int8 and no other option"
            fitted = f"this guarantee was fitted to the predictions of {self.guarantee.model}"
            raise InputError(f"{fitted}, and these are of {model}; {cure}")

    def _as_it_matters(self, model: str) -> str:
        """Return a model's name without any mention of a missing map that this guarantee does not read."""
        return model.removesuffix(WITHOUT_EPISTEMIC) if self.guarantee.of in ("pixels", "objects") else model

    def sets_for(self, planes: Planes, source: PredictionSource, valid: np.ndarray | None = None) -> dict[str, Any]:
        """Return one image's sets, by the names that they have in `Maps`. They depend only on its `valid` pixels."""
        if valid is not None and valid.any():
            planes = filled_from_labelled(planes, valid)
        self.admit(planes, source)
        return self.guarantee.sets_at(self.task, planes, valid)

    def measure(self, case: Case, each: list[Annotation]) -> ImageStatistics:
        """Return how well the promise is kept on one case. `each` is empty for a task that has no classes."""
        self.admit(case.planes, case.source)
        if case.target.values.any() and digest_of_pair(self.task, case.planes, case.target) in self._fitted_digests:
            self._count("fitted on")
        return self.guarantee.measure(self.task, case, each)

    def admit(self, planes: Planes, source: PredictionSource) -> None:
        """Raise if this guarantee is not for a prediction, and else note its source."""
        self.require_the_model(source.model)
        if not all(np.isfinite(planes[key]).all() for key in ("mean", "total") if key in planes):
            raise InputError("a prediction holds NaN or an infinity, so it has no set")
        self._models.add(source.model and self._as_it_matters(source.model))
        if source.is_unfamiliar is not None:
            self._count("unfamiliar" if source.is_unfamiliar else "familiar")

    def _count(self, kind: str) -> None:
        with self._lock:
            self._counts[kind] += 1

    def warnings(self) -> list[str]:
        """Return a message for each thing seen so far that may make the promise lapse."""
        guarantee = self.guarantee
        found = []
        if self._models - {guarantee.model and self._as_it_matters(guarantee.model)}:
            found.append("it cannot be told whether this guarantee was fitted to this model; it holds for no other")
        found += guarantee.caveats()
        if fitted_on := self._counts["fitted on"]:
            found.append(f"the guarantee was fitted on {fitted_on} of these images, so they do not test it")
        flagged = self._counts["unfamiliar"]
        judged = flagged + self._counts["familiar"]
        # Its own images may have been unfamiliar to the model too, which does the promise no harm.
        usual = max(FLAGGED_ANYWAY, (guarantee.unfamiliar + 1) / (len(guarantee.fitted_on) + 2))
        if are_too_many(flagged, judged, usual):
            found.append(
                f"the guarantee may not hold here: {flagged} of {judged} images are unfamiliar to the model, "
                f"and only {guarantee.unfamiliar} of the {len(guarantee.fitted_on)} that it was fitted on were. "
                "Fit it again on labelled images from this source"
            )
        return found


def warnings_of(each: Iterable[GuaranteeInUse]) -> list[str]:
    """Return the warnings of several guarantees, each of them once."""
    return list(dict.fromkeys(warning for in_use in each for warning in in_use.warnings()))
