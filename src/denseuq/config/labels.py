"""These are the keys of dataset.yaml, which declare what a data set's files cannot say about themselves."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from PIL import ImageColor
from pydantic import BeforeValidator, Field, PositiveFloat, StrictBool, ValidationInfo, field_validator, model_validator

from denseuq.config.section import Section
from denseuq.errors import unknown

MOST_CLASSES = 1000
OF_CLASSES = ("num_classes", "ignore_index", "class_names", "class_colours")
OF_SCANS = ("channels", "normalise", "no_data")
FOR_ANY_TASK = ("window", "mask_suffix", "groups", *OF_SCANS)
# These keys take several forms, and pydantic would complain once for each form.
EXPECTED = {
    "ignore_index": "a whole number from -32768 to 65535, or a list of them",
    "normalise": "scan, dataset or [lowest, highest], or a list of those",
}


def _as_rgb(colour: object) -> object:
    return ImageColor.getrgb(colour)[:3] if isinstance(colour, str) else colour


Level = Annotated[int, Field(ge=0, le=255)]
Stored = Annotated[int, Field(ge=-(2**15), lt=2**16)]
ClassNumber = Annotated[int, Field(ge=0, lt=MOST_CLASSES)]
Colour = Annotated[tuple[Level, Level, Level], BeforeValidator(_as_rgb)]
Window = tuple[float, float]  # the stored values that become black and white
Scaling = Literal["scan", "dataset"] | Window


class Labels(Section):
    """These are the keys of dataset.yaml.

    A colour is `[255, 0, 0]`, `"#ff0000"` or `red`. In a file with a palette, a number means an index. Any one of
    `num_classes`, `class_names` and `class_colours` gives the number of classes.

    For example:
        class_mapping: {7: 0, 8: 1, 11: 2}
        ignore_index: [0, 255]
        window: [-1000, 400]
        groups: '^(patient[0-9]+)_'
    """

    num_classes: Annotated[int, Field(ge=2, le=MOST_CLASSES)] | None = None
    """The number of classes, which are numbered from 0."""
    ignore_index: Stored | Annotated[tuple[Stored, ...], Field(min_length=1)] | None = None
    """The value of pixels that have no label, or a list of such values."""
    ignore_colour: Colour | None = None
    """The colour of pixels that have no label."""
    class_names: tuple[str, ...] | None = None
    """The names of the classes, in order."""
    class_colours: tuple[Colour, ...] | None = None
    """The colours of the classes, in order."""
    class_mapping: Annotated[dict[Stored, ClassNumber], Field(min_length=1)] | None = None
    """The class of each value that the targets store, as in `{7: 0, 8: 1}`, if the values are not the classes."""
    foreground: Annotated[tuple[int, ...], Field(min_length=1)] | None = None
    """The values that are a mask's object. All others are background."""
    foreground_colours: Annotated[tuple[Colour, ...], Field(min_length=1)] | None = None
    """The colours that are a mask's object."""
    instances: StrictBool | None = None
    """True if a mask numbers its objects, so that every value but 0 is the object."""
    graded: StrictBool | None = None
    """True if a mask's greys are shares of the object, such as votes, which probabilities should match."""
    inverted: StrictBool | None = None
    """True if a mask's object is black on white."""
    depth_scale: PositiveFloat | None = None
    """The stored value of one metre."""
    missing_depth: float | None = None
    """The stored value that marks a hole in a depth map."""
    window: Window | None = None
    """The stored values that become black and white, for images of more than 8 bits."""
    channels: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] | None = None
    """The channels that a network sees, numbered from 0. By default all."""
    normalise: Scaling | Annotated[tuple[Scaling, ...], Field(min_length=1)] | None = None
    """How the channels are scaled, for all or in a list for each: `scan` by each image's mean and deviation, `dataset`
    by a window that is fitted to the training images, or a window `[lowest, highest]`."""
    no_data: float | None = None
    """The value of an image's pixels that hold no data, if its file does not say."""
    mask_suffix: Annotated[str, Field(min_length=1)] | None = None
    """What follows the image's stem in a target's name, if the files show several endings."""
    groups: str | dict[str, tuple[str, ...]] | None = None
    """Which images belong together: a regular expression that finds the group in a stem, or each group's stems."""

    @classmethod
    def among(cls, values: Mapping[str, object]) -> "Labels":
        """Return the labels among settings that hold other keys too."""
        return Labels.read({key: values[key] for key in Labels.model_fields if key in values}, "labels")

    def of_classes(self) -> "Labels | None":
        """Return the keys that a run's settings keep, if any are set. The rest belong to the files alone."""
        classes = {key: value for key, value in self.plain().items() if key in OF_CLASSES}
        if self.class_mapping:  # the ignored values are then stored ones, and say nothing of the classes
            classes.pop("ignore_index", None)
        return Labels(**classes) if classes else None

    def numbers_of(self, classes: Sequence[str]) -> tuple[int, ...]:
        """Return the numbers of these classes, each of which is given by its name or its number."""
        numbers = {str(number): number for number in range(self.num_classes or 0)}
        numbers |= {name: number for number, name in enumerate(self.class_names or ())}
        if lacking := [name for name in classes if name not in numbers]:
            raise unknown("class", lacking[0], self.class_names or numbers)
        return tuple(numbers[name] for name in classes)

    @property
    def ignored(self) -> tuple[int, ...]:
        """Return the values of `ignore_index`, whether it is one, several or none."""
        return (self.ignore_index,) if isinstance(self.ignore_index, int) else self.ignore_index or ()

    @property
    def scalings(self) -> tuple[Scaling, ...]:
        """Return the rules of `normalise`, whether it is one, a list or none."""
        rules: Any = self.normalise or ()
        is_one = isinstance(rules, str) or (rules and isinstance(rules[0], float))
        return tuple([rules] if is_one else rules)

    @model_validator(mode="before")
    @classmethod
    def _count_classes(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("num_classes") is None:
            for key in "class_names", "class_colours":
                if isinstance(values.get(key), list | tuple):
                    return {**values, "num_classes": len(values[key])}
        return values

    @field_validator("foreground", mode="before")
    @classmethod
    def _wrap_one_value(cls, value: object) -> object:
        return [value] if isinstance(value, int) else value

    @field_validator(*EXPECTED, mode="wrap")
    @classmethod
    def _say_what_is_expected(cls, value: object, validate: Callable[[object], object], info: ValidationInfo) -> object:
        try:
            return validate(value)
        except ValueError:
            raise ValueError(f"expected {EXPECTED[str(info.field_name)]}") from None

    @field_validator("groups", mode="before")
    @classmethod
    def _check_groups(cls, groups: object) -> object:
        if isinstance(groups, Mapping):
            if indented := groups.keys() & cls.model_fields.keys():
                raise ValueError(f"{min(indented)} is indented, and so would be a group; start it at the margin")
            are_lists = all(isinstance(stems, list | tuple) for stems in groups.values())
            if not are_lists or not all(isinstance(stem, str) for stems in groups.values() for stem in stems):
                raise ValueError('give each group a list of stems, with quotes around numbers, as in ["001", "002"]')
            return {str(group): stems for group, stems in groups.items()}
        try:
            return re.compile(groups).pattern if isinstance(groups, str) else groups
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        for key in "class_names", "class_colours":
            each = getattr(self, key)
            if each is not None and len(each) != self.num_classes:
                raise ValueError(f"{key} has {len(each)} entries, and there are {self.num_classes} classes")
        if self.class_colours and len(set(self.class_colours)) < len(self.class_colours):
            raise ValueError("class_colours gives two classes one colour")
        if sum(map(bool, (self.foreground, self.foreground_colours, self.instances, self.graded))) > 1:
            raise ValueError("give only one of foreground, foreground_colours, instances and graded")
        if self.inverted and (self.foreground or self.foreground_colours):
            raise ValueError("a foreground that is listed cannot be inverted; give only one of the two")
        mapping = self.class_mapping or {}
        voids = [stored for stored, number in mapping.items() if number == 255]
        if voids and (self.num_classes or len(set(mapping.values()))) <= 255:  # as in Cityscapes' own table
            raise ValueError(f"255 is no class; take these values out of class_mapping, into `ignore_index: {voids}`")
        if mapping and self.num_classes and max(mapping.values()) >= self.num_classes:
            raise ValueError(f"class_mapping names a class beyond the {self.num_classes} that there are")
        if both := sorted(set(self.ignored) & set(mapping)):
            raise ValueError(f"{both[0]} is ignored, and also has a class in class_mapping")
        if set(self.ignored) & set(self.foreground or ()) or self.ignore_colour in (self.foreground_colours or ()):
            raise ValueError("the ignored value is also given as foreground")
        if any(isinstance(rule, tuple) and rule[0] >= rule[1] for rule in (self.window, *self.scalings)):
            raise ValueError("a window is [lowest, highest], not a centre and a width")
        return self
