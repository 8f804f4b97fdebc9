"""This module converts the benchmarks that come in forms of their own to the plain layout."""

import shutil
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import numpy as np
import yaml

from denseuq.data.catalogue import Benchmark, nearby
from denseuq.data.images import write_image
from denseuq.data.modalities import stem_of
from denseuq.data.pixels import read_pixels
from denseuq.files import write_text
from denseuq.work import progress

LIDC_ANNOTATORS = ("mask-0", "mask-1", "mask-2", "mask-3")
# The nodules are centred, and in 99% of the slices of 128x128 pixels all four masks lie within this middle.
LIDC_MIDDLE = np.s_[32:96, 32:96]


def convert(known: Benchmark, unpacked: Path, folder: Path) -> None:
    """Write an unpacked set to `folder`, by the conversion that the catalogue names."""
    match known.conversion:
        case "lidc":
            convert_lidc(unpacked, folder, known.splits)
        case "hippocampus":
            convert_hippocampus(unpacked, folder, known)
        case "marigold_nyu":
            convert_marigold_nyu(unpacked, folder)
        case "road_anomaly":
            convert_road_anomaly(unpacked, folder)


def convert_lidc(unpacked: Path, folder: Path, splits: Collection[str]) -> None:
    """Write a subfolder of LIDC-IDRI's slices for each of `splits`. A stem names its patient, nodule and slice."""
    listed = yaml.safe_load(Path(__file__).with_name("lidc.yaml").read_bytes())
    split_of = {f"LIDC-IDRI-{number:04d}": split for split, numbers in listed.items() for number in numbers}
    paths = sorted(path for top in nearby(unpacked, "LIDC-IDRI-slices") for path in top.glob("*/*/images/[!.]*.png"))
    images = [(split_of.get(path.parts[-4], "train"), path) for path in paths]
    images = [(split, path) for split, path in images if split in splits]
    for split, image in progress(images, "converting", len(images)):
        nodule = image.parents[1]
        name = f"{nodule.parent.name}_{nodule.name}_{image.name}"
        masks = {f"targets/{annotator}": nodule / annotator / image.name for annotator in LIDC_ANNOTATORS}
        for side, source in {"images": image, **masks}.items():
            write_image(folder / split / side / name, read_pixels(source).values[LIDC_MIDDLE])


def convert_hippocampus(unpacked: Path, folder: Path, known: Benchmark) -> None:
    """Write a subfolder of the Decathlon's labelled hippocampi for each split. Every fourth person is tested.

    Cases 2k - 1 and 2k seem to be one person's two sides, since their volumes correlate at .91.
    """
    people = defaultdict(list)
    for image in sorted(path for top in nearby(unpacked, "imagesTr") for path in top.glob("hippocampus_*.nii.gz")):
        person = (int(stem_of(image).rpartition("_")[2]) + 1) // 2
        split = "train" if person % 4 else "test"
        if split in known.splits:
            people[f"person-{person}"].append(stem_of(image))
            for side, source in {"images": image, "targets": image.parent.with_name("labelsTr") / image.name}.items():
                (folder / split / side).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / split / side / image.name)
    declared = {"class_names": known.plain()["class_names"], "groups": dict(people)}
    write_text(folder / "dataset.yaml", yaml.safe_dump(declared, default_flow_style=None))


def convert_nyu(labelled: Path, splits: Path, folder: Path, split: str, depths: str) -> None:
    """Write NYUv2's frames under MATLAB's frame numbers, which start at 1. Its arrays are stored transposed."""
    import h5py
    from scipy.io import loadmat

    numbers = loadmat(splits)[split].ravel().tolist()
    with h5py.File(labelled) as frames:
        for number in progress(numbers, "converting", len(numbers)):
            millimetres = np.rint(frames[depths][number - 1].T * 1000).astype(np.uint16)
            write_image(folder / f"images/{number:04d}.png", frames["images"][number - 1].T)
            write_image(folder / f"targets/{number:04d}.png", millimetres)


def convert_marigold_nyu(unpacked: Path, folder: Path) -> None:
    """Write Marigold's NYUv2 frames under the names that `convert_nyu` gives them. Their depths are in millimetres."""
    for path in sorted(unpacked.glob("*/*/*_*.png")):
        kind, _, number = path.name.partition("_")
        side = folder / ("images" if kind == "rgb" else "targets")
        side.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, side / number)


def convert_road_anomaly(unpacked: Path, folder: Path) -> None:
    """Write RoadAnomaly's frames with masks. Its labels mark the unknown objects with 2, and all else with 0."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for image in sorted(path for top in nearby(unpacked, "frames") for path in top.glob("[!.]*.jpg")):
        labels = read_pixels(image.with_suffix(".labels") / "labels_semantic.png").values
        write_image(folder / "targets" / f"{image.stem}.png", np.uint8(255) * (labels > 0))
        shutil.copyfile(image, folder / "images" / image.name)
