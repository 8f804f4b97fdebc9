"""RoadAnomaly, from a folder of labels beside each frame to the plain layout."""

import shutil
from pathlib import Path

import numpy as np

from denseuq.data.images import write_image
from denseuq.data.pixels import read_pixels

FOLDER = "frames"


def write_frames(frames: Path, folder: Path) -> None:
    """Its labels mark the unknown objects with 2, and all else with 0."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for image in sorted(frames.glob("[!.]*.jpg")):
        labels = read_pixels(image.with_suffix(".labels") / "labels_semantic.png").values
        write_image(folder / "targets" / f"{image.stem}.png", np.uint8(255) * (labels > 0))
        shutil.copyfile(image, folder / "images" / image.name)
