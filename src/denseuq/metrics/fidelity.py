"""This module measures PSNR, and the two SSIMs that deblurring papers print under one name.

Images are (height, width, 3) between 0 and 1, and `valid` is (height, width).
"""

import numpy as np
import scipy

SIGMA, RADIUS = 1.5, 5
# Equal images would have an infinite PSNR, and so would any mean over a set that holds them.
HIGHEST_PSNR = 100


def psnr(predicted: np.ndarray, true: np.ndarray, valid: np.ndarray) -> float:
    error = np.square(predicted - true)[valid].mean(dtype=np.float64)
    return float(-10 * np.log10(max(error, 10 ** (-HIGHEST_PSNR / 10))))


def ssim(predicted: np.ndarray, true: np.ndarray, valid: np.ndarray) -> dict[str, float]:
    """Return `ssim` and `ssim_matlab`.

    The first is scikit-image's with a Gaussian window: by channel, less a border of 5 pixels. The second also filters
    across the colours and keeps the border, and is several points higher.
    """
    products = predicted, true, predicted * predicted + true * true, predicted * true
    spatial = [scipy.ndimage.gaussian_filter(p, SIGMA, mode="nearest", radius=RADIUS, axes=(0, 1)) for p in products]
    across = scipy.ndimage.gaussian_filter(np.eye(3, dtype=np.float32), SIGMA, mode="nearest", radius=RADIUS, axes=(1,))
    inner = np.zeros_like(valid)
    inner[RADIUS:-RADIUS, RADIUS:-RADIUS] = valid[RADIUS:-RADIUS, RADIUS:-RADIUS]
    return {
        "ssim": float(_similarity(*spatial)[inner if inner.any() else valid].mean(dtype=np.float64)),
        "ssim_matlab": float(_similarity(*(p @ across for p in spatial))[valid].mean(dtype=np.float64)),
    }


def _similarity(x: np.ndarray, y: np.ndarray, squares: np.ndarray, product: np.ndarray) -> np.ndarray:
    """Return each pixel's SSIM from the local means of x, of y, of the sum of their squares and of their product."""
    means = x * x + y * y
    cross = x * y
    return (2 * cross + 0.01**2) * (2 * (product - cross) + 0.03**2) / ((means + 0.01**2) * (squares - means + 0.03**2))
