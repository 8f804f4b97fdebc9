"""What a data set's target files cannot say about themselves."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from denseuq.config.section import Section

MOST_CLASSES = 1000


class Labels(Section):
    num_classes: Annotated[int, Field(ge=2, le=MOST_CLASSES)] | None = None
    ignore_index: Annotated[int, Field(ge=-(2**15), lt=2**16)] | None = None  # the value of pixels that have no label
    class_names: tuple[str, ...] | None = None
    depth_scale: PositiveFloat | None = None  # the stored value of one metre

    @classmethod
    def among(cls, values: Mapping[str, object]) -> "Labels":
        """From settings that hold other keys too."""
        return Labels.read({key: values[key] for key in Labels.model_fields if key in values}, "labels")

    def of_classes(self) -> "Labels | None":
        """What a run's settings hold of them. A depth scale belongs to the files alone."""
        classes = self.model_copy(update={"depth_scale": None})
        return classes if classes.plain() else None

    @model_validator(mode="after")
    def _each_class_is_named(self) -> Self:
        if self.class_names is not None and len(self.class_names) != self.num_classes:
            raise ValueError(f"class_names has {len(self.class_names)} names, so num_classes must be that too")
        return self
