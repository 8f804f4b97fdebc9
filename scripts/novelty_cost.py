"""Measure what the novelty adds to the time of a prediction: python scripts/novelty_cost.py IMAGE RUN..."""

import sys
from functools import partial
from pathlib import Path

import denseuq
from denseuq.benchmark.subjects import median_seconds
from denseuq.data.images import read_image
from denseuq.engine.device import Device

REPEATS = 30

if __name__ == "__main__":
    image, *runs = sys.argv[1:]
    pixels = read_image(Path(image))
    for run in runs:
        predictors = {"with": denseuq.load(run), "without": denseuq.load(run)}
        predictors["without"]._model.novelty = None
        rivals = {name: partial(predictor.predict, pixels) for name, predictor in predictors.items()}
        seconds = median_seconds(rivals, REPEATS, Device.best())
        print(f"{run}: {1000 * seconds['without']:.1f} ms, and {seconds['with'] / seconds['without']:.3f} times that")
