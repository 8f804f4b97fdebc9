"""This module makes pairs for deblurring from any photographs, as if the camera moved during the exposure.

With `photographs`, a `blur` set is made from the training images of another set, which keep their own terms. Each is
dimmed at random and becomes a target. Its input is the mean of {INSTANTS} frames from a camera that moves along a bent
line and rolls a little, plus faint noise. A border of {REACH} pixels is cut off.
"""

from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from denseuq.config.labels import Labels
from denseuq.data.declarations import read_declarations
from denseuq.data.findings import Findings
from denseuq.data.folder import listed_pairs
from denseuq.data.images import read_image, write_image
from denseuq.data.layouts import is_laid_out
from denseuq.data.pairs import list_files, name_of, shuffled
from denseuq.data.splits import TRAINING
from denseuq.errors import FileError, InputError
from denseuq.files import atomic
from denseuq.work import progress

# In pixels from the middle of the exposure. A border of this width is cut off, since its blur comes from outside.
REACH = 16
INSTANTS = 33
SHORTEST = 0.1 * REACH
LONGEST = 0.9 * REACH
BEND = 0.2
LARGEST_ROLL = 3  # in pixels, at the corners
# A photographer keeps the pictures of high contrast, and video has many that are dull.
DULLEST = 0.4
MOST_NOISE = 0.005


def camera_path(rng: np.random.Generator) -> np.ndarray:
    """Return a bent line of offsets, as complex numbers, that passes through zero at the middle instant."""
    time = np.linspace(-1, 1, INSTANTS)
    bend = BEND * (rng.normal() + 1j * rng.normal()) / np.sqrt(2)
    return rng.uniform(SHORTEST, LONGEST) * np.exp(2j * np.pi * rng.random()) * (time + bend * time**2)


def exposed(sharp: np.ndarray, path: np.ndarray, roll: float) -> np.ndarray:
    """Return the mean of the frames along the path, while the picture turns by up to `roll` at its corners."""
    height, width = sharp.shape[:2]
    turns = np.degrees(2 * roll / np.hypot(height, width)) * np.linspace(-1, 1, len(path))
    total = np.zeros_like(sharp)
    for offset, turn in zip(path, turns, strict=True):
        motion = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), turn, 1)
        motion[:, 2] += offset.real, offset.imag
        total += cv2.warpAffine(sharp, motion, (width, height), borderMode=cv2.BORDER_REFLECT)
    return total / len(path)


def write_shaken(source: Path, count: int, seed: int, folder: Path) -> None:
    """Write `count` pairs from a folder of photographs or a data set's training images. Too few are used again."""
    photographs = _photographs(source)
    findings = Findings()
    window = read_declarations(source, findings).window
    chosen = zip(range(count), cycle(shuffled(photographs, "shaking")), strict=False)
    with atomic(folder) as partial:
        for index, name in progress(chosen, "shaking", count):
            rng = np.random.default_rng([seed, index])
            pixels = read_image(photographs[name], window, findings)
            if min(pixels.shape[:2]) <= 2 * REACH:
                raise FileError(photographs[name], f"is too small to shake; each side must exceed {2 * REACH} pixels")
            sharp = pixels * np.float32(rng.uniform(DULLEST, 1))
            blurred = exposed(sharp, camera_path(rng), rng.uniform(-LARGEST_ROLL, LARGEST_ROLL))
            blurred += rng.normal(0, 255 * rng.uniform(0, MOST_NOISE), sharp.shape)
            for side, values in {"images": blurred, "targets": sharp}.items():
                inner = np.rint(values[REACH:-REACH, REACH:-REACH]).clip(0, 255).astype(np.uint8)
                write_image(partial / side / f"shaken-{seed}-{index:05d}.png", inner)
    findings.report()


def _photographs(source: Path) -> dict[str, Path]:
    if is_laid_out(source):
        pairs = listed_pairs(source, Labels(), TRAINING, Findings())
        found = {pair.name: pair.image for pair in pairs if pair.split in (None, "train")}
    else:
        found = {name_of(path): path for path in list_files(source)}
    if not found:
        raise InputError(f"{source}: holds no photographs")
    return found
