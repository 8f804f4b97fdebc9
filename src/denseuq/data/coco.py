"""COCO's JSON of polygons and run lengths, drawn as maps of class numbers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, ValidationError

from denseuq.config.labels import MOST_CLASSES
from denseuq.data.pixels import MOST_PIXELS, TOO_LARGE
from denseuq.errors import FileError, InputError
from denseuq.files import read_json

Id = int | str
BACKGROUND = re.compile("_*background_*", re.IGNORECASE)
RUN_LENGTHS = re.compile("[0-o]*[0-O]")  # anything else would make pycocotools read past the end of the text


class RunLengths(BaseModel):
    size: tuple[PositiveInt, PositiveInt]
    counts: str | list[NonNegativeInt]


class Annotation(BaseModel):
    image_id: Id
    category_id: Id
    segmentation: Annotated[list[list[FiniteFloat]] | RunLengths | None, Field(union_mode="left_to_right")] = None


class Entry(BaseModel):
    id: Id
    file_name: str
    height: PositiveInt
    width: PositiveInt


class Category(BaseModel):
    id: int
    name: str
    supercategory: str | None = None


class Coco(BaseModel):
    images: list[Entry]
    annotations: list[Annotation]
    categories: list[Category]


@dataclass(frozen=True, eq=False)
class CocoImage:
    """One image's part of a COCO file, which stands in for a target file."""

    file: Path
    entry: Entry
    shapes: list[tuple[int, Annotation]]  # each with its class number
    class_names: tuple[str, ...]  # of the whole file

    def __str__(self) -> str:
        return f"{self.file}, image {self.entry.file_name}"

    def content(self) -> object:
        """All that its target depends on, as JSON values."""
        shapes = [[number, shape.model_dump()["segmentation"]] for number, shape in self.shapes]
        return [self.entry.height, self.entry.width, shapes]

    def drawn(self) -> np.ndarray:
        """Where shapes overlap, the smaller lies on top."""
        from pycocotools import mask

        height, width = self.entry.height, self.entry.width
        if height * width > MOST_PIXELS:
            raise FileError(self, TOO_LARGE)
        classes = np.zeros((height, width), np.uint16)
        encoded = [(number, self._encoded(shape)) for number, shape in self.shapes]
        for number, runs in sorted(encoded, key=lambda each: -int(mask.area(each[1]))):
            classes[self._decoded(runs) > 0] = number
        if self.shapes and not classes.any() and any(number for number, _ in self.shapes):
            raise FileError(self, "its shapes cover no pixel; give their corners in pixels, not as shares of a side")
        return classes

    def _encoded(self, annotation: Annotation) -> dict[str, Any]:
        from pycocotools import mask

        shape, size = annotation.segmentation, (self.entry.height, self.entry.width)
        if not shape:
            raise FileError(self, "has an annotation with no `segmentation`; export masks or polygons, not boxes")
        if isinstance(shape, list):
            if any(len(corners) % 2 or max(map(abs, corners), default=0) > 4 * max(size) for corners in shape):
                raise FileError(self, "has a polygon that is no list of x and y in or near the image")
            # A point or a line has no area, and pycocotools would take four numbers for a box.
            polygons = [corners for corners in shape if len(corners) >= 6] or [[0.0] * 6]
            return mask.merge(mask.frPyObjects(polygons, *size))
        if shape.size != size:
            raise self._misfit()
        if isinstance(shape.counts, list):
            if sum(shape.counts) != size[0] * size[1]:
                raise self._misfit()
            return mask.frPyObjects({"size": list(size), "counts": shape.counts}, *size)
        runs = {"size": list(size), "counts": shape.counts.encode()}
        # After runs that end too early, pycocotools leaves whatever was in memory.
        if not RUN_LENGTHS.fullmatch(shape.counts) or mask.encode(self._decoded(runs)) != runs:
            raise self._misfit()
        return runs

    def _decoded(self, runs: dict[str, Any]) -> np.ndarray:
        from pycocotools import mask

        try:
            return mask.decode(runs)
        except ValueError:
            raise self._misfit() from None

    def _misfit(self) -> FileError:
        return FileError(self, "has run lengths that do not fit its `height` and `width`")


def is_coco(content: object) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def read_coco(file: Path) -> list[CocoImage] | None:
    """None if it is JSON of another kind. Class 0 is the background, and the categories follow in order of id."""
    if not is_coco(content := read_json(file)):
        return None
    try:
        coco = Coco.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(key) for key in first["loc"][:3])
        raise InputError(f"{file}: not as COCO defines it, at {place}: {first['msg']}") from None
    numbers, names = _classes(file, coco)
    entries, shapes = {str(entry.id): entry for entry in coco.images}, defaultdict(list)
    if len(entries) < len(coco.images):
        raise InputError(f"{file}: two of its `images` have one id")
    for annotation in coco.annotations:
        for key, known in ("image_id", entries), ("category_id", numbers):
            if str(value := getattr(annotation, key)) not in known:
                raise InputError(f"{file}: an annotation has the {key} {value!r}, which the file does not list")
        shapes[str(annotation.image_id)].append((numbers[str(annotation.category_id)], annotation))
    return [CocoImage(file, entry, shapes[key], names) for key, entry in entries.items()]


def _classes(file: Path, coco: Coco) -> tuple[dict[str, int], tuple[str, ...]]:
    """Each category's class number, by its id, and the names of the classes."""
    parents = {category.supercategory for category in coco.categories if category.id}
    used = {str(annotation.category_id) for annotation in coco.annotations}
    numbers, names = {}, ["background"]
    for category in sorted(coco.categories, key=lambda category: category.id):
        # Roboflow's category 0 only heads the others.
        is_heading = category.id == 0 and category.name in parents and "0" not in used
        if is_heading or BACKGROUND.fullmatch(category.name):
            numbers[str(category.id)] = 0
        else:
            numbers[str(category.id)] = len(names)
            names.append(category.name)
    if len(numbers) < len(coco.categories) or not 1 < len(names) <= MOST_CLASSES:
        raise InputError(f"{file}: needs 1 to {MOST_CLASSES - 1} `categories`, each with an id of its own")
    return numbers, tuple(names)
