"""What `denseuq score` and `denseuq conformalize` do, for maps and targets that are not in files."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sized
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.config.labels import Labels
from denseuq.config.study import Patches
from denseuq.data.checking import of_like_shape
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings, messages
from denseuq.data.groups import with_groups
from denseuq.data.layouts import holds_targets
from denseuq.data.pairs import Pair, list_files, name_of
from denseuq.data.patches import regions
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.guarantees.fitting import Predicted, Request, fit_guarantee
from denseuq.guarantees.guarantee import Guarantee, GuaranteeInUse, as_guarantee
from denseuq.io.unbatching import as_array, each_image, is_of_one_image, task_for
from denseuq.metrics.sets import guarantee_scores
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.tasks.numbering import NumberingCheck
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import ROUNDING, Maps, planes_of

Pairs = Iterable[tuple[Maps[Any], Any]]


class _Image(NamedTuple):
    name: str
    maps: Maps[np.ndarray]
    target: Target
    group: str | None


def score(
    pairs: Pairs,
    *,
    task: str,
    ignore_index: int | None = None,
    guarantee: Guarantee | str | os.PathLike[str] | None = None,
) -> dict[str, float]:
    """Measure accuracy, calibration and the quality of each map, over all of `pairs`.

    Args:
        pairs: Each holds the maps of one image or of a batch, and their targets. They are read one at a time. A
            target is a file, or an array or tensor of masks, class numbers, metres or colours, shaped like a map.
            Masks and colours run from 0 to 1, or to 255 as uint8. A file in a data folder is read as
            `denseuq score` reads it, with the folder's dataset.yaml.
        task: "binary", "multiclass", "depth" or "deblur".
        ignore_index: Pixels of a mask or of classes whose target has this value enter no score.
        guarantee: From `conformalize`, or its file. It adds the scores "risk" and "set_size".

    Returns:
        Each score by its name, and the number of images as "n". PAvPU counts a grid of squares.

    Examples:
        >>> maps = denseuq.decompose(numpy.full((1, 1, 4, 4), 0.75))
        >>> scores = denseuq.score([(maps, numpy.ones((4, 4)))], task="binary")
        >>> scores["dice"], scores["brier"]
        (1.0, 0.0625)
    """
    findings = Findings()
    fitted, images, numbering = _read(pairs, task, ignore_index, findings)
    use = None if guarantee is None else GuaranteeInUse(as_guarantee(guarantee), fitted)

    def measured(name: str, maps: Maps[np.ndarray], target: Target) -> ImageStatistics:
        statistics: ImageStatistics = {}
        if use:
            use.note(maps.maker.model, maps.is_unfamiliar)
            statistics = use.measure(planes_of(maps), target)
        if maps.total.shape != target.size and not fitted.targets.pixel_for_pixel:
            maps = fitted.scoring.resize_maps(maps, target.size)
        patches = regions(None, target.size, Patches())
        statistics = fitted.scoring.measure(name, planes_of(maps), target, patches, ScoringOptions()) | statistics
        numbering.add(planes_of(maps), target)
        return statistics

    statistics = collect((name, measured(name, maps, target)) for name, maps, target, _ in images)
    for warning in *messages(findings.warnings), *(use.doubts() if use else ()):
        warnings.warn(warning, stacklevel=2)
    statistics.require_labels()
    numbering.require_agreement()
    scores = statistics.scores(lambda sums: fitted.scoring.summarise(sums) | guarantee_scores(sums))
    return scores | {"n": len(statistics.names)}


def conformalize(
    pairs: Pairs,
    *,
    task: str,
    alpha: float,
    delta: float | None = None,
    adaptive: bool = False,
    ignore_index: int | None = None,
) -> Guarantee:
    """Fit prediction sets that leave out at most `alpha` of the truth on average, for any model's maps.

    Args:
        pairs: Maps and their targets, as for `score`. The images must not have trained or calibrated the model.
        task: "binary", "multiclass", "depth" or "deblur".
        alpha: The largest risk, such as 0.1. It needs at least 1 / alpha - 1 images.
        delta: Without it, the promise holds on average over the images that you might have given. With it, it
            holds for these very images, but for a chance of delta.
        adaptive: For masks, lower the threshold where the predicted object is small.
        ignore_index: Pixels of a mask or of classes whose target has this value do not count.

    Returns:
        The guarantee. Print it to read its promise.

    Examples:
        >>> maps = denseuq.decompose(numpy.linspace(0.75, 1, 9 * 16).reshape(1, 9, 4, 4), draw_axes=1)
        >>> guarantee = denseuq.conformalize([(maps, numpy.ones((9, 4, 4)))], task="binary", alpha=0.1)
        >>> round(guarantee.threshold, 2)
        0.75
    """
    findings = Findings()
    fitted, images, numbering = _read(pairs, task, ignore_index, findings)
    predictions = (
        Predicted(f"image {name}", planes_of(maps), target, maps.maker, group) for name, maps, target, group in images
    )
    guarantee = fit_guarantee(fitted, predictions, Request.of(alpha, delta, adaptive, fitted), findings, numbering)
    for warning in messages(findings.warnings):
        warnings.warn(warning, stacklevel=2)
    return guarantee


def _read(
    pairs: object, task: str, ignore_index: int | None, findings: Findings
) -> tuple[Task, Iterator[_Image], NumberingCheck]:
    """The task has the classes of the maps. The images are named by their numbers."""
    named, rest = task_of(task, Labels.read({"ignore_index": ignore_index}, "options")), _checked(pairs)
    if (first := next(rest, None)) is None:
        raise InputError("there is nothing to score: give (maps, target) pairs")
    fitted = task_for(first[0], named)
    class_names = first[0].origin.class_names if first[0].origin else None
    fitted = fitted.declared(Labels(class_names=class_names))
    reader = TargetReader(named, fitted.labels, findings)

    def images() -> Iterator[_Image]:
        each = (image for maps, targets in chain([first], rest) for image in _paired(maps, targets, fitted))
        for number, (maps, given) in enumerate(each):
            if maps.maker.class_names != class_names:
                raise InputError(f"image {number}: has other classes than the first; give the maps of one model")
            _check(f"image {number}", maps, target := reader.read(given), fitted, findings)
            yield _Image(str(number), maps, target, reader.group_of(given))

    return fitted, images(), reader.numbering


def _checked(pairs: object) -> Iterator[tuple[Maps[Any], Any]]:
    for pair in pairs if isinstance(pairs, Iterable) else [None]:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("give a list of (maps, target) pairs; for a single pair, [(maps, target)]")
        if not isinstance(pair[0], Maps):
            raise InputError(
                f"a pair must start with maps, not {type(pair[0]).__name__}; for bare probabilities, "
                "denseuq.decompose(probabilities[None], draw_axes=1) makes them"
            )
        yield pair[0], pair[1]


class TargetReader:
    """It settles a folder when it meets the first of its files."""

    def __init__(self, task: Task, model: Labels, findings: Findings) -> None:
        """The labels of `task` override a folder's, and those of the `model` fill in what it leaves open."""
        self.task, self.model, self.findings = task, model, findings
        self._of_arrays = task.declared(model).targets
        self.numbering = self._of_arrays.numbering_check()
        self._folders: dict[Path, tuple[Targets | None, Findings]] = {}

    def read(self, target: Any) -> Target:
        if not isinstance(target, str | os.PathLike):
            return self._of_arrays.from_array(as_array(target))
        path = Path(target).absolute()
        if path.parent not in self._folders:
            self._folders[path.parent] = self._settled_folder(path)
        targets, found = self._folders[path.parent]
        if not targets:
            targets, found = self._settled([path])
        self.findings.problems += [error for error in found.problems if _concerns(error, path)]
        self.findings.warnings += [error for error in found.warnings if _concerns(error, path)]
        self.findings.require_none()
        self.numbering.is_needed &= not targets.has_known_numbering
        return targets.read(path)

    def group_of(self, target: object) -> str | None:
        """Of a file that has been read, if its folder declares groups."""
        if not isinstance(target, str | os.PathLike):
            return None
        path = Path(target).absolute()
        targets, _ = self._folders[path.parent]
        if not targets or not targets.labels.groups:
            return None
        pair = Pair(name_of(path).removesuffix(targets.labels.mask_suffix or ""), path, path)
        (grouped,) = with_groups([pair], targets.labels.groups, found := Findings())
        found.require_none()
        return grouped.group

    def _settled_folder(self, path: Path) -> tuple[Targets | None, Findings]:
        """None if it may hold other pictures than targets, and they leave the encoding open."""
        is_side, found = holds_targets(path.parent), Findings()
        with (self.findings if is_side else found).noting():
            files = list_files(path.parent, [name_of(path)])
            targets, found = self._settled([file for file in files if is_side or file.suffix == path.suffix] or [path])
            if is_side or not found.problems:
                self.findings.warnings += found.problems  # another file's problem bears on how this one is read
                return targets, found
        return None, found

    def _settled(self, files: list[Path]) -> tuple[Targets, Findings]:
        found = Findings()
        targets = self.task.targets.declared(read_declarations(files[0].parent, found, is_side=True), found)
        return targets.settled_for(self.model, files, found), found


