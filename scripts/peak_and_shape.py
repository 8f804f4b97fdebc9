"""Why do one model's level sets match the annotators better? python scripts/peak_and_shape.py FIRST SECOND DATA

FIRST and SECOND are folders of predicted masks, and DATA has several annotators. A probability map is its peak, which
is the share of its level sets that are not empty, times a shape whose peak is 1. This scores each peak with each shape.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from denseuq.data.folder import open_folder
from denseuq.data.pairs import read_target
from denseuq.metrics.annotators import PREFIX, sample_sums
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.level_sets import level_sets
from denseuq.uncertainty.maps import SAMPLES, TINY


def ged_of(probability: np.ndarray, masks: np.ndarray) -> float:
    answers = level_sets([probability], "bernoulli", SAMPLES).reshape(SAMPLES, -1)
    sums = sample_sums(answers.view(np.uint8), masks.reshape(len(masks), -1), background=0)
    return float(sums[f"{PREFIX}ged"].value)


if __name__ == "__main__":
    *models, data = map(Path, sys.argv[1:])
    task = task_of("binary")
    folder = open_folder(data, task.targets)
    rows = []
    for pair in folder.pairs:
        masks = task.targets.classes_of(read_target(pair, folder.targets).values)
        maps = {model.name: np.load(model / f"{pair.name}.npz")["mean"] for model in models}
        peaks = {name: plane.max() for name, plane in maps.items()}
        seen_by = masks.any((1, 2)).mean()
        row = {f"mean peak of {name}": peak for name, peak in peaks.items()} | {"share who saw an object": seen_by}
        row |= {f"squared error of the peak of {name}": (peak - seen_by) ** 2 for name, peak in peaks.items()}
        row |= {f"Brier score of {name}": np.mean((plane - masks) ** 2) for name, plane in maps.items()}
        for of_peak, of_shape in product(maps, maps):
            joined = maps[of_shape] / max(peaks[of_shape], TINY) * peaks[of_peak]
            row[f"GED with the peak of {of_peak} and the shape of {of_shape}"] = ged_of(joined, masks)
        rows.append(row)
    for name in rows[0]:
        print(f"{name}: {np.mean([row[name] for row in rows]):.4f}")
