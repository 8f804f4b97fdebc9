"""How many of the worst masks does review.csv catch? python scripts/review.py PREDICTIONS TARGETS

PREDICTIONS is the --out of `denseuq predict`. The worst are the tenth with the lowest mean F.
"""

import csv
import sys
from pathlib import Path

import numpy as np

from denseuq.data.pixels import read_pixels
from denseuq.metrics.masks import brief_accuracy
from denseuq.tasks.registry import task_of

if __name__ == "__main__":
    predictions, targets = map(Path, sys.argv[1:])
    rows = list(csv.DictReader((predictions / "review.csv").read_text("utf-8").splitlines()))
    scores = []
    sizes = []
    for name in (Path(row["image"]).with_suffix(".png").name for row in rows):
        grey = read_pixels(predictions / name).values
        scores.append(brief_accuracy(grey, task_of("sod").targets.read(targets / name).values[0] > 128)["mean_f"])
        sizes.append((grey > 127).mean())
    worst = np.argsort(scores)[: len(rows) // 10]
    by_size = np.argsort(sizes)
    orders = {rows[0]["scored_by"]: np.arange(len(rows)), "smallest first": by_size, "largest first": by_size[::-1]}
    print(f"Of the {len(worst)} worst, by reviewing 10% and 20%:")
    for name, order in orders.items():
        print(name, *(np.isin(worst, order[: len(rows) // share]).sum() for share in (10, 5)))
    print("random order, in expectation", len(worst) / 10, len(worst) / 5)
