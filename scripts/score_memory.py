"""Measure the peak memory of `denseuq score` and `predict`: python scripts/score_memory.py [SIDE [RUN]] (Linux)

It scores one square image of that side, and then scores 200 and 2,000 small ones. With a run, it also predicts those.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from denseuq.data.images import resize, write_image

MAPS = ("total", "aleatoric", "epistemic", "latent", "novelty")


def write(folder: Path, side: int, count: int) -> None:
    """Write predictions as `denseuq predict` stores them, as a picture and as arrays, and targets for each task."""
    rng = np.random.default_rng(0)

    def smooth() -> np.ndarray:
        return resize(rng.random((16, 16), np.float32), (side, side))

    (folder / "arrays").mkdir()
    mean = smooth()
    np.savez(folder / "arrays/0.npz", mean=mean, **{name: smooth() for name in MAPS})
    write_image(folder / "pictures/0.png", (255 * mean).astype(np.uint8))
    write_image(folder / "masks/0.png", (mean + smooth() > 1) * np.uint8(255))
    write_image(folder / "depths/0.png", (1000 * (mean + smooth() / 4)).astype(np.uint16))
    write_image(folder / "photographs/0.png", np.dstack([(255 * mean).astype(np.uint8)] * 3))
    for first in list(folder.glob("*/0.*")):
        for number in range(1, count):
            first.with_stem(str(number)).hardlink_to(first)


def peak(folder: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "denseuq", *map(str, arguments)]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def measure(side: int, count: int, run: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        title = f"{count} of {side}x{side}"
        with ProcessPoolExecutor(1) as pool:  # a command's peak would else start from this process's
            pool.submit(write, folder, side, count).result()
        cases = [("pictures", "masks", "sod"), ("arrays", "masks", "sod"), ("arrays", "depths", "depth")]
        for predictions, targets, task in cases if count == 1 else cases[1:2]:
            images = ["--images", "photographs"] if count == 1 else []
            found = peak(folder, "score", predictions, targets, "--task", task, *images)
            print(f"{title}, score {predictions} for {task}: {found}", flush=True)
        if run:
            print(f"{title}, predict: {peak(folder, 'predict', run, 'photographs', '--out', 'maps', '--no-panels')}")


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 10_000, 1)
    for count in 200, 2000:
        measure(128, count, Path(sys.argv[2]).absolute() if sys.argv[2:] else None)
