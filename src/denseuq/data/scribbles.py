"""Scribbles are generated from whole masks by a fixed rule. They follow a shape more closely than a person would."""

import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize

MOST_PIXELS = 0.05  # of an image
MARGIN = 0.03  # from a stroke to its region's outline, as a share of the image's shorter side


def scribbled(classes: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Return the pixels that keep their label: each class's centre lines, without the ends near its outline."""
    lines = np.zeros_like(labelled)
    for number in np.unique(classes[labelled]):
        lines |= _centre_lines((classes == number) & labelled)
    places = np.flatnonzero(lines)
    most = int(MOST_PIXELS * labelled.size)
    if len(places) > most:  # the lines are then dotted
        lines.flat[places] = np.arange(len(places)) * most % len(places) < most
    return lines


def _centre_lines(region: np.ndarray) -> np.ndarray:
    framed = np.pad(region, 1)  # the image's edge counts as an outline too
    depth = distance_transform_edt(framed)
    lines = skeletonize(framed)
    margin = min(MARGIN * min(region.shape), depth[lines].max() / 2)  # so that a thin object still gets a stroke
    return (lines & (depth >= margin))[1:-1, 1:-1]
