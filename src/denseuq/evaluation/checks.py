"""Every check of a prediction against its target. Scores, calibrators and guarantees all pass through these.

A probability outside 0 to 1 is a problem, and so is a number that is not finite. Except in a volume, a prediction is
stretched to its target's size, so cut off any padding first. It is a problem if it is transposed, or if it is not
square and the aspect ratios differ by a factor of over {LARGEST_STRETCH}.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.geometry import Geometry, grid_difference
from denseuq.data.images import Size, describe_sizes, have_like_shape
from denseuq.errors import FileError, InputError, blaming
from denseuq.io.case import Case
from denseuq.tasks.numbering import NumberingCheck
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.maps import MOST_SAMPLES, ROUNDING, Planes

LARGEST_STRETCH = 3


class CaseChecks:
    """These checks raise for a case that cannot be scored, and note in `findings` what suggests a mistake."""

    def __init__(self, task: Task, findings: Findings, options: ScoringOptions | None = None) -> None:
        self._task = task
        self._findings = findings
        self._options = options or ScoringOptions()
        self.numbering = NumberingCheck()

    def check(self, case: Case) -> None:
        """Check one case. Several threads may call it at once."""
        with blaming(case.place):
            _check_grid(case)
            check_planes(case.planes, len(case.target.size))
            _check_scale_and_samples(case)
            size = case.planes["mean"].shape[:2]
            if stretched := _doubt_of_shape(size, case.target.size, "target"):
                self._findings.warn(case.title, stretched, describe_sizes(size, case.target.size, "target"))
            self._task.scoring.check_prediction(case.planes, case.target)
            annotators = case.target.each()
            for annotator in annotators:
                for doubt in self._task.targets.doubts(annotator):
                    self._findings.warn(f"the target of {case.title}", doubt)
            for doubt in self._task.scoring.doubts(case.planes["mean"], annotators[0], self._options):
                self._findings.warn(case.title, doubt)
            if self._task.likelihood == "categorical" and not case.has_known_numbering:
                self.numbering.add(case.planes, case.target)

    def check_the_whole(self) -> None:
        """Raise if a case had a problem, or if the cases together show that their classes are numbered differently."""
        self._findings.require_none()
        self.numbering.require_agreement()

    def passed(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Yield the cases that pass, and after the last one raise if any did not."""
        for case in cases:
            try:
                self.check(case)
            except InputError as error:
                self._findings.problems.append(error.with_traceback(None))  # its frames would keep the maps alive
            else:
                yield case
        self.check_the_whole()


def check_image(image: Size, image_geometry: Geometry | None, size: Size, geometry: Geometry | None) -> str | None:
    """Raise unless a prediction or a target of this size can lie over its image, and return any doubt."""
    difference = grid_difference(geometry, image_geometry)
    if difference or (max(len(image), len(size)) > 2 and size != image):
        raise FileError("", "lies on another grid than its image", difference or describe_sizes(size, image, "image"))
    return _doubt_of_shape(size, image, "image")


def _doubt_of_shape(size: Size, other: Size, noun: str) -> str | None:
    """Raise if a flat prediction cannot belong to something of the other size. Return a doubt if it is stretched."""
    if len(other) > 2:
        return None
    smaller, larger = sorted([size, other], key=sum)
    # A scaled copy is off only by the rounding of its sides.
    if (np.subtract(smaller, 1) / larger).max() < (np.add(smaller, 1) / larger).min():
        return None
    # Many networks give one shape, mostly a square, whatever the image's.
    is_stretched = size[0] == size[1] or have_like_shape(size, other, LARGEST_STRETCH)
    if not is_stretched or size == other[::-1]:
        mistake = f"has another shape than its {noun}; check that they belong together, and that any channels come last"
        raise FileError("", mistake, describe_sizes(size, other, noun))
    # Bars look like background, so nothing in a prediction tells padding from a stretch.
    return (
        f"has another shape than its {noun}, and is stretched over it. If the image was letterboxed or padded, "
        "cut that off the prediction, or the scores are wrong"
    )


def _check_grid(case: Case) -> None:
    """Raise unless a prediction lies where its target does. A volume is never resized."""
    if difference := grid_difference(case.geometry, case.target.geometry):
        raise FileError("", "lies on another grid than its target; resample one of them to the other", difference)
    if len(case.target.size) > 2 and (size := case.planes["mean"].shape[:3]) != case.target.size:
        mistake = "must be exactly as large as its target, which is a volume; the axes are z, y, x and then any classes"
        raise FileError("", mistake, describe_sizes(size, case.target.size, "target"))


def check_planes(planes: Planes, axes: int) -> None:
    """Raise unless each map is finite, is not negative, and has the prediction's size."""
    shape = planes["mean"].shape
    if len(shape) < 2:
        raise InputError("`mean` must have a height and a width")
    for name, plane in planes.items():
        if plane.shape not in (shape, shape[:axes]) or not plane.size:
            raise FileError("", f"`{name}` must be shaped like `mean`", f"{plane.shape} and {shape}")
        lowest = plane.min()
        if not np.isfinite([lowest, plane.max()]).all():
            raise InputError(f"`{name}` must be finite, and holds NaN or an infinity")
        if name != "mean" and lowest < -ROUNDING:
            raise InputError(f"`{name}` is negative; give entropies or variances, not their logarithms")


def _check_scale_and_samples(case: Case) -> None:
    if case.scale is not None and not 0 < case.scale < np.inf:
        raise InputError("`scale` must be a positive variance")
    if case.samples is None:
        return
    shape = case.samples.shape
    is_a_stack = len(shape) >= 3 and 0 < shape[0] <= MOST_SAMPLES
    # Beside one annotator, samples are never laid over the target, and may have the network's size.
    if not is_a_stack or (case.target.annotators > 1 and not _fits_the_prediction(shape[1:], case)):
        expected = f"(samples, height, width), with at most {MOST_SAMPLES} samples of the size of `mean`"
        raise FileError("", f"`samples` must be shaped {expected}", f"{shape} and {case.planes['mean'].shape}")


def _fits_the_prediction(size: tuple[int, ...], case: Case) -> bool:
    if len(case.target.size) > 2 and size[:3] != case.target.size:
        return False
    return have_like_shape(size[:2], case.planes["mean"].shape[:2], LARGEST_STRETCH)
