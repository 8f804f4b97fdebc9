"""The scoring protocols for depth: in metres, at each target's own size, on the pixels where it is known.

The scores of depth are taken for each image and then averaged. The paper's delta is 1 - `delta1`. `--protocol nyu`
scores Eigen's crop and holds both depths to {BENCHMARKS[nyu].cap} m, and `--protocol kitti` scores Garg's crop and
holds them to {BENCHMARKS[kitti].cap} m.

`--align` fits a scale and a shift to each image by least squares, for a model that predicts relative depth. It takes
the prediction as depth, as inverse depth or as the inverse of that, whichever fits
{evaluation.files.ALIGNMENT_EXAMPLES} of the images best. An aligned depth is held to the protocol's limit, or else to
the image's farthest true depth. Variances are multiplied by the square of the slope, and PAvPU is left out. The fit
uses the truth, so such scores gain the key `aligned`, and must not be compared with unaligned ones.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.images import Size, resize
from denseuq.data.target import Target
from denseuq.errors import FileError, InputError
from denseuq.metrics.calibration import interval_scores
from denseuq.metrics.depth import NAMES, RATIO, accuracy, ratio
from denseuq.metrics.pooling import as_statistics, pooled
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images
from denseuq.metrics.uncertainty_scores import judged_among, map_scores
from denseuq.planes import OnDemand, changed, makers_of, pixelwise, where
from denseuq.tasks.depth.targets import MILLIMETRES, USUAL_SCALES, DepthTargets, is_at_maximum, kind_of, stored_depths
from denseuq.tasks.regression import judge_variances, steepness, variance_scores
from denseuq.tasks.scoring import (
    REGRESSION_GROUPS,
    Alignment,
    ColourBar,
    Predictions,
    ScoreGroups,
    Scoring,
    ScoringOptions,
)
from denseuq.tasks.targets import Targets
from denseuq.uncertainty.maps import Maps, Planes, planes_of

SMALLEST_DIVISOR = 1e-6
NEAREST = 0.001
# No model is typically off by this factor. 256 taken for 1000 is 3.9.
LARGEST_RATIO = 3
ENOUGH_FOR_A_RANGE = 2**16  # pixels


class Form(NamedTuple):
    """A form says that scale * prediction ** of_prediction + shift = depth ** of_depth."""

    formula: str
    of_prediction: int
    of_depth: int


FORMS = (
    Form("1 / depth = scale * prediction + shift", 1, -1),  # MiDaS's, for a prediction of inverse depth
    Form("1 / depth = scale / prediction + shift", -1, -1),  # the same, after the prediction was inverted
    Form("depth = scale * prediction + shift", 1, 1),
)


def best_form(examples: Iterable[tuple[np.ndarray, np.ndarray]]) -> Form:
    """Return the form that best fits a whole set's pairs of predicted and true values, without reversing them."""
    errors, reversals = np.zeros(len(FORMS)), np.zeros(len(FORMS))
    for predicted, true in examples:
        for number, form in enumerate(FORMS if true.size else ()):
            aligned = align_depth({"mean": predicted}, predicted, true, form, np.inf)["mean"]
            errors[number] += np.mean(np.abs(aligned - true) / true)
            reversals[number] += np.sign(-_scale_and_shift(predicted, true, form)[0])
    return FORMS[np.lexsort((errors, reversals > 0))[0]]


def align_depth(planes: Planes, predicted: np.ndarray, true: np.ndarray, form: Form, cap: float) -> Planes:
    """Return the planes in metres, by a fit of the scored pixels of `predicted` to `true` (Ranftl et al., 2020).

    Without a `cap`, no depth lies beyond the farthest of those.
    """
    if not true.size:
        return planes
    scale, shift = _scale_and_shift(predicted, true, form)
    given = _raised(planes["mean"], form.of_prediction)
    farthest = cap if np.isfinite(cap) else float(true.max())
    depth = scale * given + shift
    depth = 1 / np.maximum(depth, 1 / farthest) if form.of_depth < 0 else np.minimum(depth, farthest)
    # A variance grows with the square of the slope.
    slope = scale * (given**2 if form.of_prediction < 0 else 1) * (depth**2 if form.of_depth < 0 else 1)
    most = np.finfo(np.float32).max
    maps = {name: np.minimum(plane * slope**2, most) for name, plane in planes.items() if name != "mean"}
    if "novelty" in planes:  # which is no variance
        maps["novelty"] = planes["novelty"]
    return {name: plane.astype(np.float32) for name, plane in ({"mean": depth} | maps).items()}


