"""How a task's predictions are resized, saved, shown and scored.

Every score is taken at the size of the target, on its labelled pixels. A volume is one case, and `n` counts cases. With
several annotators, each score is the mean of that score against each of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.config.study import Patches
from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry
from denseuq.data.images import Size
from denseuq.data.target import Target, filled_from_labelled
from denseuq.errors import InputError, unknown
from denseuq.metrics.measurements import Segmentation
from denseuq.metrics.statistics import ImageStatistics, Sums, averaged
from denseuq.metrics.uncertainty_scores import judged_among
from denseuq.planes import OnDemand, changed, makers_of
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import SIDES, Maps, Planes, sums_to_one

Legend = Sequence[tuple[str, tuple[int, int, int]]]  # names and their colours
# A group of scores is computed together. These are the groups that tasks share, with the patterns of their names.
ScoreGroups = Mapping[str, tuple[str, ...]]
MAP_SCORES = (
    *("pavpu*", "p_accurate_*", "p_uncertain_inaccurate*", "error_ap*", "error_auroc*", "aurc*", "ause*"),
    *("mean_uncertainty*", "deviation*", "correlation_*"),
)
REGRESSION_GROUPS: ScoreGroups = {"intervals": ("nll", "crps", "squared_z", "coverage_*"), "maps": MAP_SCORES}
SEGMENTATION_GROUPS: ScoreGroups = {
    "reliability": ("ece", "overconfidence"),
    "classwise": ("ace",),
    "likelihood": ("nll", "brier"),
    "maps": (*MAP_SCORES, "boundary_*", "extent_*", "precision_certain", "precision_kept_*"),
    "queue": ("image_aurc*", "expected_dice*", "case_aurc*"),
    "cases": ("size_width_90*", "size_hardest_90*", "dice_low_90*", "dice_hardest_90*"),
    "objects": ("object_recall", "false_objects", "object_auroc*", "object_ece"),
    "annotators": ("ged", "hm_iou", "ged_control_levels", "hm_iou_control_levels", "annotator_correlation*"),
}
GUARANTEE_SCORES = (
    *("risk", "risk_class_*", "set_size", "missed_objects", "false_objects_kept"),
    *(f"{quantity}_coverage*" for quantity in ("size", "dice", "function")),
    *(width + ending for width in ("size_width", "dice_low", "function_width") for ending in ("", "_control_constant")),
)


@dataclass(frozen=True)
class ScoringOptions:
    thresholds: tuple[float, float] | None = None  # PAvPU's, if they are fixed
    protocol: str | None = None  # a benchmark's own
    colour_bound: float = 0.05
    # The variance that counts as wholly uncertain. Without one, a regression has no PAvPU.
    scale: float | None = None
    calibration: Calibration = field(default_factory=Calibration)  # each of its calibrators is scored too
    # For experiments with many conditions: fewer accuracy scores, and `image_scores` besides.
    brief: bool = False
    align: bool = False  # the predictions are right only up to a scale and a shift
    patches: Patches = field(default_factory=Patches)  # the regions that PAvPU counts
    with_pavpu: bool = True  # its superpixels take longer than all other scores together
    groups: frozenset[str] | None = None  # of the scores that are asked for, if not all are

    def wants(self, group: str) -> bool:
        return self.groups is None or group in self.groups


class Predictions(NamedTuple):
    task: Task  # with any classes that only the predictions hold
    read: Callable[[Path], np.ndarray]  # a `mean`


class ColourBar(NamedTuple):
    """A colour bar tells what the colours of a picture stand for."""

    colours: np.ndarray  # a uint8 picture of one row
    ticks: Mapping[float, str]  # numbers by their places, from 0 at the left to 1 at the right
    label: str


Alignment = Callable[[Planes, Target], Planes]


class Scoring(ABC):
    unit: str  # of the maps
    accuracy: str  # a per-image statistic that is higher for a better prediction, also under brief options
    # Among `image_scores`, where too few validation images could choose one. None takes the expected Dice.
    review_score: str | None = "total_mean"
    protocols: tuple[str, ...] = ()
    score_groups: ClassVar[ScoreGroups]
    reads_the_image = False  # if so, `measure_image` gets it as the plane `input`

    def __init__(self, task: Task) -> None:
        self.task = task

    def groups_of(self, names: Iterable[str]) -> frozenset[str]:
        """Return the groups that these scores belong to, or raise if this task lacks one of them."""
        groups = {**self.score_groups, "guarantee": GUARANTEE_SCORES}
        group_of = {pattern: group for group, patterns in groups.items() for pattern in patterns}
        wanted = set[str]()
        for name in names:
            if not (matching := [pattern for pattern in group_of if fnmatchcase(name, pattern)]):
                raise unknown(f"score for {self.task.name}", name, (pattern.rstrip("_*") for pattern in group_of))
            wanted.update(map(group_of.__getitem__, matching))
        return frozenset(wanted)

    @abstractmethod
    def check_prediction(self, planes: Planes, target: Target) -> None:
        """Raise unless the prediction has this task's form and range."""

    def size_of(self, prediction: np.ndarray) -> Size:
        """Return a prediction's spatial axes, of which a volume has three."""
        return prediction.shape[:2]

    @abstractmethod
    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]: ...

    @abstractmethod
    def to_image(self, mean: np.ndarray) -> np.ndarray:
        """Return a prediction encoded as the task's target files are."""

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        """Settle how to read these pictures or arrays, which by default is as the `targets` are read."""
        return Predictions(targets.task, lambda path: targets.read(path).only()[0])

    def alignment(
        self, examples: Iterable[tuple[np.ndarray, Target]], options: ScoringOptions, findings: Findings
    ) -> Alignment:
        """Return a function that lays predictions like these onto their targets."""
        raise InputError(f"--align means nothing for {self.task.name}; leave it out")

    def doubts(self, mean: np.ndarray, target: Target, options: ScoringOptions) -> list[str]:
        """Return any signs that a prediction, or its target, is not on the scale that is assumed."""
        return []

    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Return a prediction or a target's values as a uint8 picture, on a scale that suits `like`."""
        return values if values.dtype == np.uint8 else self.to_image(values)

    def colour_bar(self, like: np.ndarray) -> ColourBar | None:
        """Return the scale of the pictures that `to_display` makes for `like`, if they need one."""
        return None

    @property
    def deviation_unit(self) -> str:
        """Return the unit of the square root of a variance map."""
        return self.unit.removesuffix("²")

    def target_display(self, target: Target) -> np.ndarray:
        """Return a picture of the first annotator's target, which is black where it has no label."""
        picture = self.to_display(target.values[0], target.values[0]).copy()
        picture[~target.labelled[0]] = 0
        return picture

    def segments(self, prediction: np.ndarray) -> np.ndarray | None:
        """Return each pixel's class, for pictures to outline, or None if the task has no classes."""
        return None

    def binary_mask(self, prediction: np.ndarray) -> np.ndarray | None:
        """Return a picture of the mask, or None unless `to_image` gives probabilities."""
        return None

    def segmentation(self, planes: Planes, size: Size, geometry: Geometry | None = None) -> Segmentation:
        """Return a prediction's classes and their probabilities at this size."""
        raise NotImplementedError

    def checked_segmentation(self, planes: Planes, geometry: Geometry | None, valid: np.ndarray | None) -> Segmentation:
        """Return the segmentation of a prediction that has no target, or raise if it lacks this task's form."""
        size = self.size_of(planes["mean"])
        if len(size) not in SIDES or not all(size):
            raise InputError(f"`mean` must hold one image or one volume for {self.task.name}")
        names = ("mean", "mask", "epistemic") if self.task.channels == 1 else ("mean", "mask")
        used: Planes = OnDemand(makers_of(planes, names))
        sizes = [used[name].shape[: len(size)] for name in used] + ([] if valid is None else [valid.shape])
        if set(sizes) != {size}:
            raise InputError("each of its arrays must be shaped like `mean`")
        used = used if valid is None else filled_from_labelled(used, valid)
        if self.task.channels == 1 and len(size) == 3 and size[2] > 1 and sums_to_one(used["mean"][:1], -1):
            raise InputError("`mean` has a probability for each class on its last axis; give --task multiclass")
        if valid is None or valid.any():
            self.check_prediction(used, Target.blank(size, np.dtype(np.uint8)))
        segmentation = self.segmentation(used, size, geometry)
        if segmentation.doubt is not None and not np.isfinite(segmentation.doubt).all():
            raise InputError("`epistemic` must be finite, and holds NaN or an infinity")
        return segmentation.within(valid)

    def require_classes(self) -> None:
        """Raise unless the task's predictions have a `segmentation`."""
        if self.task.likelihood == "gaussian":
            raise InputError(f"{self.task.name} has no sizes, Dice or objects; those are for masks and classes")

    def measured_classes(self) -> dict[int, str]:
        """Return the name of each class that has a size, a Dice and objects, by its number."""
        return {}

    def scored_by(self, calibration: Calibration) -> str:
        """Return the name of the score that orders a run's review queue."""
        return (calibration.review_score or "total_mean") if self.review_score else "expected_dice"

    def review_priority(self, planes: Planes, scored_by: str, valid: np.ndarray | None = None) -> float:
        """Return a number that grows with the doubt. For masks and classes it is 1 less the expected Dice.

        Only the `valid` pixels count.
        """
        if valid is not None and not valid.any():
            return 0.0
        if not self.review_score:
            return 1 - self.segmentation(planes, self.size_of(planes["mean"])).within(valid).expected_dice
        if valid is None or valid.all():
            return self.image_scores(planes)[scored_by]
        # The prediction goes on beyond the data, so that their border is no outline. The maps end there.
        maps = changed(judged_among(planes), lambda plane: plane * valid)
        score = self.image_scores(OnDemand(makers_of(filled_from_labelled(planes, valid)) | makers_of(maps)))[scored_by]
        return score / float(valid.mean()) if scored_by.endswith("_mean") else score

    def with_relative_maps(self, maps: Maps[np.ndarray], scale_variance: float | None) -> Maps[np.ndarray]:
        """Add the maps of a task whose errors are ratios. `scale_variance` is what a whole image shares."""
        return maps

    def legend(self) -> Legend:
        return []

    def for_gallery(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return what figures need of an image, its target and its maps."""
        return arrays

    def measure(
        self,
        name: str,
        planes: Planes,
        target: Target,
        regions: np.ndarray | None,
        options: ScoringOptions,
        samples: np.ndarray | None = None,
    ) -> ImageStatistics:
        """Return an image's statistics as the mean over its annotators, whose share a probability should match."""
        if self.task.likelihood == "gaussian" and "total" in planes and not planes["total"].any():
            # One pass of a module that gives no variance has no map to judge.
            planes = {key: planes[key] for key in ("mean", "input") if key in planes}
        each = averaged([self.measure_image(name, planes, own, regions, options) for own in target.each()])
        if options.brief or (target.annotators == 1 and not target.graded) or not options.wants("annotators"):
            return each
        return each | self.disagreement(planes, target, samples)

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        """Measure how well the maps and the whole samples match the way in which the annotators differ."""
        return {}

    @abstractmethod
    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        """Return the statistics against one annotator, of `mean`, any maps, and perhaps `mask` and `input`.

        Maps are judged if there are `regions`.
        """

    @abstractmethod
    def image_scores(self, planes: Planes) -> dict[str, float]:
        """Return each map pooled to one number in several ways, and a control that reads only the prediction."""

    @abstractmethod
    def summarise(self, sums: Sums) -> dict[str, np.ndarray]: ...
