"""A rule for sets that was fitted to labelled images, with what it promises and what it was fitted on."""

import os
import re
import threading
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import scipy
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from denseuq.arguments import as_path
from denseuq.config.labels import Labels
from denseuq.config.section import Section
from denseuq.data.duplicates import short_digest
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import InputError, unknown
from denseuq.files import read_json
from denseuq.io.unbatching import each_image, is_of_one_image, task_for
from denseuq.metrics.sets import guarantee_sums
from denseuq.metrics.statistics import ImageStatistics
from denseuq.tasks.numbering import numbers_among
from denseuq.tasks.registry import task_of
from denseuq.tasks.sets import Level, Sets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, Planes, PredictionSource, planes_of

FORMAT, VERSION = "denseuq-guarantee", 2
# One familiar image in twenty is flagged. More count as too many once chance would give as many this rarely.
FLAGGED_ANYWAY, BY_CHANCE = 0.05, 0.01
DETAILS = re.compile(r" \([^()]*\)")  # in a model's name: its precision, its draws or a checksum of its weights
NEARLY_ALL, LARGEST_MULTIPLE = 0.99, 1000

Share = Annotated[float, Field(gt=0, lt=1)]


class Guarantee(Section):
    """A promise about prediction sets, and the rule that keeps it. `conformalize` makes one, and `print` explains it.

    Attributes:
        promise: What holds, and under which condition, in one sentence.
        alpha: The largest risk, which is the mean share of an object, a class or the true values that a set leaves out.
        delta: If it is set, the chance that these images gave a rule whose risk is above alpha.
        threshold: For masks and classes, the least probability in a set.
        thresholds: For classes, the least probability of each one in a set.
        multiple: For depth and deblurring, the number of deviations on each side of the mean.
        risk: That on the images, or the groups of images, which it was fitted on. For classes it is their mean.
        set_size: On those images: the share of the image, the classes per pixel, or the width.

    Examples:
        >>> guarantee = denseuq.load("runs/md").conformalize("more-data", alpha=0.2)
        >>> guarantee.promise
        "If new images with an object come from the same source as these 6, ... at most 20% of an image's object."
    """

    promise: str
    task: str
    channels: PositiveInt
    class_names: tuple[str, ...] | None = None
    alpha: Share
    delta: Share | None = None
    rule: str
    threshold: NonNegativeFloat | None = None
    thresholds: tuple[NonNegativeFloat, ...] | None = None
    too_rare: tuple[NonNegativeInt, ...] | None = None  # the classes that too few images held, which every set holds
    multiple: NonNegativeFloat | None = None
    risk: NonNegativeFloat
    set_size: NonNegativeFloat
    model: str | None = None  # as its predictions name it
    groups: PositiveInt | None = None  # if the images were declared to come in groups
    known_unseen: bool = False  # that model lists its training images, and these are not among them
    unfamiliar: NonNegativeInt = 0  # how many of the images that model flagged
    fitted_on: dict[str, str]  # each image's name, and a digest of its prediction and target
    # In version 1 an image had one loss over all its pixels, which was 0 if it had no object.
    is_pooled: bool | None = None

    def __str__(self) -> str:
        sets = self._sets_of(task_of(self.task, Labels(class_names=self.class_names)).with_channels(self.channels))
        lines = [self.promise, sets.described(self._level)]
        lines.append(f"On these {'groups' if self.groups else 'images'} it left out {self.risk:.1%} on average.")
        lines.append(f"Its mean size was {sets.size_in_words.format(self.set_size)}.")
        if self.too_rare:
            names = [sets.promised_parts().get(number, str(number)) for number in self.too_rare]
            lines.append(f"Too few of these images hold {', '.join(names)}, so every set must. Add images that do.")
        if self.is_pooled:
            lines.append(f"Note that {_pooling_caveat(sets)}.")
        if self.set_size >= NEARLY_ALL * sets.size_of_everything:
            lines.append(
                "Only the whole image, or nearly all possible answers, keeps this promise, so the set says nothing. "
                "Raise alpha, add images, or give predictions that are not rounded to certainty."
            )
        elif not self.set_size:
            lines.append("The set is empty, since too few of these images have anything for it to leave out.")
        elif (self.multiple or 0) > LARGEST_MULTIPLE:
            lines.append("A multiple this large says little: the variance is near zero where the prediction is wrong.")
        if not self.known_unseen:
            lines.append("The model must not have been trained on these images, and that could not be checked.")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<denseuq.Guarantee: {self.promise}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Guarantee":
        """Open a stored guarantee.

        Args:
            path: A file from `save` or from `denseuq conformalize`.

        Returns:
            The guarantee.

        Examples:
            >>> denseuq.load("runs/md").conformalize("more-data", alpha=0.2).save("guarantee.json")
            >>> denseuq.Guarantee.load("guarantee.json").alpha
            0.2
        """
        if not isinstance(path, str | os.PathLike) or not Path(path).is_file():
            raise InputError(f"{path!s:.200}: is no guarantee; give what conformalize made, or the file that it wrote")
        guarantee = cls.read_stored(Path(path), FORMAT, VERSION)
        if read_json(Path(path))["version"] == 1 and guarantee.threshold is not None:
            return guarantee.model_copy(update={"is_pooled": True})
        return guarantee

    def apply(self, maps: Maps[Any]) -> Maps[Any]:
        """Add the sets to a prediction's maps. `predict` does this if you give it the guarantee.

        Args:
            maps: Those of one image or of a batch, from the model that the guarantee was fitted to. The promise is for
                maps at the size of the targets.

        Returns:
            The same maps, with the array `covered` for masks and classes, or else with `lower` and `upper`.

        Examples:
            >>> model = denseuq.load("runs/md")
            >>> model.conformalize("more-data", alpha=0.2).apply(model.predict("photo.png")).covered.dtype
            dtype('bool')
        """
        if not isinstance(maps, Maps):
            raise InputError(f"give the maps that predict or decompose made, not {type(maps).__name__}")
        if maps.is_batch and not len(maps):
            raise InputError("these are the maps of no image; check the slice that picked them")
        task = task_for(maps, maps.origin.task or task_of(self.task))
        in_use = GuaranteeInUse(self, task)
        sets = [in_use.sets_for(planes_of(own), own.source, own.origin.valid) for own in each_image(maps, task)]
        for warning in in_use.warnings():
            warnings.warn(warning, stacklevel=2)
        join: Callable[[list[np.ndarray]], Any] = list if isinstance(maps.total, list) else np.stack
        joined = sets[0] if is_of_one_image(maps, task) else {key: join([own[key] for own in sets]) for key in sets[0]}
        return replace(maps, **joined).with_origin(maps.origin)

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

    @property
    def _level(self) -> Level:
        return self.thresholds or self.threshold or self.multiple or 0

    def _sets_of(self, task: Task) -> Sets:
        if self.rule not in task.sets:
            raise unknown("rule of a guarantee", self.rule, task.sets)
        sets = task.sets[self.rule]
        if getattr(self, sets.level_name) is None:
            raise InputError(f"this guarantee has no {sets.level_name}; make it again with conformalize")
        if self.thresholds and len(self.thresholds) != sets.parts:
            raise InputError("this guarantee lacks a threshold for each class; make it again with conformalize")
        return sets


