"""The scoring protocol for deblurring: on the whole RGB image, rounded to 8 bits, with colours between 0 and 1.

`--protocol realblur` first lays the prediction onto the truth with a gain and OpenCV's ECC homography.

Scores:
    psnr: The peak signal-to-noise ratio of the whole 8-bit RGB image, at most {metrics.fidelity.HIGHEST_PSNR} dB.
    ssim: The structural similarity of scikit-image, with a Gaussian window and by channel, as RealBlur takes it.
    ssim_matlab: That of MATLAB, which also filters across the colours and is several points higher, as in MPRNet's
        tables.
    unaligned_share: Under that protocol, the share of the images whose homography did not converge, and which got the
        gain alone.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from denseuq.data.findings import Findings
from denseuq.data.images import Size, as_rgb, resize, resize_channels
from denseuq.data.pixels import read_pixels
from denseuq.data.target import Target
from denseuq.errors import InputError
from denseuq.metrics.calibration import interval_scores
from denseuq.metrics.fidelity import psnr, ssim
from denseuq.metrics.pooling import as_statistics
from denseuq.metrics.statistics import ImageStatistics, Sums, means_over_images
from denseuq.metrics.uncertainty_scores import judged_among, map_scores
from denseuq.tasks.regression import judge_variances, steepness, variance_scores
from denseuq.tasks.scoring import REGRESSION_GROUPS, Predictions, ScoreGroups, Scoring, ScoringOptions
from denseuq.tasks.targets import Targets
from denseuq.uncertainty.maps import Maps, Planes, planes_of

ITERATIONS = 100
SMOOTHING = 5
MEANS = ("psnr", "psnr_gain", "ssim", "ssim_matlab", "unaligned_share")
# The gallery keeps the middle of an image: blur cannot be seen in a thumbnail of the whole.
GALLERY_SIDE = 320
BRIGHTEST = 2  # a network may overshoot 1, but not by more


def aligned(planes: dict[str, np.ndarray], true: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray, bool]:
    """Lay `mean` and its maps onto the truth by a gain and any homography, as RealBlur does (Rim et al.).

    Return those planes, the pixels that they cover, and whether a homography was found.
    """
    mean = planes["mean"]
    gain = np.float32((true * mean).sum(dtype=np.float64) / (np.square(mean).sum(dtype=np.float64) or 1))
    planes = {name: plane * (gain if name == "mean" else gain**2) for name, plane in planes.items()}
    template, moved = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (true, planes["mean"]))
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, ITERATIONS, 0
    everywhere = np.ones(template.shape, np.uint8)
    try:
        start = np.eye(3, dtype=np.float32)
        _, warp = cv2.findTransformECC(template, moved, start, cv2.MOTION_HOMOGRAPHY, criteria, everywhere, SMOOTHING)
    except cv2.error:
        return planes, everywhere > 0, False

    def warped(plane: np.ndarray, interpolation: int, border: int = cv2.BORDER_REFLECT) -> np.ndarray:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(plane, warp, template.shape[::-1], flags=flags, borderMode=border)

    covered = warped(everywhere, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) > 0
    if not covered.any():
        return planes, everywhere > 0, False
    # A cubic would make a variance negative beside an edge.
    planes = {
        name: warped(plane, cv2.INTER_CUBIC if name == "mean" else cv2.INTER_LINEAR) for name, plane in planes.items()
    }
    return planes, covered, True


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels / np.float32(255)


def check_colours(mean: np.ndarray, shape: Size) -> None:
    if mean.shape != shape or mean.max() > BRIGHTEST:
        raise InputError(f"the prediction must be shaped like its target, {shape}, with colours from 0 to 1")


def _compared(
    planes: dict[str, np.ndarray], true: np.ndarray, options: ScoringOptions
) -> tuple[dict[str, np.ndarray], np.ndarray, bool]:
    return aligned(planes, true) if options.protocol else (planes, np.ones(true.shape[:2], bool), True)


def _middle(array: np.ndarray) -> np.ndarray:
    top, left = (max(side - GALLERY_SIDE, 0) // 2 for side in array.shape[:2])
    return array[top : top + GALLERY_SIDE, left : left + GALLERY_SIDE]


class RestorationScoring(Scoring):
    unit = "colour²"
    deviation_unit = "colour, 0 to 1"
    accuracy = "psnr"
    protocols = ("realblur",)
    score_groups: ClassVar[ScoreGroups] = {
        **REGRESSION_GROUPS,
        "accuracy": ("psnr", "psnr_gain", "unaligned_share"),
        "similarity": ("ssim", "ssim_matlab"),
    }
    reads_the_image = True

    def check_prediction(self, planes: Planes, target: Target) -> None:
        check_colours(planes["mean"], target.values.shape[1:])

    def resize_maps(self, maps: Maps[np.ndarray], size: Size) -> Maps[np.ndarray]:
        spreads = {name: resize(plane, size) for name, plane in planes_of(maps).items() if name != "mean"}
        return Maps(resize_channels(maps.mean, size), **spreads)

    def to_image(self, mean: np.ndarray) -> np.ndarray:
        return np.rint(mean.clip(0, 1) * 255).astype(np.uint8)

    def predictions(
        self, paths: Sequence[Path], targets: Targets, options: ScoringOptions, findings: Findings
    ) -> Predictions:
        def read(path: Path) -> np.ndarray:
            pixels = read_pixels(path)
            if pixels.values.dtype.kind == "f" and pixels.values.max() <= BRIGHTEST:  # already from 0 to 1
                return np.broadcast_to(np.atleast_3d(pixels.values), (*pixels.size, 3)).astype(np.float32)
            return _colours(as_rgb(pixels, path, targets.labels.window, findings))

        return Predictions(targets.task, read)

    def doubts(self, mean: np.ndarray, target: Target, options: ScoringOptions) -> list[str]:
        is_centred = mean.min() < -0.5
        return ["holds colours far below 0, which are scored as 0; save them from 0 to 1"] if is_centred else []

    def for_gallery(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: _middle(array) for name, array in arrays.items()}

    def measure_image(
        self, name: str, planes: Planes, target: Target, regions: np.ndarray | None, options: ScoringOptions
    ) -> ImageStatistics:
        true = _colours(target.only()[0])
        given = {key: plane.reshape(*target.size, -1).mean(2) for key, plane in judged_among(planes).items()}
        maps, valid, found = _compared(given | {"mean": _colours(self.to_image(planes["mean"]))}, true, options)
        mean = maps.pop("mean")
        statistics: ImageStatistics = {"psnr": psnr(mean, true, valid)}
        if options.wants("similarity"):
            statistics |= ssim(mean * valid[..., None], true * valid[..., None], valid)
        if options.protocol:
            statistics["unaligned_share"] = float(not found)
        if "input" in planes:
            blurred, covered, _ = _compared({"mean": _colours(planes["input"])}, true, options)
            statistics["psnr_gain"] = psnr(mean, true, valid) - psnr(blurred["mean"], true, covered)
        if options.brief:
            statistics |= as_statistics(self.image_scores(planes))
        if maps and (options.wants("maps") or options.wants("intervals")):
            maps = {key: plane[valid] for key, plane in (maps | {"control_edge": steepness(mean.mean(2))}).items()}
            distance = np.abs(mean - true)[valid]
            wrong = distance.mean(1) >= options.colour_bound
            regions = None if regions is None else regions[valid]
            statistics |= judge_variances(name, maps, distance, wrong, regions, options)
        return statistics

    def image_scores(self, planes: Planes) -> dict[str, float]:
        return variance_scores(planes, planes["mean"].mean(2))

    def summarise(self, sums: Sums) -> dict[str, np.ndarray]:
        return means_over_images(sums, MEANS) | interval_scores(sums) | map_scores(sums)
