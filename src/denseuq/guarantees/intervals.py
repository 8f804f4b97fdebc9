"""A guarantee of a size, a Dice or a function gives each case an interval that holds the truth in most cases.

An interval reaches from the predicted value by a multiple of the case's own spread, plus a constant. The labelled cases
both choose how much of it is constant and set the multiple. That stays valid because the interval also spans every
other choice that one new case could have made the best (Liang, Zhu and Barber, 2024).
"""

import math
from collections import defaultdict
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PrivateAttr

from denseuq.config.section import Section
from denseuq.data.units import pixel_size
from denseuq.errors import InputError
from denseuq.guarantees.guarantee import FUNCTION, Guarantee
from denseuq.guarantees.in_use import GuaranteeInUse
from denseuq.guarantees.promise import ON_AVERAGE, Fit, Function, Promise, percent
from denseuq.guarantees.quantities import ROUNDING, WHOLE_CASE, Dice, OwnFunction, Quantity, Reading, Size
from denseuq.guarantees.risk import images_needed, smallest_set
from denseuq.io.case import Annotation, Case
from denseuq.metrics.intervals import CONSTANT_SHARES, OF_A_GUARANTEE, blended, class_sums
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.statistics import ImageStatistics
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, planes_of

NAMELESS = ("<lambda>", "partial")
# The other cases have nothing to get wrong, and would only make the intervals look safer than they are.
COUNTED = {
    "size": " with a true or predicted object",
    "dice": " with a predicted object",
    FUNCTION: " for which the function is defined",
}
Interval = tuple[float, float]


class Rule(Section):
    """The interval of one class reaches, on each side, as far as the largest `multiple * spread + constant`."""

    reaches: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...]  # each is a multiple and a constant
    constant_reach: NonNegativeFloat  # of the control, which keeps the same promise and reads no spread
    is_relative: bool | None = None  # whether the constants are shares of the case's extent, as in a ready model's

    def interval(self, reading: Reading) -> Interval:
        """Return the ends of the interval, which are the widest possible where the prediction has no value."""
        if math.isnan(reading.value):
            return reading.least, reading.most
        # The same model's masks keep the promise under the control, even if its probabilities were fitted on.
        reaches = (*self.reaches, (0, self.constant_reach)) if reading.is_hard else self.reaches
        unit = reading.most if self.is_relative else 1
        down, up = (
            ROUNDING * max(multiple * spread + constant * unit for multiple, constant in reaches)
            for spread in (reading.below, reading.above)
        )
        return max(reading.value - down, reading.least), min(reading.value + up, reading.most)

    def relative_to(self, extent: float) -> "Rule":
        """Return the rule for cases of any extent, from that for cases of this one."""
        reaches = tuple((multiple, constant / extent) for multiple, constant in self.reaches)
        return Rule(reaches=reaches, constant_reach=self.constant_reach / extent, is_relative=True)

    @property
    def control(self) -> "Rule":
        return self.model_copy(update={"reaches": ((0, self.constant_reach),)})


def _quantity_of(kind: str, function: Function | None, task: Task) -> Quantity:
    if function:
        return OwnFunction(function, task.likelihood)
    return Size() if kind == "size" else Dice()


def _tightness(kind: str, interval: Interval) -> float:
    """Return the lower end of a Dice's interval, and the width of any other."""
    low, high = interval
    return low if kind == "dice" else high - low


