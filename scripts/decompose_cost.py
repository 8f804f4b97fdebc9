"""Time `decompose` and `score` beside plain code: python scripts/decompose_cost.py [SLICES [FOLDER]] (Linux)

It writes five folds of a 512x512 volume with three classes as nnU-Net does, and needs MONAI and 8 GB of disk. A FOLDER
keeps the folds for the next run. The plain code gives only six of the scores, so it has the easier job.
Then it measures the memory of 3 and of 30 smaller cases.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import SimpleITK

FOLDS = [f"fold_{number}" for number in range(5)]
CLASSES = 3
NAME = "case.nii.gz"
BINS = 15


def logits_of(seed: int, index: int, size: tuple[int, ...]) -> np.ndarray:
    """Return one slice's logits for two organs in a sure background, with smooth noise that the seed decides."""
    z = 2 * index / size[0] - 1
    y, x = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[2] * 1j]
    rng = np.random.default_rng([seed, index // 8])
    logits = np.zeros((CLASSES, *size[1:]), np.float32)
    for own, centre, radius in zip(logits[1:], (-0.3, 0.4), (0.4, 0.2), strict=True):
        inside = radius - np.sqrt(z**2 + y**2 + (x - centre) ** 2)
        own[:] = (100 * inside).clip(-10, 8) + cv2.resize(rng.standard_normal((24, 24)), size[:0:-1])
    return logits


def write_classes(path: Path, classes: np.ndarray) -> None:
    image = SimpleITK.GetImageFromArray(classes.astype(np.uint8))
    image.SetSpacing((0.8, 0.8, 1.5))
    path.parent.mkdir(exist_ok=True)
    SimpleITK.WriteImage(image, path)


def write_fold(folder: Path, seed: int, size: tuple[int, ...]) -> None:
    """Write one fold's probabilities and classes, or for the folder of targets only the classes."""
    p = np.empty((CLASSES, *size), np.float32)
    classes = np.empty(size, np.uint8)
    for index in range(size[0]):
        odds = np.exp(logits_of(seed, index, size))
        p[:, index] = odds / odds.sum(0)
        classes[index] = odds.argmax(0)
    write_classes(folder / NAME, classes)
    if folder.name in FOLDS:  # as numpy.savez_compressed does, at a level that takes less time to write
        archive = zipfile.ZipFile(folder / "case.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("probabilities.npy", "w", force_zip64=True) as file:
            np.save(file, p)


def write_case(folder: Path, size: tuple[int, ...]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    folders = [folder / name for name in (*FOLDS, "targets")]
    with ProcessPoolExecutor(2) as pool:  # a command's peak would else start from this process's
        list(pool.map(write_fold, folders, range(len(folders)), [size] * len(folders)))


def plain() -> dict[str, float]:
    """Write the classes and the maps, and return some scores, as a user of NumPy and MONAI would."""
    import torch
    from monai.metrics import DiceMetric
    from monai.networks import one_hot

    def entropy(p: np.ndarray) -> np.ndarray:
        return -(p * np.log2(p + 1e-30)).sum(0)

    mean = aleatoric = 0
    for fold in FOLDS:
        p = np.load(f"{fold}/case.npz")["probabilities"]
        mean = mean + p / len(FOLDS)
        aleatoric = aleatoric + entropy(p) / len(FOLDS)
    total = entropy(mean)
    classes = mean.argmax(0).astype(np.uint8)
    target = SimpleITK.ReadImage(f"targets/{NAME}")
    Path("plain").mkdir()
    np.save("plain/mean.npy", mean)
    written = {"classes": classes, "total": total, "aleatoric": aleatoric, "epistemic": total - aleatoric}
    for name, values in written.items():
        image = SimpleITK.GetImageFromArray(values)
        image.CopyInformation(target)
        SimpleITK.WriteImage(image, f"plain/{name}.nii.gz")

    true = SimpleITK.GetArrayFromImage(target)
    dice = DiceMetric(include_background=False)
    dice(*(one_hot(torch.from_numpy(each)[None, None], CLASSES) for each in (classes, true)))
    wrong = classes != true
    confidence = mean.max(0).ravel()
    bins = (confidence * BINS).astype(int).clip(max=BINS - 1)
    of_the_truth = np.take_along_axis(mean, true[None], 0)[0]
    right = np.sort(total[~wrong])
    return {
        "case_dice": dice.aggregate().item(),
        "ece": np.abs(np.bincount(bins, confidence) - np.bincount(bins, ~wrong.ravel())).sum() / true.size,
        "nll": -np.log(of_the_truth.clip(1e-7)).mean(dtype=float),
        "brier": ((mean**2).sum(0) - 2 * of_the_truth + 1).mean(dtype=float),
        "mean_uncertainty": total.mean(dtype=float),
        "error_auroc": np.searchsorted(right, total[wrong]).mean() / right.size,
    }


def measured(folder: Path, title: str, *arguments: str) -> tuple[float, str]:
    """Run Python with these arguments and print what it cost. Return its seconds and its output."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    seconds = time.perf_counter() - start
    busy = usage.ru_utime + usage.ru_stime
    print(f"{title}: {seconds:.1f} s, {busy:.1f} s of the cores, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)
    return seconds, output


def ours(folder: Path, title: str) -> tuple[float, dict[str, float]]:
    shutil.rmtree(folder / "maps", ignore_errors=True)
    task = "--task", "multiclass"
    first, _ = measured(folder, f"{title}, decompose", "-m", "denseuq", "decompose", *FOLDS, *task, "--out", "maps")
    second, scores = measured(folder, f"{title}, score", "-m", "denseuq", "score", "maps", "targets", *task, "--json")
    return first + second, json.loads(scores)


def compare(folder: Path, slices: int) -> None:
    if not folder.exists():
        write_case(folder, (slices, 512, 512))
    seconds, scores = ours(folder, f"512x512x{slices}")
    shutil.rmtree(folder / "plain", ignore_errors=True)
    plain_seconds, output = measured(folder, "plain NumPy and MONAI", str(Path(__file__).absolute()), "plain")
    print(f"{plain_seconds / seconds:.2f} times as fast")
    for name, value in json.loads(output).items():
        print(f"{name}: {scores[name]:.6g}, and {value:.6g} by the plain code")


def many(folder: Path) -> None:
    write_case(folder, (64, 128, 128))
    files = list(folder.glob("*/case.*"))
    for count in 3, 30:
        for file in files:
            for number in range(1, count):
                if not (copy := file.with_name(f"{number}{file.name}")).exists():
                    copy.hardlink_to(file)
        ours(folder, f"{count} of 128x128x64")


if __name__ == "__main__":
    if sys.argv[1:] == ["plain"]:
        print(json.dumps(plain()))
        sys.exit()
    slices = int(sys.argv[1]) if sys.argv[1:] else 300
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(sys.argv[2] if sys.argv[2:] else scratch) / str(slices), slices)
        many(Path(scratch, "many"))