def _concerns(error: InputError, path: Path) -> bool:
    """Unless it is about another picture."""
    source = error.args[0]
    return source == path or not isinstance(source, Path) or source.parent != path.parent


def _check(name: str, maps: Maps[np.ndarray], target: Target, task: Task, findings: Findings) -> None:
    for key, plane in planes_of(maps).items():
        if not np.isfinite(plane).all():
            raise InputError(f"{name}: `{key}` must be finite, and holds NaN or an infinity")
        if key not in ("mean", "mask") and plane.min() < -ROUNDING:
            raise InputError(f"{name}: `{key}` is negative; give entropies or variances, not their logarithms")
    if task.likelihood != "gaussian" and not 0 <= maps.mean.min() <= maps.mean.max() <= 1:
        raise InputError(f"{name}: `mean` must hold probabilities between 0 and 1; apply a sigmoid or a softmax")
    if not of_like_shape(maps.total.shape, target.size):
        raise InputError(f"{name}: its maps are shaped {maps.total.shape}, and its target {target.size}")
    for doubt in *task.targets.doubts(target), *task.scoring.doubts(maps.mean, target, ScoringOptions()):
        findings.warn(name, doubt)


def _paired(maps: Maps[Any], targets: Any, task: Task) -> Iterator[tuple[Maps[np.ndarray], Any]]:
    each, is_one = each_image(maps, task), is_of_one_image(maps, task)
    is_a_list = isinstance(targets, Sized) and not isinstance(targets, str) and getattr(targets, "ndim", None) != 0
    targets = [targets] if is_one or not is_a_list else targets
    if len(targets) != len(each):
        raise InputError(f"the maps of {len(each)} images do not fit {len(targets)} targets")
    return zip(each, targets, strict=True)
