"""This module generates small volumes, each with an organ and sometimes a lesion in it, as a scanner would give."""

from pathlib import Path

import numpy as np

from denseuq.config.labels import Labels
from denseuq.config.study import Scenes
from denseuq.data.geometry import VolumeGeometry
from denseuq.data.volumes import write_volume

CLASSES = Labels(class_names=("background", "organ", "lesion"))
BRIGHTNESS = (1.0, 1.6, 2.2)  # of each class
NOISE = 0.2


def draw_phantom(settings: Scenes, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the values and the classes of the volume with this index. As in MRI, each has a scale of its own."""
    rng = np.random.default_rng([settings.seed, index])
    size = np.rint(settings.side * rng.uniform(0.75, 1, 3)).astype(int)
    places = np.moveaxis(np.indices(tuple(size)), 0, 3)
    centre = size * rng.uniform(0.4, 0.6, 3)
    radii = size * rng.uniform(0.2, 0.35, 3)
    classes = (np.linalg.norm((places - centre) / radii, axis=3) < 1).astype(np.uint8)
    values = np.take(BRIGHTNESS, classes)
    if rng.random() < settings.ambiguous:
        lesion = np.linalg.norm(places - centre - radii * rng.uniform(-0.3, 0.3, 3), axis=3) < 0.6 * radii.min()
        values[lesion] = BRIGHTNESS[2]
        classes[lesion] = 2 if rng.random() < settings.label_rate else 1
    values = (values + rng.normal(0, NOISE, size)) * 10 ** rng.uniform(1.5, 3.5)
    return values.astype(np.int16), classes


def write_phantoms(settings: Scenes, folder: Path) -> None:
    for index in range(settings.count):
        for side, values in zip(("images", "targets"), draw_phantom(settings, index), strict=True):
            geometry = VolumeGeometry(values.shape, (1, 1, 1.25), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
            (folder / side).mkdir(parents=True, exist_ok=True)
            write_volume(folder / side / f"volume-{settings.seed}-{index:05d}.nii.gz", values, geometry)
