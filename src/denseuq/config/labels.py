"""What a data set's files cannot say about themselves: the keys of dataset.yaml."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from PIL import ImageColor
from pydantic import BeforeValidator, Field, PositiveFloat, StrictBool, field_validator, model_validator

from denseuq.config.section import Section

MOST_CLASSES = 1000
OF_CLASSES = ("num_classes", "ignore_index", "class_names", "class_colours")
FOR_ANY_TASK = ("window", "mask_suffix", "groups")


def _no_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number, not yes or no")
    return value


def _as_rgb(colour: object) -> object:
    return ImageColor.getrgb(colour)[:3] if isinstance(colour, str) else colour


Whole = Annotated[int, BeforeValidator(_no_truth_value)]
Number = Annotated[float, BeforeValidator(_no_truth_value)]
Level = Annotated[Whole, Field(ge=0, le=255)]
Colour = Annotated[tuple[Level, Level, Level], BeforeValidator(_as_rgb)]
Window = tuple[Number, Number]  # the stored values that become black and white


class Labels(Section):
    num_classes: Annotated[int, Field(ge=2, le=MOST_CLASSES)] | None = None
    """The number of classes, which are numbered from 0."""
    ignore_index: Annotated[Whole, Field(ge=-(2**15), lt=2**16)] | None = None
    """The value of pixels that have no label."""
    ignore_colour: Colour | None = None
    """The colour of pixels that have no label."""
    class_names: tuple[str, ...] | None = None
    """The names of the classes, in order."""
    class_colours: tuple[Colour, ...] | None = None
    """The colours of the classes, in order."""
    foreground: Annotated[tuple[Whole, ...], Field(min_length=1)] | None = None
    """The values that are a mask's object. All others are background."""
    foreground_colours: Annotated[tuple[Colour, ...], Field(min_length=1)] | None = None
    """The colours that are a mask's object."""
    graded: StrictBool | None = None
    """True if a mask's greys are shares of the object, such as votes."""
    inverted: StrictBool | None = None
    """True if a mask's object is black on white."""
    depth_scale: Annotated[PositiveFloat, BeforeValidator(_no_truth_value)] | None = None
    """The stored value of one metre."""
    missing_depth: Number | None = None
    """The stored value that marks a hole in a depth map."""
    window: Window | None = None
    """The stored values that become black and white, for images of more than 8 bits."""
    mask_suffix: Annotated[str, Field(min_length=1)] | None = None
    """What follows the image's stem in a target's name, if the files show several endings."""
    groups: str | dict[str, tuple[str, ...]] | None = None
    """Which images belong together: a regular expression that finds the group in a stem, or each group's stems."""

    @classmethod
    def among(cls, values: Mapping[str, object]) -> "Labels":
        """From settings that hold other keys too."""
        return Labels.read({key: values[key] for key in Labels.model_fields if key in values}, "labels")

    def of_classes(self) -> "Labels | None":
        """What a run's settings hold of them. The rest belongs to the files alone."""
        classes = {key: value for key, value in self.plain().items() if key in OF_CLASSES}
        return Labels(**classes) if classes else None

    @model_validator(mode="before")
    @classmethod
    def _classes_are_counted(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("num_classes") is None:
            for key in "class_names", "class_colours":
                if isinstance(values.get(key), list | tuple):
                    return {**values, "num_classes": len(values[key])}
        return values

    @field_validator("foreground", mode="before")
    @classmethod
    def _one_value_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, int) else value

    @field_validator("groups", mode="before")
    @classmethod
    def _groups_can_be_found(cls, groups: object) -> object:
        if isinstance(groups, Mapping):
            if not all(isinstance(stems, list | tuple) and all(map(_is_text, stems)) for stems in groups.values()):
                raise ValueError('give each group a list of stems, with quotes around numbers, as in ["001", "002"]')
            return {str(group): stems for group, stems in groups.items()}
        try:
            return re.compile(groups).pattern if isinstance(groups, str) else groups
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from None

    @model_validator(mode="after")
    def _keys_agree(self) -> Self:
        for key in "class_names", "class_colours":
            if (each := getattr(self, key)) is not None and len(each) != self.num_classes:
                raise ValueError(f"{key} has {len(each)} entries, and there are {self.num_classes} classes")
        if self.class_colours and len(set(self.class_colours)) < len(self.class_colours):
            raise ValueError("class_colours gives two classes one colour")
        if sum(map(bool, (self.foreground, self.foreground_colours, self.graded))) > 1:
            raise ValueError("give only one of foreground, foreground_colours and graded")
        if self.inverted and (self.foreground or self.foreground_colours):
            raise ValueError("a foreground that is listed cannot be inverted; give only one of the two")
        if self.ignore_index in (self.foreground or ()) or self.ignore_colour in (self.foreground_colours or ()):
            raise ValueError("the ignored value is also given as foreground")
        if self.window and self.window[0] >= self.window[1]:
            raise ValueError("window is [lowest, highest], not a centre and a width")
        return self


def _is_text(value: object) -> bool:
    return isinstance(value, str)
