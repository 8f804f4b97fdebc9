"""LIDC-IDRI's slices, from a folder for each patient and nodule to the plain layout with four annotators."""

from collections.abc import Collection
from pathlib import Path

import yaml

from denseuq.data.images import write_image
from denseuq.data.pixels import read_pixels
from denseuq.work import progress

FOLDER = "LIDC-IDRI-slices"
ANNOTATORS = ("mask-0", "mask-1", "mask-2", "mask-3")
# The nodules are centred, and in 99% of the slices of 128x128 pixels all four masks lie within this middle.
MIDDLE = slice(32, 96)


def write_slices(slices: Path, folder: Path, splits: Collection[str]) -> None:
    """A subfolder for each of `splits`. A stem names its patient, nodule and slice."""
    listed = yaml.safe_load(Path(__file__).with_name("lidc.yaml").read_bytes())
    split_of = {f"LIDC-IDRI-{number:04d}": split for split, numbers in listed.items() for number in numbers}
    images = [(split_of.get(path.parts[-4], "train"), path) for path in sorted(slices.glob("*/*/images/[!.]*.png"))]
    images = [(split, path) for split, path in images if split in splits]
    for split, image in progress(images, "converting", len(images)):
        nodule = image.parents[1]
        name = f"{nodule.parent.name}_{nodule.name}_{image.name}"
        for side, source in {"images": image, **{f"targets/{a}": nodule / a / image.name for a in ANNOTATORS}}.items():
            write_image(folder / split / side / name, read_pixels(source).values[MIDDLE, MIDDLE])
