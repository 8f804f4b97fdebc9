"""This module reads COCO's JSON of polygons and run lengths, and draws it as maps of class numbers.

Polygons and both kinds of run lengths are drawn as pycocotools draws them. The background is class 0, and the
categories follow in the order of their ids, or in that of `class_names`. The files of several splits are matched by
name. Where shapes overlap, the smaller lies on top. For masks every shape is object, unless `foreground` lists some
class numbers. In a study, declare the number of classes, with the background.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, ValidationError, field_validator

from denseuq.config.labels import MOST_CLASSES
from denseuq.data.decoding import MOST_PIXELS, TOO_LARGE
from denseuq.errors import FileError, InputError
from denseuq.files import read_json

Id = int | str
BACKGROUND = re.compile("_*background_*", re.IGNORECASE)
SHAPES = "expected a list of polygons, each a list of finite x and y by turns, or run lengths with `size` and `counts`"
COMPRESSED_NUMBER = re.compile("[P-o]{0,6}[0-O]")  # the letters from P on say that another follows


class RunLengths(BaseModel):
    size: tuple[PositiveInt, PositiveInt]
    counts: str | list[NonNegativeInt]


class Annotation(BaseModel):
    image_id: Id
    category_id: Id
    segmentation: Annotated[list[list[FiniteFloat]] | RunLengths | None, Field(union_mode="left_to_right")] = None
    bbox: Any = None  # it is never drawn, so any form will do
    area: Any = None

    @field_validator("segmentation", mode="before")
    @classmethod
    def _as_polygons(cls, shape: object) -> object:
        """Put back the outer list that some tools leave out, and flatten corners that are given as pairs."""
        if not isinstance(shape, list) or not shape:
            return shape or None
        if _are_pairs(shape) or not any(isinstance(part, list | dict) for part in shape):
            shape = [shape]
        return [list(chain(*corners)) if _are_pairs(corners) else corners for corners in shape]

    @property
    def has_a_shape(self) -> bool:
        return any(self.segmentation) if isinstance(self.segmentation, list) else bool(self.segmentation)

    @property
    def is_blank(self) -> bool:
        """Return whether it has no shape and says itself that it covers nothing, as what is left of a deleted one."""
        is_boxed = isinstance(self.bbox, list) and len(self.bbox) == 4
        extents = [all(self.bbox[2:])] if is_boxed else []
        if self.area is not None:
            extents.append(self.area)
        return not self.has_a_shape and bool(extents) and not any(extents)


def _are_pairs(corners: object) -> bool:
    """Return whether this is a list of [x, y]. Each of those would be too short for a polygon."""
    return isinstance(corners, list) and all(
        isinstance(corner, list) and len(corner) == 2 and not isinstance(corner[0], list) for corner in corners
    )


class ImageEntry(BaseModel):
    id: Id
    file_name: str
    height: PositiveInt
    width: PositiveInt


class Category(BaseModel):
    id: int
    name: str
    supercategory: str | None = None


class Coco(BaseModel):
    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[Category]


@dataclass(frozen=True, eq=False)
class CocoImage:
    """This is one image's part of a COCO file, which stands in for a target file."""

    file: Path
    entry: ImageEntry
    shapes: list[tuple[int, Annotation]]  # each with its class number
    class_names: tuple[str, ...]  # of the whole file

    def __str__(self) -> str:
        return f"{self.file}, image {self.entry.file_name}"

    def content(self) -> object:
        """Return all that the image's target depends on, as JSON values."""
        shapes = [[number, shape.model_dump()["segmentation"]] for number, shape in self.shapes]
        return [self.entry.height, self.entry.width, shapes]

    def draw(self) -> np.ndarray:
        """Return the class of each pixel. Where shapes overlap, the smaller lies on top."""
        height, width = self.entry.height, self.entry.width
        if height * width > MOST_PIXELS:
            raise FileError(self, TOO_LARGE)
        shapes = [(number, self._run_lengths(shape)) for number, shape in self.shapes]
        shapes.sort(key=lambda shape: sum(shape[1][1::2]), reverse=True)
        # Painting run by run costs a shape's own area, and not that of the image.
        classes = np.zeros(height * width, np.uint16)
        for number, lengths in shapes:
            edges = list(accumulate(lengths))
            for start, end in zip(edges[::2], edges[1::2], strict=False):
                classes[start:end] = number
        if any(number for number, _ in shapes) and not classes.any():
            raise FileError(self, "its shapes cover no pixel; give their corners in pixels, not as shares of a side")
        return np.ascontiguousarray(classes.reshape(width, height).T)

    def _run_lengths(self, annotation: Annotation) -> list[int]:
        """Return the lengths of the runs outside and inside a shape by turns, going down each column."""
        from pycocotools import mask

        shape = annotation.segmentation
        size = (self.entry.height, self.entry.width)
        if shape is None or not annotation.has_a_shape:
            raise FileError(self, "has an annotation with no `segmentation`; export masks or polygons, not boxes")
        if isinstance(shape, list):
            if any(len(corners) % 2 or max(map(abs, corners), default=0) > 4 * max(size) for corners in shape):
                raise FileError(self, "has a polygon that is no list of x and y in or near the image")
            # A point or a line has no area, and pycocotools would take four numbers for a box.
            polygons = [corners for corners in shape if len(corners) >= 6] or [[0.0] * 6]
            return _decompress(mask.merge(mask.frPyObjects(polygons, *size))["counts"].decode())
        lengths = shape.counts if isinstance(shape.counts, list) else _decompress(shape.counts)
        if shape.size != size or sum(lengths) != size[0] * size[1] or min(lengths) < 0:
            raise FileError(self, "has run lengths that do not fit its `height` and `width`")
        return lengths