def _pooling_caveat(sets: Sets) -> str:
    if sets.parts > 1:
        weakness = "all pixels counted alike, so a small class may lose far more than alpha"
    else:
        weakness = "an image without an object counted as perfect, so if there were any, objects lose more than alpha"
    return f"this guarantee is from an earlier release, in which {weakness}. Run conformalize again"


def require_free(path: Path) -> None:
    if path.exists() and (path.is_dir() or not _holds_a_guarantee(path)):
        raise InputError(f"{path}: exists, and is no earlier guarantee; name another file")


def _holds_a_guarantee(path: Path) -> bool:
    with path.open("rb") as file:
        return FORMAT.encode() in file.read(100)


def as_guarantee(given: Guarantee | str | os.PathLike[str]) -> Guarantee:
    return given if isinstance(given, Guarantee) else Guarantee.load(given)


def digest_of_pair(planes: Planes, target: Target) -> str:
    """Return a hash of a few rows of a prediction and its target, which tell an image well enough."""
    rows = (each[:: max(len(each) // 8, 1)] for each in (planes["mean"], target.values[0]))
    return short_digest(np.concatenate([each.astype(np.float32).ravel() for each in rows]))


def _are_different(first: str, second: str) -> bool:
    """Return whether two names are surely of two models. Earlier releases left out the details in brackets."""
    if DETAILS.search(first) and DETAILS.search(second):
        return first != second
    return DETAILS.sub("", first) != DETAILS.sub("", second)


class GuaranteeInUse:
    """A guarantee in use refuses predictions that it is not for, and notes what may make its promise lapse."""

    def __init__(self, guarantee: Guarantee, task: Task) -> None:
        if task_of(guarantee.task).parts.objective != task.parts.objective:
            raise InputError(f"this guarantee is for {guarantee.task}, and these predictions are for {task.name}")
        if guarantee.channels != task.channels:
            raise InputError(f"this guarantee is for {guarantee.channels} classes, and not for {task.channels}")
        if guarantee.class_names and task.labels.class_names:
            numbers = numbers_among(task.labels.class_names, guarantee.class_names)
            if (numbers != np.arange(task.channels)).any():
                raise InputError(f"this guarantee is for the classes {', '.join(guarantee.class_names)}, in that order")
        self.guarantee = guarantee
        self.sets = guarantee._sets_of(task)
        self._fitted_digests = set(guarantee.fitted_on.values())
        self._models = set[str | None]()
        self._counts = Counter[str]()  # of the images that are familiar, are unfamiliar, or that it was fitted on
        self._lock = threading.Lock()

    def require_the_model(self, model: str | None) -> None:
        """Raise if the guarantee was surely fitted to another model than the one of this name."""
        if model and self.guarantee.model and _are_different(model, self.guarantee.model):
            raise InputError(
                f"this guarantee was fitted to the predictions of {self.guarantee.model}, and these are of {model}; "
                "predict with the same run, precision, draws and calibrator, or run conformalize again"
            )

    def sets_for(self, planes: Planes, source: PredictionSource, valid: np.ndarray | None = None) -> dict[str, Any]:
        """Return one image's sets, by the names that they have in `Maps`. They depend only on its `valid` pixels."""
        if valid is not None and valid.any():
            planes = filled_from_labelled(planes, valid)
        self._admit(planes, source)
        return self.sets.at(planes, self.guarantee._level)

    def measure(self, planes: Planes, target: Target, source: PredictionSource) -> ImageStatistics:
        """Return the loss and the size of one image's set."""
        self._admit(planes, source)
        if target.values.any() and digest_of_pair(planes, target) in self._fitted_digests:
            self._count("fitted on")
        levels = np.array(self.guarantee._level, self.sets.levels.dtype).reshape(-1, 1)
        return guarantee_sums(self.sets.curves(planes, target, levels, pooled=bool(self.guarantee.is_pooled)))

    def _admit(self, planes: Planes, source: PredictionSource) -> None:
        """Raise if a prediction can have no set under this guarantee, and else note its source."""
        self.require_the_model(source.model)
        if not all(np.isfinite(planes[key]).all() for key in ("mean", "total") if key in planes):
            raise InputError("a prediction holds NaN or an infinity, so it has no set")
        if not self.sets.suits(planes):
            raise InputError("this guarantee needs a variance, as `total` in an .npz, and this prediction has none")
        self._models.add(source.model)
        if source.is_unfamiliar is not None:
            self._count("unfamiliar" if source.is_unfamiliar else "familiar")

    def _count(self, kind: str) -> None:
        with self._lock:
            self._counts[kind] += 1

    def warnings(self) -> list[str]:
        """Return a message for each thing seen so far that may make the promise lapse."""
        guarantee = self.guarantee
        found = []
        if self._models - {guarantee.model}:
            found.append("it cannot be told whether this guarantee was fitted to this model; it holds for no other")
        if guarantee.is_pooled:
            found.append(_pooling_caveat(self.sets))
        if fitted_on := self._counts["fitted on"]:
            found.append(f"the guarantee was fitted on {fitted_on} of these images, so they do not test it")
        flagged = self._counts["unfamiliar"]
        judged = flagged + self._counts["familiar"]
        # Its own images may have been unfamiliar to the model too, which does the promise no harm.
        usual = max(FLAGGED_ANYWAY, (guarantee.unfamiliar + 1) / (len(guarantee.fitted_on) + 2))
        if flagged and scipy.special.bdtrc(flagged - 1, judged, usual) < BY_CHANCE:
            found.append(
                f"the guarantee may not hold here: {flagged} of {judged} images are unfamiliar to the model, "
                f"and only {guarantee.unfamiliar} of the {len(guarantee.fitted_on)} that it was fitted on were. "
                "Fit it again on labelled images from this source"
            )
        return found
