"""Fitting a guarantee to any model's predictions for labelled images."""

import tempfile
from collections.abc import Iterable
from itertools import chain
from numbers import Real
from typing import NamedTuple

import numpy as np

from denseuq.calibration.risk import LossTable, images_needed, smallest_set
from denseuq.data.findings import Findings
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError
from denseuq.tasks.guarantee import Guarantee, digest_of_pair
from denseuq.tasks.sets import Sets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maker, Planes

RESIZED = (
    "was resized to its target; the promise holds only if you also resize new predictions before taking their sets"
)


class Predicted(NamedTuple):
    name: str
    planes: Planes
    target: Target
    maker: Maker
    group: str | None = None


class Request(NamedTuple):
    alpha: float
    delta: float | None
    adaptive: bool

    @classmethod
    def of(cls, alpha: object, delta: object, adaptive: object, task: Task) -> "Request":
        if not task.sets:
            raise InputError(f"{task.name} has no prediction sets, so nothing can be guaranteed")
        if not isinstance(adaptive, bool) or (adaptive and "adaptive" not in task.sets):
            raise InputError("adaptive is true or false, and is only for masks, since other sets adapt already")
        return cls(_share(alpha, "alpha"), None if delta is None else _share(delta, "delta"), adaptive)

    def require_enough(self, count: int, what: str) -> None:
        if count < (needed := images_needed(self.alpha, self.delta)):
            asked = f"alpha {self.alpha:g}" + (f" with delta {self.delta:g}" if self.delta else "")
            raise InputError(
                f"{asked} needs at least {needed} labelled {what}, and there are {count}; add more, or raise alpha"
            )


def _share(value: object, name: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, as 0.1 does for 10%, not {value!r:.50}")
    return float(value)


def fit_guarantee(task: Task, predictions: Iterable[Predicted], request: Request, findings: Findings) -> Guarantee:
    """One pass over the images. Anything that is wrong with one of them stops it, once all have been read."""
    rest = iter(predictions)
    if (first := next(rest, None)) is None:
        findings.require_none()
        raise InputError("there are no predictions to fit a guarantee to")
    rule = "adaptive" if request.adaptive else _usual_rule(task, first)
    sets, makers, fitted_on = task.sets[rule], list[Maker](), dict[str, str]()
    sizes, first_with = np.zeros(len(sets.levels)), dict[str, str]()
    with tempfile.TemporaryFile() as file:
        table = LossTable(file, len(sets.levels))
        for each in chain([first], rest):
            with findings.noting():
                try:
                    _check(each, first, task)
                    curves = sets.curves(each.planes, each.target, sets.levels)
                except InputError as error:
                    raise FileError(each.name, str(error)) from None
                if curves is None:
                    findings.warn(each.name, "has no labelled pixel, so it does not count")
                    continue
                table.add(each.group or each.name, curves.loss)
                sizes += curves.size
                makers.append(each.maker)
                fitted_on[each.name] = digest = digest_of_pair(each.planes, each.target)
                if first_with.setdefault(digest, each.name) != each.name and each.target.values.any():
                    findings.warn(each.name, "repeats another image, which makes the promise unreliable; remove copies")
                if each.planes["mean"].shape[:2] != each.target.size:
                    findings.warn(each.name, RESIZED)
        findings.require_none()
        request.require_enough(table.groups, "groups of images" if first.group else "images")
        number = smallest_set(table.of_groups, len(sizes), request.alpha, request.delta)
        if number < 0:
            raise InputError("no set keeps this promise, however wide; check the units of the predictions")
        risk = float(table.of_groups(number).mean())
    values = {
        "promise": _promise(sets, request, table.groups, is_grouped=bool(first.group)),
        **{"task": task.name, "channels": task.channels, "alpha": request.alpha, "delta": request.delta},
        **{"rule": rule, sets.level_name: float(sets.levels[number])},
        **{"risk": risk, "set_size": sizes[number] / len(makers), "model": first.maker.model},
        "groups": table.groups if first.group else None,
        "known_unseen": all(maker.has_seen is False for maker in makers),
        "unfamiliar": sum(bool(maker.is_unfamiliar) for maker in makers),
        "fitted_on": fitted_on,
    }
    return Guarantee.read(values, "guarantee")


def _usual_rule(task: Task, predicted: Predicted) -> str:
    return next(rule for rule, sets in task.sets.items() if sets.suits(predicted.planes))


def _check(each: Predicted, first: Predicted, task: Task) -> None:
    if each.maker.has_seen:
        raise InputError(
            "its image trained or calibrated the model, so it cannot support a guarantee; give labelled images that "
            "it has not seen"
        )
    if each.maker.model != first.maker.model:
        own, other = (one.maker.model or "an unnamed model" for one in (each, first))
        raise InputError(f"is a prediction of {own}, and {first.name} is one of {other}; give those of one model")
    if _usual_rule(task, each) != _usual_rule(task, first):
        raise InputError(f"differs from {first.name} in whether it has a variance; give `total` for all or for none")


def _promise(sets: Sets, request: Request, count: int, *, is_grouped: bool) -> str:
    sure = f"with {100 * (1 - request.delta):.10g}% confidence " if request.delta else ""
    new, average = ("groups of images", "on average over the groups") if is_grouped else ("images", "on average")
    return (
        f"If new {new} come from the same source as these {count}, then {sure}the set leaves out {average} at most "
        f"{100 * request.alpha:.10g}% of {sets.left_out}."
    )
