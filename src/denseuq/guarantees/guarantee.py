"""A guarantee is a rule that was fitted to labelled images, with what it promises and what it was fitted on.

`conformalize` writes a guarantee as JSON. Version 2 says what it is `of`, and adds the `thresholds` of classes. In
version 1, an image without an object and all pixels of all classes counted alike. An interval has `rules` for each
class and any `unit`, and objects have `least_logits` and their calibration. Those of the ready models take the constant
of a size as a share of the image.
"""

import os
import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from denseuq.arguments import Place, as_path
from denseuq.config.labels import Labels
from denseuq.config.section import Section
from denseuq.engine.description import MODELS
from denseuq.errors import InputError, check_format, unknown
from denseuq.files import read_json
from denseuq.guarantees.in_use import GuaranteeInUse
from denseuq.io.case import Annotation, Case
from denseuq.io.unbatching import each_image, is_of_one_image, task_for
from denseuq.metrics.statistics import ImageStatistics
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, Planes, planes_of

FORMAT, VERSION = "denseuq-guarantee", 2
FUNCTION = "function"
READY = "guarantees"  # the folder of a ready model's own
# What a guarantee can be of, and the class that holds its rule.
KINDS = {
    "pixels": "denseuq.guarantees.sets:SetGuarantee",
    "size": "denseuq.guarantees.intervals:IntervalGuarantee",
    "dice": "denseuq.guarantees.intervals:IntervalGuarantee",
    FUNCTION: "denseuq.guarantees.intervals:IntervalGuarantee",
    "objects": "denseuq.guarantees.objects:ObjectGuarantee",
}
PARTLY_LABELLED = (
    "this guarantee was fitted on targets that leave some pixels without a label, and knows nothing of the errors "
    "there. For a promise about whole images, fit it on whole labels"
)

Share = Annotated[float, Field(gt=0, lt=1)]