def _scale_and_shift(predicted: np.ndarray, true: np.ndarray, form: Form) -> tuple[float, float]:
    """Return the least-squares scale and shift. A constant prediction gets a scale of 0."""
    given, wanted = _raised(predicted, form.of_prediction), _raised(true, form.of_depth)
    scale = np.mean((given - given.mean()) * wanted) / given.var() if np.ptp(given) else 0
    return float(scale), float(wanted.mean() - scale * given.mean())


def _raised(values: np.ndarray, power: int) -> np.ndarray:
    values = values.astype(np.float64)
    return values if power > 0 else 1 / np.maximum(values, SMALLEST_DIVISOR)


@dataclass(frozen=True)
class Benchmark:
    cap: float
    rows: tuple[float, float]  # as shares of the side
    columns: tuple[float, float]
    scale: float | None = None  # the value of one metre in its 16-bit files


BENCHMARKS = {
    None: Benchmark(np.inf, (0, 1), (0, 1)),
    "nyu": Benchmark(10, (45 / 480, 471 / 480), (41 / 640, 601 / 640), MILLIMETRES),  # Eigen's crop
    "kitti": Benchmark(80, (0.40810811, 0.99189189), (0.03594771, 0.96405229), 256),  # Garg's
}


def scored_pixels(target: np.ndarray, protocol: str | None) -> np.ndarray:
    benchmark = BENCHMARKS[protocol]
    inside = np.zeros(target.shape, bool)
    rows, columns = (
        slice(*(int(share * side + 1e-9) for share in shares))
        for shares, side in zip((benchmark.rows, benchmark.columns), target.shape, strict=True)
    )
    inside[rows, columns] = True
    return inside & (target > (NEAREST if protocol else 0)) & (target < benchmark.cap)