class IntervalGuarantee(Guarantee):
    rules: dict[NonNegativeInt, Rule]  # by the class's number
    too_rare: tuple[NonNegativeInt, ...] = ()  # the classes that too few images held, whose intervals hold everything
    unit: str | None = None  # of a size
    function_name: str | None = None
    # On the images that it was fitted on: the mean width, or for a Dice the mean bound, and that of the control.
    tightness: NonNegativeFloat
    constant_tightness: NonNegativeFloat
    _function: Function | None = PrivateAttr(None)
    _is_unchecked: bool = PrivateAttr(False)

    def with_function(self, function: Function | None, *, is_loaded: bool = False) -> Self:
        if self.of != FUNCTION:
            return super().with_function(function)
        if not callable(function):
            raise InputError(
                f"this guarantee is of the function {self.function_name}, which no file can hold; open it in Python "
                "with denseuq.Guarantee.load(path, of=that_function)"
            )
        if (name := _name_of(function)) != self.function_name:
            raise InputError(f"this guarantee is of the function {self.function_name}, and not of {name}")
        own = self.model_copy()
        own._function = function
        own._is_unchecked = is_loaded and name in NAMELESS
        return own

    def require_a_rule_for(self, task: Task) -> None:
        numbers = {WHOLE_CASE} if self.of == FUNCTION else self.own_task.scoring.measured_classes().keys()
        has_each_class = {*self.rules, *self.too_rare} == numbers and all(rule.reaches for rule in self.rules.values())
        if not has_each_class or bool(self.unit) != (self.of == "size"):
            raise InputError(f"this guarantee has no rule for each {self.of}; make it again with conformalize")

    def caveats(self) -> list[str]:
        found = super().caveats()
        if self._is_unchecked:
            found.append("it cannot be told whether this is the function that the guarantee was fitted to; name it")
        return found

    def giving_sets(self) -> Self:
        raise InputError(
            f"this guarantee gives an interval for each case's {self.of}, and no set of pixels; predict without it, "
            "and then give it to denseuq measure, or call its apply"
        )

    def explained(self) -> list[str]:
        if self.of == "dice":
            line = (
                f"On these {self.units} its mean bound was {self.tightness:.3f}. "
                f"One bound for all would be {self.constant_tightness:.3f}."
            )
        else:
            unit = f" {self.unit}" if self.unit else ""
            own, constant = (
                np.format_float_positional(width, precision=4, fractional=False, trim="-") + unit
                for width in (self.tightness, self.constant_tightness)
            )
            line = f"On these {self.units} its mean width was {own}. A constant interval would need {constant}."
            if self.tightness >= self.constant_tightness:
                line += " So the maps do not narrow it here, but its promise holds all the same."
        names = self.own_task.scoring.measured_classes()
        rare = ", ".join(names.get(number, str(number)) for number in self.too_rare)
        return [line, *([f"Too few of these images hold {rare}, whose intervals hold everything."] if rare else [])]

    def intervals(self, task: Task, segmentation: Segmentation) -> dict[int, Interval]:
        """Return the interval of each class that the promise is about, by its number."""
        readings = self._readings(task, segmentation)
        return {number: self._interval(number, reading) for number, reading in readings.items()}

    def _readings(self, task: Task, segmentation: Segmentation) -> dict[int, Reading]:
        if self.unit and self.unit != segmentation.pixel.unit:
            raise InputError(
                f"this guarantee is for sizes in {self.unit}, and this prediction has them in {segmentation.pixel.unit}"
            )
        readings = _quantity_of(self.of, self._function, task).readings(segmentation)
        return {number: reading for number, reading in readings.items() if number in (*self.rules, *self.too_rare)}

    def _interval(self, number: int, reading: Reading) -> Interval:
        return self.rules[number].interval(reading) if number in self.rules else (reading.least, reading.most)

    def applied(self, in_use: GuaranteeInUse, maps: Maps[Any], each: list[Maps[np.ndarray]], *, is_one: bool) -> Any:
        task = in_use.task
        has_classes = self.of != FUNCTION and task.channels > 1
        ends = np.full((len(each), task.channels if has_classes else 1, 2), np.nan)
        for of_case, own in zip(ends, each, strict=True):
            planes = planes_of(own)
            in_use.admit(planes, own.source)
            segmentation = task.scoring.checked_segmentation(planes, own.origin.geometry, own.origin.valid)
            for number, interval in self.intervals(task, segmentation).items():
                of_case[number if has_classes else 0] = interval
        ends = ends if has_classes else ends[:, 0]
        low, high = np.moveaxis(ends[0] if is_one else ends, -1, 0)
        return (low, high) if low.shape else (float(low), float(high))

    def measure(self, task: Task, case: Case, each: list[Annotation]) -> ImageStatistics:
        quantity = _quantity_of(self.of, self._function, task)
        rows = defaultdict(list)
        for segmentation, true in each:
            readings = self._readings(task, segmentation)
            for number, truth in quantity.truths(segmentation, true).items():
                if number in self.rules and number in readings:
                    rows[number].append(self._row(self.rules[number], readings[number], truth))
        statistics: ImageStatistics = {}
        for number in self.rules:
            means = np.mean(rows[number], 0) if rows[number] else np.zeros(len(_Scored._fields))
            values = {"counts": bool(rows[number]), **dict(zip(_Scored._fields, means, strict=True))}
            statistics |= class_sums(f"{OF_A_GUARANTEE}.{self.of}", number, values)
        return statistics

    def _row(self, rule: Rule, reading: Reading, truth: float) -> "_Scored":
        low, high = rule.interval(reading)
        constant_width = _tightness(self.of, rule.control.interval(reading))
        return _Scored(low <= truth <= high, _tightness(self.of, (low, high)), constant_width, reading.expected_dice)


class _Scored(NamedTuple):
    covered: float
    width: float
    constant_width: float
    expected_dice: float


def _name_of(function: Function) -> str:
    return getattr(function, "__name__", type(function).__name__)


class Labelled(NamedTuple):
    """This is what one annotator of one case contributes to the fit of one class."""

    group: str
    weight: float  # the annotators of a case share a weight of 1
    reading: Reading
    truth: float


