"""Score the level sets of a run's probability as samples, beside the published methods of the study `lidc`.

denseuq train LIDC-train --task binary --method base --recipe lidc --out RUN
python scripts/level_sets.py RUN LIDC-test
"""

import sys
from pathlib import Path

import numpy as np

import denseuq
from denseuq.data.folder import open_folder
from denseuq.metrics.annotators import PREFIX, sample_sums
from denseuq.metrics.statistics import read_statistics
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import SAMPLES

PUBLISHED = Path(__file__).parents[1] / "results/lidc/statistics/binary/unet"
THRESHOLDS = (np.arange(SAMPLES) + 0.5) / SAMPLES
RESAMPLES = 10_000


def level_set_scores(run: Path, data: Path) -> dict[str, dict[str, float]]:
    """Return the GED and the HM-IoU of each image's level sets, by its name."""
    model = denseuq.load(run)
    scores = {}
    for pair, image, target in open_folder(data, task_of("binary").targets, ["test"]).read(1):
        samples = model.predict(image.pixels).mean.ravel() > THRESHOLDS[:, None]
        masks = target.values.reshape(target.annotators, -1) > 128
        sums = sample_sums(samples.view(np.uint8), masks.view(np.uint8), background=0)
        scores[pair.name] = {name: found.value for name, found in sums.items()}
    return scores


def with_an_interval(sums: np.ndarray, counts: np.ndarray) -> str:
    """Return the mean over the images, with its 95% interval when blocks of whole patients are resampled."""
    drawn = np.random.default_rng(0).integers(len(sums), size=(RESAMPLES, len(sums)))
    low, high = np.quantile(sums[drawn].sum(1) / counts[drawn].sum(1), (0.025, 0.975))
    return f"{sums.sum() / counts.sum():.3f} ({low:.3f}, {high:.3f})"


def main(run: Path, data: Path) -> None:
    """Print each score of the level sets, and what each method adds to it on average over its seeds."""
    scores = level_set_scores(run, data)
    published = {
        folder.name: [read_statistics(file)["clean"] for file in sorted(folder.glob("seed*/LIDC-test.npz"))]
        for folder in sorted(PUBLISHED.iterdir())
    }
    first = published["base"][0]
    counts = np.bincount(first.blocks)
    for score in f"{PREFIX}ged", f"{PREFIX}hm_iou":
        own = np.bincount(first.blocks, [scores[name][score] for name in first.names])
        print(f"{score.removeprefix(PREFIX)} of the level sets: {with_an_interval(own, counts)}")
        for method, seeds in published.items():
            theirs = np.mean([seed.columns[score][:, 0] for seed in seeds], 0)
            print(f"  {method} less that: {with_an_interval(theirs - own, counts)}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