def _relative(variance: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return the deviation as a share of the depth, since a depth is wrong by a ratio and not by metres."""
    return pixelwise(lambda v, d: np.sqrt(v.clip(0)) / d.clip(NEAREST), variance, depth)


def _shown_range(depths: np.ndarray) -> tuple[float, float]:
    """Return the depths that a picture shows as its brightest and its darkest grey, which are at least 10% apart."""
    known = depths[depths > 0]
    known = known[:: 1 + known.size // ENOUGH_FOR_A_RANGE]
    near, far = np.quantile(known, (0.01, 0.99)).tolist() if known.size else (1, 3)
    return min(near, far / 1.1), far


def _greys(depths: np.ndarray, near: float, far: float) -> np.ndarray:
    nearness = np.log(far / depths.clip(NEAREST)) / math.log(far / near)
    return np.where(depths > 0, 40 + 215 * nearness.clip(0, 1), 0).astype(np.uint8)


def _squashed(values: np.ndarray, half: float) -> np.ndarray:
    return pixelwise(lambda part: part / (part + half), values)


def _errors(predicted: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the absolute errors, as one channel, and which depths count as wrong."""
    wrong = pixelwise(ratio, predicted, true) >= RATIO
    return pixelwise(lambda p, t: np.abs(p - t), predicted, true)[:, None], wrong


class DepthScoring(Scoring):
    unit = "m²"
    deviation_unit = "metres"
    accuracy = "delta1"
    review_score = "relative_mean"
    protocols = ("nyu", "kitti")
    score_groups: ClassVar[ScoreGroups] = {**REGRESSION_GROUPS, "accuracy": NAMES}

    def check_prediction(self, planes: Planes, target: Target) -> None:
        if planes["mean"].ndim != 2:
            raise InputError("`mean` must be (height, width) depths in metres")

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
        return replace(maps, **{name: resize(plane, size) for name, plane in planes_of(maps).items()})

    def with_relative_maps(self, maps: Maps[np.ndarray], scale_variance: float | None) -> Maps[np.ndarray]:
        relative = _relative(maps.total, maps.mean)
        shape = None if scale_variance is None else np.sqrt((relative**2 - np.float32(scale_variance)).clip(0))
        return replace(maps, relative=relative, relative_shape=shape)

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        """Return depths in 16 bits. None is 0, which would say that it is missing."""
        return np.rint(mean * (self.task.labels.depth_scale or MILLIMETRES)).clip(1, 2**16 - 1).astype(np.uint16)

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        """Read predictions in metres or, if they are relative, as stored."""
        assert isinstance(targets, DepthTargets)
        usual = BENCHMARKS[options.protocol].scale
        scale = targets.scale_of("16-bit")
        if usual and "16-bit" in targets.kinds and scale != usual:
            findings.warn(
                f"--protocol {options.protocol}",
                f"its files store a metre as {usual:g}, but these are read with {scale:g}; check --depth-scale",
            )

        def read(path: Path) -> np.ndarray:
            values = stored_depths(path)
            if options.align:
                return values.astype(np.float32)
            kind = kind_of(values)
            # A declared scale is the targets'. It says nothing of floats if they are whole numbers, or the reverse.
            is_like_the_targets = (kind == "floating-point") == ("floating-point" in targets.kinds)
            scale = targets.scale_of(kind) if is_like_the_targets else USUAL_SCALES[kind]
            if not scale:
                raise FileError(path, "8-bit depth has no usual unit; give --depth-scale, or --align if it is relative")
            if kind != "8-bit" and is_at_maximum(values).any():
                findings.warn(path, "holds its type's highest value, which is scored as a depth")
            findings.read_as.append(f"predictions: {kind}, with {scale:g} as one metre")
            return values.astype(np.float32) / np.float32(scale)

        return Predictions(targets.task, read)

    def alignment(
        self, examples: Iterable[tuple[np.ndarray, Target]], options: ScoringOptions, findings: Findings
    ) -> Alignment:
        def compared(mean: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
            self.check_prediction({"mean": mean}, target)
            metres, labelled = target.only()
            valid = labelled & scored_pixels(metres, options.protocol)
            return resize(mean, target.size)[valid], metres[valid]

        def align(planes: Planes, target: Target) -> Planes:
            resized = {name: resize(plane, target.size) for name, plane in planes.items()}
            return align_depth(resized, *compared(planes["mean"], target), form, BENCHMARKS[options.protocol].cap)

        form = best_form(compared(*example) for example in examples)
        findings.read_as.append(f"alignment: {form.formula}, with a scale and a shift for each image")
        return align

    def doubts(self, mean: np.ndarray, target: Target, options: ScoringOptions) -> list[str]:
        metres, labelled = target.only()
        if not labelled.any():
            return []
        predicted = resize(mean, target.size)[labelled]
        true = float(np.median(metres[labelled]))
        found = []
        if true >= (cap := BENCHMARKS[options.protocol].cap):
            found.append(f"most of its target lies beyond the protocol's {cap:g} m; check --depth-scale")
        if not 1 / LARGEST_RATIO < np.median(predicted) / true < LARGEST_RATIO:
            cure = "check the units of both and any --depth-scale, or give --align for relative depth"
            found.append(f"is typically over {LARGEST_RATIO} times nearer or farther than its target; {cure}")
        if predicted.min() <= 0:
            found.append(f"holds depths of 0 or less, which are scored as {NEAREST} m")
        return found

    def to_display(self, values: np.ndarray, like: np.ndarray) -> np.ndarray:
        """Return a picture in which near is bright, and missing is black."""
        return _greys(values, *_shown_range(like))

    def colour_bar(self, like: np.ndarray) -> ColourBar:
        near, far = _shown_range(like)
        depths = np.geomspace(near, far, 256)
        decimals = max(0, 1 - math.floor(math.log10(far - near)))
        signs = {0: "≤", 85: "", 170: "", 255: "≥"}
        ticks = {step / 255: f"{sign}{depths[step]:.{decimals}f}" for step, sign in signs.items()}
        return ColourBar(_greys(depths[None], near, far), ticks, "depth (metres)")

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        metres, labelled = target.only()
        valid = labelled & scored_pixels(metres, options.protocol)
        known = where(valid)
        cap = BENCHMARKS[options.protocol].cap
        depths = OnDemand({"whole": lambda: resize(planes["mean"], target.size).clip(NEAREST, cap)})
        statistics: ImageStatistics = dict(
            accuracy(known(depths["whole"]), known(metres).astype(np.float32, copy=False))
        )
        maps = changed(judged_among(planes), lambda plane: known(resize(plane, target.size)))
        if options.brief:
            statistics |= as_statistics(self.image_scores(planes))
        if maps and options.groups != {"accuracy"}:
            further = {
                "control_edge": lambda: known(steepness(np.log(depths["whole"]))),
                # Errors in metres grow with the depth, so the depth itself ranks them well.
                "control_depth": lambda: _squashed(known(depths["whole"]), 5),
            }
            if "total" in maps:
                further["relative"] = lambda: _squashed(_relative(maps["total"], known(depths["whole"])), RATIO - 1)
            distance, wrong = _errors(known(depths["whole"]), known(metres).astype(np.float32, copy=False))
            patches = None if regions is None else known(regions)
            statistics |= judge_variances(name, OnDemand(makers_of(maps) | further), distance, wrong, patches, options)
        return statistics

    def image_scores(self, planes: Planes) -> dict[str, float]:
        relative = {"relative": _relative(planes["total"], planes["mean"])} if "total" in planes else {}
        return variance_scores(planes, np.log(planes["mean"].clip(NEAREST))) | pooled(relative, {})

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        with np.errstate(invalid="ignore"):
            return means_over_images(sums, NAMES) | interval_scores(sums) | map_scores(sums)
