"""A measurer gives a case's size, its expected Dice and its objects, with the bounds of any guarantees."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from denseuq.config.labels import Labels
from denseuq.errors import InputError
from denseuq.guarantees.guarantee import Guarantee
from denseuq.guarantees.in_use import GuaranteeInUse
from denseuq.guarantees.intervals import IntervalGuarantee
from denseuq.guarantees.objects import ObjectGuarantee
from denseuq.io.arrays import Arrays
from denseuq.io.tables import Cell, place_cells, place_columns
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.objects import objects_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.components import Box

Row = dict[str, Cell]
CASE_COLUMNS = ["image", "class", "size", "unit", "expected_dice"]
OBJECT_COLUMNS = ["image", "class", "object", "size", "unit", "probability"]
BOUNDS = {"size": ["size_low", "size_high"], "dice": ["dice_low"]}
WHOLE_IMAGE = 0  # the number of the object that stands for all the rest


class Measured(NamedTuple):
    axes: int
    is_hard: bool
    rows: list[Row]
    objects: list[Row]


def classes_in(guarantees: Sequence[Guarantee]) -> Labels:
    """Return the classes that these guarantees were fitted for, which files without targets may not show."""
    return next((guarantee.own_task.labels for guarantee in guarantees), Labels())


class Measurer:
    """A measurer gives the rows of one case at a time. Several threads may use it at once."""

    def __init__(self, task: Task, guarantees: Sequence[Guarantee], *, lists_objects: bool) -> None:
        by_kind = {guarantee.of: guarantee for guarantee in guarantees}
        if "pixels" in by_kind:
            raise InputError("a guarantee of pixels is for predict; give those of --of size, dice or objects")
        if "objects" in by_kind and not lists_objects:
            raise InputError("a guarantee of objects marks them in their own table; name one with --objects")
        self.task = task
        self.in_use = [GuaranteeInUse(guarantee, self.task) for guarantee in by_kind.values()]
        self._intervals = [one for one in by_kind.values() if isinstance(one, IntervalGuarantee)]
        self._of_objects = next((one for one in by_kind.values() if isinstance(one, ObjectGuarantee)), None)
        self._lists_objects = lists_objects
        self._names = self.task.labels.class_names
        self._name_column = ["class_name"] if self._names else []
        bounds = [column for kind, columns in BOUNDS.items() if kind in by_kind for column in columns]
        self.case_columns = CASE_COLUMNS + bounds + self._name_column

    def object_columns(self, axes: int) -> list[str]:
        return OBJECT_COLUMNS + place_columns(axes) + (["kept"] if self._of_objects else []) + self._name_column

    def measured(self, name: str, arrays: Arrays, segmentation: Segmentation) -> Measured:
        """Return the rows of a prediction, whose checked segmentation this is."""
        for in_use in self.in_use:
            in_use.admit(arrays.planes, arrays.source)
        bounds = {guarantee.of: guarantee.intervals(self.task, segmentation) for guarantee in self._intervals}
        rows = []
        objects: list[Row] = []
        for number, measurement in segmentation.measurements.items():
            shared: Row = {"image": name, "class": number, "unit": segmentation.pixel.unit}
            shared["class_name"] = self._names[number] if self._names else None
            row = shared | {"size": measurement.size, "expected_dice": measurement.expected_dice}
            for kind, intervals in bounds.items():
                row.update(zip(BOUNDS[kind], map(float, intervals.get(number, ())), strict=False))
            rows.append(row)
            if self._lists_objects:
                objects += (shared | own for own in self._object_rows(segmentation, number))
        return Measured(len(segmentation.predicted.shape), segmentation.is_hard, rows, objects)

    def _object_rows(self, segmentation: Segmentation, number: int) -> Iterator[Row]:
        """Yield the predicted objects of a class, the largest first, and then whatever else a guarantee keeps."""
        if self._of_objects:
            objects, probabilities, kept, keeps_all = self._of_objects.listed(segmentation, number)
        else:
            objects = objects_of(segmentation, number)
            probabilities = scipy.special.expit(objects.logits)
            kept = ~objects.is_faint
            keeps_all = False
        places = objects.places()
        order = np.lexsort([-objects.pixels, objects.is_faint])
        for count, own in enumerate(order[(kept | ~objects.is_faint)[order]], 1):
            yield _object_row(count, objects.sizes[own], probabilities[own], places[own]) | {"kept": int(kept[own])}
        if keeps_all:
            whole = tuple(slice(0, side) for side in segmentation.predicted.shape)
            yield _object_row(WHOLE_IMAGE, segmentation.extent, 0, whole) | {"kept": 1}


def _object_row(number: int, size: float, probability: float, box: Box) -> Row:
    place = dict(zip(place_columns(len(box)), place_cells(box, len(box)), strict=True))
    return {"object": number, "size": float(size), "probability": float(probability), **place}