def _decompress(text: str) -> list[int]:
    """Return the run lengths in COCO's compressed text, or none if it is malformed.

    Each number is signed, with five bits to a letter and the lowest first. From the fourth on, it is the difference
    from the last run but one.
    """
    words = COMPRESSED_NUMBER.findall(text)
    if "".join(words) != text:
        return []
    lengths: list[int] = []
    for word in words:
        number = sum((ord(letter) - ord("0")) % 32 * 32**place for place, letter in enumerate(word))
        if number >= 32 ** len(word) // 2:
            number -= 32 ** len(word)
        lengths.append(number + lengths[-2] if len(lengths) > 2 else number)
    return lengths


def read_coco(file: Path) -> list[CocoImage] | None:
    """Return the images of a COCO file, or None if it is JSON of another kind."""
    content = read_json(file)
    if not (isinstance(content, dict) and {"images", "annotations"} <= content.keys()):
        return None
    try:
        coco = Coco.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(key) for key in first["loc"][:3])
        mistake = SHAPES if first["loc"][2:3] == ("segmentation",) else first["msg"]
        raise InputError(f"{file}: not as COCO defines it, at {place}: {mistake}") from None
    numbers, names = _classes(file, coco)
    entries = {str(entry.id): entry for entry in coco.images}
    shapes = defaultdict(list)
    if len(entries) < len(coco.images):
        raise InputError(f"{file}: two of its `images` have one id")
    for annotation in coco.annotations:
        for key, known in ("image_id", entries), ("category_id", numbers):
            value = getattr(annotation, key)
            if str(value) not in known:
                raise InputError(f"{file}: an annotation has the {key} {value!r}, which the file does not list")
        if not annotation.is_blank:
            shapes[str(annotation.image_id)].append((numbers[str(annotation.category_id)], annotation))
    return [CocoImage(file, entry, shapes[key], names) for key, entry in entries.items()]


def _classes(file: Path, coco: Coco) -> tuple[dict[str, int], tuple[str, ...]]:
    """Return each category's class number by its id, and the names of the classes.

    Class 0 is the background, and the categories follow in the order of their ids.
    """
    parents = {category.supercategory for category in coco.categories if category.id}
    used = {str(annotation.category_id) for annotation in coco.annotations}
    numbers = {}
    names = ["background"]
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
