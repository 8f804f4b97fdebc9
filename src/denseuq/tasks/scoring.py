"""How a task's predictions are resized, saved, shown and scored."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from denseuq.calibration.stored import Calibration
from denseuq.data.findings import Findings
from denseuq.data.images import Size
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.metrics.statistics import ImageStatistics, Sums, averaged
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import Maps, Planes

Legend = Sequence[tuple[str, tuple[int, int, int]]]  # names and their colours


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


class Predictions(NamedTuple):
    task: Task  # with any classes that only the predictions hold
    read: Callable[[Path], np.ndarray]  # a `mean`


Alignment = Callable[[Planes, Target], Planes]


class Scoring(ABC):
    unit: str  # of the maps
    accuracy: str  # a per-image statistic that is higher for a better prediction, also under brief options
    # Among `image_scores`, where too few validation images could choose one. None if it has an `expected_dice`.
    review_score: str | None = "total_mean"
    protocols: tuple[str, ...] = ()

    def __init__(self, task: Task) -> None:
        self.task = task

    @abstractmethod
    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]: ...

    @abstractmethod
    def to_image(self, mean: np.ndarray) -> np.ndarray:
        """A prediction, encoded as the task's target files are."""

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        """How to read these pictures or arrays. By default, as the settled `targets` are read."""
        return Predictions(targets.task, lambda path: targets.read(path).only()[0])

    def alignment(
        self, examples: Iterable[tuple[np.ndarray, Target]], options: ScoringOptions, findings: Findings
    ) -> Alignment:
        """What lays predictions like these onto their targets."""
        raise InputError(f"--align means nothing for {self.task.name}; leave it out")

    def doubts(self, mean: np.ndarray, target: Target, options: ScoringOptions) -> list[str]:
        """What suggests that a user's prediction, or its target, is not on the scale that is assumed."""
        return []

    @abstractmethod
    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        """A prediction or a target's values as a uint8 picture, on a scale that suits `like`."""

    def target_display(self, target: Target) -> np.ndarray:
        """The first annotator's, black where it has no label."""
        picture = self.to_display(target.values[0], target.values[0]).copy()
        picture[~target.labelled[0]] = 0
        return picture

    def segments(self, prediction: np.ndarray) -> np.ndarray | None:
        """Each pixel's class, if the task has classes. Pictures outline them."""
        return None

    def binary_mask(self, prediction: np.ndarray) -> np.ndarray | None:
        """As a picture, if `to_image` holds probabilities."""
        return None

    def expected_dice(self, planes: Planes) -> float | None:
        return None

    def review_priority(self, planes: Planes, scored_by: str) -> float:
        """Higher for a prediction that is likelier to be poor. For masks it is 1 less the expected Dice."""
        dice = self.expected_dice(planes)
        return self.image_scores(planes)[scored_by] if dice is None else 1 - dice

    def with_relative_maps(self, maps: Maps[np.ndarray], scale_variance: float | None) -> Maps[np.ndarray]:
        """For a task whose errors are ratios. `scale_variance` is the part of each that a whole image shares."""
        return maps

    def legend(self) -> Legend:
        return []

    def for_gallery(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """What figures need of an image, its target and its maps."""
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
        """The mean over the target's annotators, so that a probability is judged against the share of them."""
        if self.task.likelihood == "gaussian" and "total" in planes and not planes["total"].any():
            # One pass of a module that gives no variance has no map to judge.
            planes = {key: planes[key] for key in ("mean", "input") if key in planes}
        each = averaged([self.measure_image(name, planes, own, regions, options) for own in target.each()])
        return each if options.brief or target.annotators == 1 else each | self.disagreement(planes, target, samples)

    def disagreement(self, planes: Planes, target: Target, samples: np.ndarray | None) -> ImageStatistics:
        """How well the maps and the whole samples match the way in which the annotators differ."""
        return {}

    @abstractmethod
    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        """Against one annotator. `planes` holds `mean`, any maps, and perhaps a `mask` and the `input`.

        Maps are judged if there are `regions`.
        """

    @abstractmethod
    def image_scores(self, planes: Planes) -> dict[str, float]:
        """Each map pooled to one number, in several ways, and a control that reads only the prediction."""

    @abstractmethod
    def summarise(self, sums: Sums) -> dict[str, np.ndarray]: ...
