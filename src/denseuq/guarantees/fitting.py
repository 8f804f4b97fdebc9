"""Fitting a guarantee to any model's predictions for labelled images."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from numbers import Real
from typing import BinaryIO, NamedTuple

import numpy as np

from denseuq.data.findings import Findings
from denseuq.errors import InputError, blaming
from denseuq.guarantees.guarantee import Guarantee, digest_of_pair
from denseuq.guarantees.risk import LossTable, images_needed, smallest_set
from denseuq.io.case import Case
from denseuq.tasks.sets import Curves, Sets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import UNNAMED, PredictionSource

RESIZED = (
    "was resized to its target; the promise holds only if you also resize new predictions before taking their sets"
)


class Promise(NamedTuple):
    """What a guarantee is asked to promise."""

    alpha: float
    delta: float | None
    adaptive: bool

    @classmethod
    def of(cls, alpha: object, delta: object, adaptive: object, task: Task) -> "Promise":
        """Return the promise of these arguments, or raise if one of them is wrong for this task."""
        if not task.sets:
            raise InputError(f"{task.name} has no prediction sets, so nothing can be guaranteed")
        if not isinstance(adaptive, bool) or (adaptive and "adaptive" not in task.sets):
            raise InputError("adaptive is true or false, and is only for masks, since other sets adapt already")
        return cls(_share(alpha, "alpha"), None if delta is None else _share(delta, "delta"), adaptive)

    def delta_of_a_part(self, task: Task) -> float | None:
        """Return each class's share of delta, so that the confidence is that all of them keep the promise."""
        return self.delta and self.delta / len(next(iter(task.sets.values())).promised_parts())

    def require_enough(self, count: int, what: str, task: Task) -> None:
        """Raise unless this many images, or whatever else they are, can support the promise."""
        if count < (needed := images_needed(self.alpha, self.delta_of_a_part(task))):
            asked = f"alpha {self.alpha:g}" + (f" with delta {self.delta:g}" if self.delta else "")
            raise InputError(
                f"{asked} needs at least {needed} labelled {what}, and there are {count}; add more, or raise alpha"
            )