class Guarantee(Section):
    """A promise about new predictions, and the rule that keeps it. `conformalize` makes one, and `print` explains it.

    Attributes:
        promise: What holds, and under which condition, in one sentence.
        of: What it is about: "pixels", "size", "dice", "objects" or "function".
        alpha: The largest risk, which is the mean share of the pixels, the cases or the objects that is missed.
        delta: If it is set, the chance that these images gave a rule whose risk is above alpha.
        threshold: For the pixels of masks and classes, the least probability in a set.
        thresholds: For the pixels of classes, the least probability of each one in a set.
        multiple: For depth and deblurring, the number of deviations on each side of the mean.
        risk: For pixels, that on the images or groups which it was fitted on. For classes it is their mean.
        set_size: For pixels, on those images: the share of the image, the classes per pixel, or the width.

    Examples:
        >>> guarantee = denseuq.load("runs/md").conformalize("more-data", alpha=0.2)
        >>> guarantee.promise
        "If new images with an object come from the same source as these 6, ... at most 20% of an image's object."
    """

    promise: str
    of: Literal["pixels", "size", "dice", "objects", "function"] = "pixels"
    task: str
    channels: PositiveInt
    class_names: tuple[str, ...] | None = None
    alpha: Share
    delta: Share | None = None
    model: str | None = None
    """The model, as its predictions name it."""
    groups: PositiveInt | None = None
    """The number of groups, if the images were declared to come in groups."""
    known_unseen: bool = False
    """Whether that model lists its training images, and these are not among them."""
    unfamiliar: NonNegativeInt = 0
    """How many of the images that model flagged."""
    is_partly_labelled: bool | None = None
    """Whether some targets had pixels without a label. Sets of pixels do not mind that."""
    holds_for: str | None = None
    """The kind of image, where its users did not fit it and so cannot know."""
    fitted_on: dict[str, str]
    """Each image's name, and a digest of its prediction and target."""

    def __str__(self) -> str:
        lines = [self.promise, *self.explained(), *(f"Note that {caveat}." for caveat in self.caveats())]
        if not self.known_unseen:
            lines.append("The model must not have been trained on these images, and that could not be checked.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<denseuq.Guarantee: {self.promise}>"

    @classmethod
    def load(cls, path: Place, of: Callable[[np.ndarray], float] | None = None) -> "Guarantee":
        """Open a stored guarantee.

        Args:
            path: A file from `save` or from `denseuq conformalize`, or one of a ready model's, such as "salient/dice".
            of: For the interval of a function, that function again, since a file holds no code.

        Returns:
            The guarantee.

        Examples:
            >>> denseuq.load("runs/md").conformalize("more-data", alpha=0.2).save("guarantee.json")
            >>> denseuq.Guarantee.load("guarantee.json").alpha
            0.2
        """
        if isinstance(path, str | os.PathLike) and not Path(path).is_file():
            path = _of_ready_models().get(Path(path).as_posix(), path)
        if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
            raise InputError(f"{path!s:.200}: is no guarantee; give what conformalize made, or the file that it wrote")
        values = read_json(Path(path))
        check_format(path, values, FORMAT, VERSION)
        if (kind := str(values.get("of", "pixels"))) not in KINDS:
            raise unknown("subject of a guarantee", kind, KINDS)
        guarantee: Guarantee = resolve_name(KINDS[kind]).read_stored(Path(path), FORMAT, VERSION)
        if values["version"] == 1 and values.get("threshold") is not None:
            guarantee = guarantee.model_copy(update={"is_pooled": True})
        return guarantee.with_function(of, is_loaded=True)

    def apply(self, maps: Maps[Any]) -> Any:
        """Give a prediction's sets or intervals.

        Args:
            maps: Those of one image or of a batch, from the model that the guarantee was fitted to. The promise is for
                maps at the size of the targets.

        Returns:
            For pixels and objects, the same maps with the array `covered`, or for depth and deblurring with `lower` and
            `upper`. For a size, a Dice or a function, the interval's ends as `(low, high)`. Those of classes have an
            entry for each class, which is NaN for the background, and a batch adds a first axis.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.conformalize("more-data", alpha=0.2).apply(model.predict("photo.png")).covered.dtype
            dtype('bool')
            >>> low, high = model.conformalize("more-data", alpha=0.2, of="size").apply(model.predict("photo.png"))
            >>> low <= high
            True
        """
        if not isinstance(maps, Maps):
            raise InputError(f"give the maps that predict or decompose made, not {type(maps).__name__}")
        if maps.is_batch and not len(maps):
            raise InputError("these are the maps of no image; check the slice that picked them")
        task = task_for(maps, maps.origin.task or task_of(self.task))
        in_use = GuaranteeInUse(self, task)
        applied = self.applied(in_use, maps, each_image(maps, task), is_one=is_of_one_image(maps, task))
        for warning in in_use.warnings():
            warnings.warn(warning, stacklevel=2)
        return applied

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON. Wherever a guarantee is asked for, this file will do.

        Args:
            path: A new file, or one that holds an earlier guarantee.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.conformalize("more-data", alpha=0.2).save("guarantee.json")
            >>> model.predict("photo.png", guarantee="guarantee.json").covered.shape
            (48, 48)
        """
        file = as_path(path, "path")
        require_free(file)
        self.store(file, FORMAT, VERSION)

    # The manual does not show what follows. Each kind of guarantee has its own.

    def applied(self, in_use: GuaranteeInUse, maps: Maps[Any], each: list[Maps[np.ndarray]], *, is_one: bool) -> Any:
        """Return what `apply` does, from the maps and those of each of their images."""
        sets = [in_use.sets_for(planes_of(own), own.source, own.origin.valid) for own in each]
        join: Callable[[list[np.ndarray]], Any] = list if isinstance(maps.total, list) else np.stack
        joined = sets[0] if is_one else {key: join([own[key] for own in sets]) for key in sets[0]}
        return replace(maps, **joined).with_origin(maps.origin)

    def sets_at(self, task: Task, planes: Planes, valid: np.ndarray | None) -> dict[str, np.ndarray]:
        """Return one image's sets, by the names that they have in `Maps`."""
        raise NotImplementedError

    @abstractmethod
    def measure(self, task: Task, case: Case, each: list[Annotation]) -> ImageStatistics:
        """Return how well the promise is kept on one case, and at what cost."""

    @abstractmethod
    def explained(self) -> list[str]:
        """Return sentences on the rule, and on how it did on the images that it was fitted on."""

    def caveats(self) -> list[str]:
        """Return a warning for each weakness of the promise itself."""
        found = [PARTLY_LABELLED] if self.is_partly_labelled else []
        return [*found, f"this guarantee holds only for {self.holds_for}"] if self.holds_for else found

    def require_a_rule_for(self, task: Task) -> None:
        """Raise unless the guarantee holds all that it needs to be applied to this task."""

    def giving_sets(self) -> Self:
        """Return the guarantee itself, or raise unless it gives sets of pixels, which `predict` can store."""
        return self

    def with_function(self, function: Callable[[np.ndarray], float] | None, *, is_loaded: bool = False) -> Self:
        """Return the guarantee with the function that it is of, or raise if it is of none."""
        if function is not None:
            raise InputError(f"this guarantee is of {self.of}, and of no function; leave `of` out")
        return self

    @property
    def own_task(self) -> Task:
        """Return the task with the classes that the guarantee was fitted on."""
        return task_of(self.task, Labels(class_names=self.class_names)).with_channels(self.channels)

    @property
    def units(self) -> str:
        return "groups" if self.groups else "images"


Guarantees = Guarantee | Place | Sequence[Guarantee | Place]


def _of_ready_models() -> dict[str, Path]:
    """Return the files of the guarantees that come with the package, by names such as salient/dice."""
    return {f"{file.parents[1].name}/{file.stem}": file for file in MODELS.glob(f"*/{READY}/*.json")}


def require_free(path: Path) -> None:
    if path.exists() and (path.is_dir() or not _holds_a_guarantee(path)):
        raise InputError(f"{path}: exists, and is no earlier guarantee; name another file")


def _holds_a_guarantee(path: Path) -> bool:
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(100)


def as_guarantee(given: Guarantee | str | os.PathLike[str]) -> Guarantee:
    return given if isinstance(given, Guarantee) else Guarantee.load(given)


def as_guarantees(given: Guarantees | None) -> list[Guarantee]:
    """Return any number of guarantees, or raise if two of them are of the same thing."""
    each: Sequence[Any] = given if isinstance(given, list | tuple) else [] if given is None else [given]
    guarantees = list(map(as_guarantee, each))
    kinds = [guarantee.of for guarantee in guarantees]
    for kind in (kind for kind in kinds if kinds.count(kind) > 1):
        raise InputError(f"two of these guarantees are of {kind}; give one of each kind")
    return guarantees
