"""This module generates the inputs, each when a row first needs it."""

import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from timing import Clock

import denseuq

PHOTOGRAPH = (300, 400)
TINY = (64, 64)
SMALL_VOLUME = (64, 128, 128)
FOLDS = [f"fold_{number}" for number in range(5)]
CLASSES = 3
BANDS = 6
BRIEFLY = "--recipe", "demo", "--epochs", "2", "--set", "training.min_steps=1"


def smooth_noise(rng: np.random.Generator, size: tuple[int, int], grains: int) -> np.ndarray:
    return cv2.resize(rng.standard_normal((grains, grains), np.float32), size[::-1], interpolation=cv2.INTER_CUBIC)


def scene(index: int, size: tuple[int, int], draws: int = 4) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return an image of smooth shapes, their mask, and draws of probabilities that follow it roughly."""
    rng = np.random.default_rng([index, *size])
    shapes = smooth_noise(rng, size, 5)
    shapes -= np.quantile(shapes[::8, ::8], 0.75)
    mask = shapes > 0
    colours = np.stack([smooth_noise(rng, size, 40) for _ in range(3)], -1)
    image = (100 + 25 * colours + 60 * mask[..., None]).clip(0, 255).astype(np.uint8)
    logits = 10 * shapes + smooth_noise(rng, size, 12) + np.stack([smooth_noise(rng, size, 12) for _ in range(draws)])
    return image, mask, 1 / (1 + np.exp(-logits.clip(-12, 12)))


def _write_scenes(count: int, size: tuple[int, int], folder: Path) -> None:
    for name in "data/images", "data/targets", "pictures", "maps":
        (folder / name).mkdir(parents=True)
    for index in range(count):
        image, mask, draws = scene(index, size)
        maps = denseuq.decompose(draws, draw_axes=1)
        Image.fromarray(image).save(folder / f"data/images/{index}.jpg")
        Image.fromarray(mask * np.uint8(255)).save(folder / f"data/targets/{index}.png")
        Image.fromarray((255 * maps.mean).round().astype(np.uint8)).save(folder / f"pictures/{index}.png")
        maps.save(folder / f"maps/{index}.npz")


def _logits_of(seed: int, index: int, size: tuple[int, ...]) -> np.ndarray:
    """Return one slice's logits for two organs in a sure background, with smooth noise that the seed decides."""
    z = 2 * index / size[0] - 1
    y, x = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[2] * 1j]
    rng = np.random.default_rng([seed, index // 8])
    logits = np.zeros((CLASSES, *size[1:]), np.float32)
    for own, centre, radius in zip(logits[1:], (-0.3, 0.4), (0.4, 0.2), strict=True):
        inside = radius - np.sqrt(z**2 + y**2 + (x - centre) ** 2)
        own[:] = (100 * inside).clip(-10, 8) + cv2.resize(rng.standard_normal((24, 24)), size[:0:-1])
    return logits


def _write_fold(size: tuple[int, ...], folder: Path, seed: int) -> None:
    """Write one fold's probabilities and classes as nnU-Net does, or for the folder of targets only the classes."""
    import SimpleITK

    p = np.empty((CLASSES, *size), np.float32)
    classes = np.empty(size, np.uint8)
    for index in range(size[0]):
        odds = np.exp(_logits_of(seed, index, size))
        p[:, index] = odds / odds.sum(0)
        classes[index] = odds.argmax(0)
    image = SimpleITK.GetImageFromArray(classes)
    image.SetSpacing((0.8, 0.8, 1.5))
    folder.mkdir()
    SimpleITK.WriteImage(image, folder / "case.nii.gz")
    if folder.name in FOLDS:  # as numpy.savez_compressed does, at a level that takes less time to write
        archive = zipfile.ZipFile(folder / "case.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("probabilities.npy", "w", force_zip64=True) as file:
            np.save(file, p)


def _write_folds(size: tuple[int, ...], folder: Path) -> None:
    folders = [folder / name for name in (*FOLDS, "targets")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(partial(_write_fold, size), folders, range(len(folders))))


def _write_rasters(count: int, side: int, folder: Path) -> None:
    """Write GeoTIFFs of smooth noise, with masks that their last band shows."""
    import rasterio

    rng = np.random.default_rng(0)
    transform = rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)
    form = {"driver": "GTiff", "height": side, "width": side, "crs": "EPSG:32633", "transform": transform}
    for index in range(count):
        noise = (smooth_noise(rng, (side, side), side // 16) for _ in range(BANDS))
        bands = np.stack([(2000 + 500 * band).clip(0).astype(np.uint16) for band in noise])
        for name, values in ("images", bands), ("targets", (bands[-1:] > 2000).astype(np.uint8)):
            (folder / name).mkdir(exist_ok=True)
            with rasterio.open(
                folder / f"{name}/{index}.tif", "w", count=len(values), dtype=values.dtype, **form
            ) as to:
                to.write(values)


@dataclass(frozen=True)
class Inputs:
    root: Path
    scratch: Path
    own_photographs: Path | None
    slices: int

    def made(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return the folder of this name, which the function fills unless an earlier call has."""
        folder = self.root.absolute() / name
        if not folder.exists():
            self.root.mkdir(parents=True, exist_ok=True)
            unfinished = Path(tempfile.mkdtemp(dir=self.root.absolute()))
            write(unfinished)
            unfinished.rename(folder)
        return folder

    def out(self, name: str = "out") -> Path:
        """Return a path at which nothing lies yet."""
        return Path(tempfile.mkdtemp(dir=self.scratch), name)

    def scenes(self, count: int, size: tuple[int, int] = PHOTOGRAPH) -> Path:
        """Return a folder with labelled images in data/, and predictions as PNG in pictures/ and as .npz in maps/."""
        return self.made(f"scenes-{count}-{size[0]}", partial(_write_scenes, count, size))

    def photographs(self, count: int) -> list[Path]:
        files = sorted((self.own_photographs or self.scenes(count) / "data").absolute().rglob("*.jpg"))
        if len(files) < count:
            raise SystemExit(f"{self.own_photographs}: needs at least {count} files that end in .jpg")
        return files[:: len(files) // count][:count]

    def folds(self, is_large: bool) -> Path:
        """Return a folder with five folds of one volume, and its target."""
        size = (self.slices, 512, 512) if is_large else SMALL_VOLUME
        return self.made(f"folds-{size[0]}-{size[1]}", partial(_write_folds, size))

    def decomposed(self, is_large: bool) -> Path:
        """Return a folder with the maps of that volume."""
        folds = self.folds(is_large)
        arguments = "decompose", *FOLDS, "--task", "multiclass", "--out"
        return self.made(f"maps-of-{folds.name}", lambda out: Clock().command(*arguments, out, folder=folds))

    def rasters(self, count: int, side: int) -> Path:
        return self.made(f"rasters-{count}-{side}", partial(_write_rasters, count, side))

    def trained(self, data: Path, *options: object) -> Path:
        """Return a run for masks that was trained on this data folder."""
        arguments = "train", data, "--task", "binary", *options, "--out"
        name = "-".join(("run", *data.relative_to(self.root.absolute()).parts))
        return self.made(name, lambda out: Clock().command(*arguments, out / "run")) / "run"

    def small_run(self) -> Path:
        return self.trained(self.scenes(20, TINY) / "data", "--method", "md", *BRIEFLY)
