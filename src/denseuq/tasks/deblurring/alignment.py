"""RealBlur's pairs come from two cameras, so its protocol first lays a prediction onto the truth (Rim et al.)."""

import cv2
import numpy as np

ITERATIONS = 100
SMOOTHING = 5


def aligned(planes: dict[str, np.ndarray], true: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray, bool]:
    """Lay `mean` and its variance maps onto the truth, by a gain and, if one is found, a homography.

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
