"""Small volumes and rasters, with probabilities stored as other tools store them."""

import numpy as np
import pytest

sitk = pytest.importorskip("SimpleITK")

SIZE = (6, 9, 8)
UPRIGHT = ((1.0, 1.0, 1.0), (0.0, 0.0, 0.0), tuple(np.eye(3).flat))


def write_volume(path, values, placing=UPRIGHT):
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    for put, numbers in zip((image.SetSpacing, image.SetOrigin, image.SetDirection), placing, strict=True):
        put(numbers)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))


def read_volume(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))


def write_as_nnunet(folder, stem, p, placing=UPRIGHT, suffix=".nii.gz"):
    """The probabilities have their classes first."""
    write_volume(folder / f"{stem}{suffix}", p.argmax(0).astype(np.uint8), placing)
    np.savez_compressed(folder / f"{stem}.npz", probabilities=p)


def truth(seed, size=SIZE, classes=3):
    """Nested balls around a random centre."""
    centre = np.random.default_rng(seed).uniform(0.4, 0.6, len(size)) * size
    distance = np.linalg.norm(np.moveaxis(np.indices(size), 0, -1) - centre, axis=-1) / min(size)
    return (classes - 1 - np.digitize(distance, np.linspace(0.6, 0.25, classes - 1)[::-1])).astype(np.uint8)


def guess(true, seed, classes=3, sharpness=1):
    """Probabilities that are often right, with their classes first. They are calibrated at a sharpness of 1."""
    noise = np.random.default_rng(seed).standard_normal((classes, *true.shape))
    odds = np.exp(sharpness * 2 * (2 * np.moveaxis(np.eye(classes)[true], -1, 0) + noise))
    return (odds / odds.sum(0)).astype(np.float32)


def write_folds(folder, cases=2, folds=2, classes=3, **options):
    """Return the folds' folders, which lie beside `targets`."""
    for case in range(cases):
        true = truth(case, classes=classes)
        write_volume(folder / f"targets/case{case}.nii.gz", true)
        for fold in range(folds):
            write_as_nnunet(folder / f"fold{fold}", f"case{case}", guess(true, [case, fold], classes, **options))
    return [folder / f"fold{fold}" for fold in range(folds)]


def bits(p, axis=0):
    p = p.astype(float)
    return -(p * np.log2(p.clip(1e-300))).sum(axis)