def fitted_rule(kind: str, rows: list[Labelled], alpha: float, delta: float | None) -> Rule:
    """Return the rule whose intervals miss at most alpha of the cases, and are the narrowest on average."""
    groups = np.unique([row.group for row in rows], return_inverse=True)[1]
    weights = np.array([row.weight for row in rows], float)
    weights /= np.bincount(groups, weights)[groups]
    errors = np.array([row.truth - row.reading.value for row in rows])
    below, above = np.array([(row.reading.below, row.reading.above) for row in rows]).T
    of_its_side = np.array(np.where(errors > 0, above, below))
    mean_spread = float(np.average((below + above) / 2, weights=weights))

    def least_multiple(share: float, risk: float) -> float:
        needed = np.abs(errors) / blended(of_its_side, mean_spread, share)
        tried = np.unique([0, *needed])[::-1]

        def losses_of(number: int) -> np.ndarray:
            return np.bincount(groups, weights * (needed > tried[number]))

        return float(tried[smallest_set(losses_of, len(tried), risk, delta, are_all_or_nothing=True)])

    # Each reach has the mean 1, so the least multiple gives the narrowest intervals.
    multiples = {share: least_multiple(share, alpha) for share in (CONSTANT_SHARES[kind] if mean_spread else [1.0])}
    best = min(multiples, key=multiples.__getitem__)
    if delta:  # each choice had its own part of delta, so all of them hold at once
        rivals = [best]
    else:  # a new case that is covered would allow one more miss
        relaxed = alpha + 1 / (groups.max() + 2)
        rivals = [share for share in multiples if least_multiple(share, relaxed) <= multiples[best]]
    reaches = [(multiples[best] * (1 - share) / (mean_spread or 1), multiples[best] * share) for share in rivals]
    return Rule(reaches=tuple(reaches), constant_reach=multiples[1.0])


class IntervalFit(Fit):
    """This fit keeps each case's reading and its truth."""

    makes = IntervalGuarantee

    def __init__(self, task: Task, promise: Promise, first: Case) -> None:
        super().__init__(task, promise, first)
        self._quantity = _quantity_of(promise.kind, promise.function, task)
        self._first_title = first.title
        self._unit = pixel_size(first.geometry, first.target.size).unit if promise.kind == "size" else None
        numbers = [WHOLE_CASE] if promise.function else task.scoring.measured_classes()
        self.rows: dict[int, list[Labelled]] = {number: [] for number in numbers}
        self.which_images = COUNTED[promise.kind]

    def add(self, group: str, case: Case) -> None:
        if self.promise.kind != "dice" and self.task.scoring.size_of(case.planes["mean"]) != case.target.size:
            raise InputError("has another size than its target, and so other measurements; resize it to its image's")
        found = defaultdict(list)
        for segmentation, true in case.annotations(self.task, case.at_the_targets_size(self.task)):
            if self._unit and self._unit != segmentation.pixel.unit:
                units = f"in {segmentation.pixel.unit}, and {self._first_title} in {self._unit}"
                raise InputError(f"has its sizes {units}; give predictions of one kind")
            readings = self._quantity.readings(segmentation)
            for number, truth in self._quantity.truths(segmentation, true).items():
                found[number].append((readings[number], truth))
        for number, pairs in found.items():
            self.rows[number] += (Labelled(group, 1 / len(pairs), *pair) for pair in pairs)
            self.groups.add(group)

    def groups_of_each_part(self) -> list[int]:
        return [len({row.group for row in rows}) for rows in self.rows.values()]

    def rule(self, images: int) -> dict[str, object]:
        alpha, _, _, kind, function = self.promise
        delta = self.promise.delta_of_a_test(self.task)
        rules = {
            number: fitted_rule(kind, rows, alpha, delta)
            for (number, rows), groups in zip(self.rows.items(), self.groups_of_each_part(), strict=True)
            if groups >= images_needed(alpha, delta)
        }

        def mean_tightness(of_classes: dict[int, Rule]) -> float:
            each = ([rule.interval(row.reading) for row in self.rows[number]] for number, rule in of_classes.items())
            return float(np.mean([np.mean([_tightness(kind, ends) for ends in intervals]) for intervals in each]))

        return {
            "rules": rules,
            "too_rare": [number for number in self.rows if number not in rules],
            "unit": self._unit,
            "function_name": _name_of(function) if function else None,
            "tightness": mean_tightness(rules),
            "constant_tightness": mean_tightness({number: rule.control for number, rule in rules.items()}),
        }

    def in_words(self, average: str) -> str:
        share = f"in at least {percent(1 - self.promise.alpha)} of the images"
        if not self.promise.delta or average != ON_AVERAGE:
            share = f"{average}, {share}"
        if self.promise.function:
            return f"{share}, the interval holds the true value of {_name_of(self.promise.function)}"
        if self.task.channels == 1:
            return f"{share}, {'the interval holds the true size' if self._unit else 'the Dice reaches its bound'}"
        if self._unit:
            return f"{share} in which a class is true or predicted, its interval holds its true size"
        return f"{share} in which a class is predicted, its Dice reaches its bound"
