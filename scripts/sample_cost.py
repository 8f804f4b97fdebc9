"""Measure what sixteen whole samples cost beside one: python scripts/sample_cost.py IMAGE RUN..."""

import sys
from functools import partial
from pathlib import Path

import denseuq
from denseuq.benchmark.subjects import median_seconds
from denseuq.data.images import read_image
from denseuq.engine.device import Device

REPEATS = 200

if __name__ == "__main__":
    image, *runs = sys.argv[1:]
    pixels = read_image(Path(image))
    rivals = {f"{run}, {n}": partial(denseuq.load(run).draws, pixels, n) for run in runs for n in (1, 16)}
    for name, seconds in median_seconds(rivals, REPEATS, Device.best()).items():
        print(f"{name}: {1000 * seconds:.2f} ms")