def _share(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, as 0.1 does for 10%, not {value!r:.50}")
    return float(value)


class _Losses:
    """The losses and the sizes of the images that a guarantee is fitted on."""

    def __init__(self, sets: Sets, file: BinaryIO) -> None:
        self.sets = sets
        self.tables = {part: LossTable(file) for part in sets.promised_parts()}
        self.sizes = np.zeros((sets.parts, len(sets.levels)))
        self.groups = set[str]()  # those that hold some part

    def add(self, group: str, curves: Curves) -> None:
        self.sizes += curves.size
        for part in self.tables.keys() & np.flatnonzero(curves.holds).tolist():
            self.tables[part].add(group, curves.loss[part])
            self.groups.add(group)

    def smallest_sets(self, alpha: float, delta: float | None) -> dict[int, int]:
        """Return the number of the smallest set that keeps the promise, for each part that enough groups hold."""
        needed = images_needed(alpha, delta)
        numbers = {}
        for part, table in self.tables.items():
            if table.groups >= needed:
                numbers[part] = smallest_set(table.of_groups, len(self.sets.levels), alpha, delta)
        if min(numbers.values(), default=0) < 0:
            raise InputError("no set keeps this promise, however wide; check the units of the predictions")
        return numbers


def fit_guarantee(task: Task, cases: Iterable[Case], promise: Promise, findings: Findings) -> Guarantee:
    """Fit a guarantee in one pass. Anything that is wrong with an image stops it, once all have been read."""
    rest = iter(cases)
    if (first := next(rest, None)) is None:
        raise InputError("there are no predictions to fit a guarantee to")
    usual_rule = _usual_rule(task, first)
    rule = "adaptive" if promise.adaptive else usual_rule
    every = chain(iter([first]), rest)  # a list itself would be kept to the end
    first = first._replace(planes={})  # or a large case's maps would outlive it
    sets = task.sets[rule]
    sources: list[PredictionSource] = []
    fitted_on: dict[str, str] = {}
    first_with_digest: dict[str, str] = {}
    with tempfile.TemporaryFile() as file:
        losses = _Losses(sets, file)
        for case in every:
            with findings.noting(), blaming(case.title):
                _check(case, first, usual_rule, task)
                if (curves := sets.curves(case.planes, case.target, sets.levels)) is None:
                    findings.warn(case.title, "has no labelled pixel, so it does not count")
                    continue
                # Files of several folders may share a name, and are still separate images.
                name = f"{case.name} ({len(sources)})" if case.name in fitted_on else case.name
                losses.add(case.group or name, curves)
                sources.append(case.source)
                digest = digest_of_pair(case.planes, case.target)
                fitted_on[name] = digest
                if first_with_digest.setdefault(digest, name) != name and case.target.values.any():
                    findings.warn(
                        case.title, "repeats another image, which makes the promise unreliable; remove copies"
                    )
                if task.scoring.size_of(case.planes["mean"]) != case.target.size:
                    findings.warn(case.title, RESIZED)
        findings.require_none()
        units = ("groups of images" if first.group else "images") + sets.which_images
        most = max(table.groups for table in losses.tables.values())
        promise.require_enough(most, f"{units} of one class" if sets.parts > 1 else units, task)
        rule_values = _fitted_rule(losses, promise.alpha, promise.delta_of_a_part(task), len(sources))
    values = {
        "promise": _in_words(sets, promise, len(losses.groups), units, is_grouped=bool(first.group)),
        "task": task.name,
        "channels": task.channels,
        "class_names": task.labels.class_names,
        "alpha": promise.alpha,
        "delta": promise.delta,
        "rule": rule,
        "model": first.source.model,
        "groups": len(losses.groups) if first.group else None,
        "known_unseen": all(source.has_seen is False for source in sources),
        "unfamiliar": sum(bool(source.is_unfamiliar) for source in sources),
        "fitted_on": fitted_on,
    }
    return Guarantee.read(values | rule_values, "guarantee")


def _fitted_rule(losses: _Losses, alpha: float, delta: float | None, images: int) -> dict[str, object]:
    """Return the levels that keep the promise, with their risk and size, as the fields of a guarantee."""
    sets = losses.sets
    fitted = losses.smallest_sets(alpha, delta)
    # Only the largest set keeps the promise for a class that is too rare to fit. An ignored number gets the empty one.
    too_rare = [part for part in losses.tables if part not in fitted]
    numbers = [fitted.get(part, 0 if part in too_rare else -1) for part in range(sets.parts)]
    levels = sets.levels[numbers].tolist()
    values = {
        sets.level_name: min(levels),
        "risk": np.mean([losses.tables[part].of_groups(number).mean() for part, number in fitted.items()]),
        "set_size": losses.sizes[range(sets.parts), numbers].sum() / images,
    }
    return values | {"thresholds": levels, "too_rare": too_rare} if sets.parts > 1 else values


def _usual_rule(task: Task, case: Case) -> str:
    return next(rule for rule, sets in task.sets.items() if sets.suits(case.planes))


def _check(case: Case, first: Case, usual_rule: str, task: Task) -> None:
    """Raise if a case is known to the model, or is of another model or kind than the first."""
    if case.source.has_seen:
        raise InputError(
            "its image trained or calibrated the model, so it cannot support a guarantee; give labelled images that "
            "it has not seen"
        )
    if case.source.model != first.source.model:
        own, other = (one.source.model or UNNAMED for one in (case, first))
        raise InputError(f"is a prediction of {own}, and {first.title} is one of {other}; give those of one model")
    if _usual_rule(task, case) != usual_rule:
        raise InputError(f"differs from {first.title} in whether it has a variance; give `total` for all or for none")


def _in_words(sets: Sets, promise: Promise, count: int, units: str, *, is_grouped: bool) -> str:
    sure = f"with {100 * (1 - promise.delta):.10g}% confidence " if promise.delta else ""
    average = "on average over the groups" if is_grouped else "on average"
    return (
        f"If new {units} come from the same source as these {count}, then {sure}the set leaves out {average} at most "
        f"{100 * promise.alpha:.10g}% of {sets.left_out}."
    )
