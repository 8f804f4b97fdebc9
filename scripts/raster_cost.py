"""Measure `denseuq predict` on a large raster: python scripts/raster_cost.py [SIDE [METHOD]] (Linux)

It trains the recipe `scans` for a few steps on six bands, and predicts a square GeoTIFF of that side. Then it predicts
3 and 30 small ones. A side of 10,000 needs 6 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import rasterio

from denseuq.data.images import resize

BANDS = 6
ROWS = 500
PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}


def write(folder: Path, side: int, count: int) -> None:
    """Write so many scenes of smooth noise, with masks that their last band shows."""
    rng = np.random.default_rng(0)
    shape = {"driver": "GTiff", "height": side, "width": side, **PLACE}
    for name in "images", "targets":
        (folder / name).mkdir(parents=True)
    for number in range(count):
        with (
            rasterio.open(folder / f"images/{number}.tif", "w", count=BANDS, dtype="uint16", **shape) as image,
            rasterio.open(folder / f"targets/{number}.tif", "w", count=1, dtype="uint8", **shape) as target,
        ):
            for top in range(0, side, ROWS):
                rows = min(ROWS, side - top)
                coarse = rng.random((BANDS, rows // 16 + 1, side // 16 + 1), np.float32)
                bands = np.stack([4000 * resize(band, (rows, side)) for band in coarse]).astype(np.uint16)
                window = (top, top + rows), (0, side)
                image.write(bands, window=window)
                target.write((bands[-1] > 2000).astype(np.uint8), 1, window=window)


def measured(*arguments: object) -> str:
    """Run a command, and return its time and its peak memory."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "denseuq", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"denseuq {arguments[0]} failed")
    return f"{time.perf_counter() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB"


def main(side: str = "10000", method: str = "base") -> None:
    sets = {"training": (128, 12), "large": (int(side), 1), "few": (512, 3), "many": (512, 30)}
    # In another process, since a child's peak starts from its parent's.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
        root = Path(scratch)
        for name, (length, count) in sets.items():
            pool.submit(write, root / name, length, count).result()
        options = "--task", "binary", "--method", method, "--set", "training.min_steps=48"
        measured("train", root / "training", *options, "--out", root / "run")
        for name, (length, count) in list(sets.items())[1:]:
            found = measured("predict", root / "run", root / name, "--out", root / f"{name}-maps")
            print(f"{count} of {length}x{length}x{BANDS}: {found}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
