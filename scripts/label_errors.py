"""Spoil 5% of a data folder's labels, and see how well label-issues, cleanlab and sorting by Dice find them.

Usage: python scripts/label_errors.py DATA WORK [--task multiclass] [--predictions DIR] [--seed N]

WORK gets the spoilt copy, which has the first annotator's labels, and the predictions out of fold. A second run reuses
both. cleanlab is compared if it is installed. Memory is measured on Linux.
"""

import argparse
import csv
import json
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy
from PIL import Image

from denseuq.allocator import keep_freed_memory
from denseuq.arguments import as_task
from denseuq.data.findings import Findings
from denseuq.data.folder import open_folder
from denseuq.data.pairs import read_target
from denseuq.data.scans import write_scan
from denseuq.io.predictions import PredictionFolder
from denseuq.label_issues import list_issues, resized_prediction
from denseuq.metrics.label_errors import KINDS, issue_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task
from denseuq.uncertainty.components import box_around, components_of

try:
    from cleanlab.segmentation.rank import get_label_quality_scores
except ImportError:
    get_label_quality_scores = None

SPOILT_SHARE = 0.05
SIZES = (0.2, 0.5)  # of a part that is lost or added, as shares of the labelled objects
SHIFTS = (0.03, 0.08)  # as shares of the longest side
RESAMPLES = 2000
WITH_PEAK_MEMORY = Path(__file__).absolute().with_name("with_peak_memory.py")


def spoilt(label: np.ndarray, kind: str, classes: int, rng: np.random.Generator) -> np.ndarray:
    """Return a map of class numbers with one mistake of this kind."""
    objects = label > 0
    size = rng.uniform(*SIZES)
    direction = rng.normal(size=label.ndim)
    direction /= np.linalg.norm(direction)
    places = np.moveaxis(np.indices(label.shape), 0, -1)
    if kind == "shifted":
        return scipy.ndimage.shift(label, np.rint(direction * rng.uniform(*SHIFTS) * max(label.shape)), order=0)
    if kind == "missing":
        numbers, _ = components_of(objects)
        shares = np.bincount(numbers.ravel())[1:] / objects.sum()
        if len(whole := np.flatnonzero((shares >= SIZES[0]) & (shares <= 1 - SIZES[0]))):
            return np.where(numbers == rng.choice(whole) + 1, 0, label)
        along = places @ direction
        return np.where(along > np.quantile(along[objects], 1 - size), 0, label)
    chosen = rng.choice(np.unique(label[objects]))
    if kind == "extra":
        centre = rng.choice(places[~objects])
        distance = np.linalg.norm((places - centre) * rng.uniform(1, 2, label.ndim), axis=-1)
        reach = np.quantile(distance[~objects], min(size * objects.sum() / (~objects).sum(), 1))
        return np.where(~objects & (distance <= reach), chosen, label)
    if classes == 2:
        return 1 - label
    return np.where(label == chosen, rng.choice([each for each in range(1, classes) if each != chosen]), label)


def write_spoilt(data: Path, task: Task, copy: Path, seed: int) -> dict[str, str]:
    """Copy a data folder with some of its labels spoilt, in kinds that take turns. Return those kinds by name."""
    files = open_folder(data, task.targets)
    classes = max(files.targets.task.channels, 2)
    rng = np.random.default_rng(seed)
    kinds: dict[str, str] = {}
    for folder in "images", "targets", "changes":
        (copy / folder).mkdir(parents=True)
    for index in rng.permutation(len(files.pairs)):
        pair = files.pairs[index]
        name = pair.name.replace("/", "-")
        target = read_target(pair, files.targets)
        label = files.targets.classes_of(target.values[0])
        if len(kinds) < round(SPOILT_SHARE * len(files.pairs)) and label.any() and not label.all():
            kinds[name] = KINDS[len(kinds) % len(KINDS)]
            changed = spoilt(label, kinds[name], classes, rng).astype(np.uint8)
            np.save(copy / "changes" / f"{name}.npy", changed != label)
            label = changed
        stored = 255 * label if task.likelihood == "bernoulli" else np.where(target.labelled[0], label, 255)
        if label.ndim == 3:
            write_scan(copy / "targets" / f"{name}.nii.gz", stored.astype(np.uint8), target.geometry)
        else:
            Image.fromarray(stored.astype(np.uint8)).save(copy / "targets" / f"{name}.png")
        (copy / "images" / (name + pair.image.name.removeprefix(Path(pair.name).name))).symlink_to(pair.image.resolve())
    if groups := files.targets.labels.groups:
        (copy / "dataset.yaml").write_text(json.dumps({"groups": groups}))
    return kinds


def write_out_of_fold(copy: Path, task: Task, out: Path) -> None:
    """Store the probabilities that the command would make itself, from the spoilt labels."""
    from denseuq.training.out_of_fold import cases_out_of_fold

    out.mkdir()
    for case in cases_out_of_fold(open_folder(copy, task.targets), copy.parent):
        np.savez(out / f"{case.name}.npz", mean=case.planes["mean"])


SECONDS: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Add the block's CPU time and wall time to those of this name."""
    start = np.array([time.process_time(), time.perf_counter()])
    yield
    SECONDS[name] += np.array([time.process_time(), time.perf_counter()]) - start


def rival_scores(folder: PredictionFolder) -> dict[str, dict[str, float]]:
    """Return each rival's score of each case, and time cleanlab in turns with our score on the same arrays."""
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for pair in folder.pairs:
        with timed("reading the files"):
            case = folder.case(pair)
            values, labelled = case.target.only()
            label = folder.targets.classes_of(values)
            mean = resized_prediction(case.planes["mean"], label.shape)
        with timed("our score, kind and place"):
            issue_of(label, labelled, mean)
        given = label[labelled]
        of_classes = np.stack([1 - mean[labelled], mean[labelled]]) if mean.shape == label.shape else mean[labelled].T
        predicted = of_classes.argmax(0)
        both = [(given == number, predicted == number) for number in np.union1d(given, predicted) if number]
        dice = [2 * (one & other).sum() / (one.sum() + other.sum()) for one, other in both]
        scores["Dice"][case.name] = -np.mean(dice or [1])
        if get_label_quality_scores:  # it takes no volumes or ignored pixels, so those cases become one row of pixels
            shape = label.shape if label.ndim == 2 and labelled.all() else (1, len(given))
            arrays = given.reshape(1, *shape), of_classes.reshape(1, -1, *shape)
            with timed("cleanlab's score"):
                quality, _ = get_label_quality_scores(*arrays, method="softmin", verbose=False)
            scores["cleanlab"][case.name] = -quality[0]
    return scores


def average_precision(scores: np.ndarray, is_spoilt: np.ndarray) -> float:
    """Return the mean precision at the spoilt labels. A tie counts against them."""
    at_least = scores >= scores[is_spoilt, None]
    return float(((at_least & is_spoilt).sum(1) / at_least.sum(1)).mean())


def print_precisions(scores: dict[str, np.ndarray], kinds: np.ndarray) -> None:
    """Print each AP and our lead, with 95% intervals from the same resamples of spoilt and of other images."""
    is_spoilt = kinds != ""
    rng = np.random.default_rng(0)
    strata = np.flatnonzero(is_spoilt), np.flatnonzero(~is_spoilt)
    resamples = [np.concatenate([rng.choice(each, len(each)) for each in strata]) for _ in range(RESAMPLES)]
    drawn = {
        name: np.array([average_precision(own[rows], is_spoilt[rows]) for rows in [slice(None), *resamples]])
        for name, own in scores.items()
    }
    leads = {f"lead over {name}": drawn["label-issues"] - drawn[name] for name in list(drawn)[1:]}
    for name, values in (drawn | leads).items():
        print("{}: AP {:.3f} ({:.3f}, {:.3f})".format(name, values[0], *np.quantile(values[1:], [0.025, 0.975])))
    for kind in filter(set(kinds).__contains__, KINDS):
        rows = np.isin(kinds, ["", kind])
        each = (f"{name} {average_precision(own[rows], is_spoilt[rows]):.2f}" for name, own in scores.items())
        print(f"{kind}, alone among the unspoilt labels: AP of {', '.join(each)}")


def is_in_place(row: dict[str, str], changed: np.ndarray) -> bool:
    """Return whether a row's box and that of the changed pixels share at least half of their union."""
    if not row["kind"]:
        return False
    found = np.zeros_like(changed)
    found[tuple(slice(int(row[f"{a}_min"]), int(row[f"{a}_max"]) + 1) for a in "zyx"[-changed.ndim :])] = True
    true = np.zeros_like(changed)
    true[box_around(changed)] = True
    return 2 * (found & true).sum() >= (found | true).sum()


def peak_megabytes(copy: Path, task: Task, predictions: list[Path]) -> float:
    """Return the command's peak memory when it is given these predictions."""
    with TemporaryDirectory() as some:
        for path in predictions:
            Path(some, path.name).symlink_to(path.resolve())
        options = "--task", task.name, "--predictions", some, "--out", f"{some}/issues.csv"
        command = [sys.executable, WITH_PEAK_MEMORY, "label-issues", copy, *options]
        return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1]) / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--task", default="binary")
    parser.add_argument("--predictions", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    keep_freed_memory()
    task = as_task(options.task)
    copy, listed, table = (options.work / name for name in ("spoilt", "kinds.json", "issues.csv"))
    predictions = options.predictions or options.work / "predictions"
    if not listed.exists():
        listed.write_text(json.dumps(write_spoilt(options.data, task, copy, options.seed)))
    if not options.predictions and not predictions.exists():
        write_out_of_fold(copy, task, predictions)
    kinds = json.loads(listed.read_text())

    with timed("label-issues, from the files to its table"):
        list_issues(copy, task, table, predictions)
    rows = {row["image"]: row for row in csv.DictReader(table.read_text().splitlines())}
    with timed("reading the files"):
        folder = PredictionFolder.open(predictions, copy, task, ScoringOptions(), Findings())
    scores = {"label-issues": {name: float(row["score"]) for name, row in rows.items()}, **rival_scores(folder)}
    in_order = {rival: np.array([own[name] for name in rows]) for rival, own in scores.items()}
    print(f"{len(kinds)} of {len(rows)} labels are spoilt")
    print_precisions(in_order, np.array([kinds.get(name, "") for name in rows]))
    for kind in KINDS:
        own = [name for name in kinds if kinds[name] == kind]
        named = sum(rows[name]["kind"] == kind for name in own)
        placed = sum(is_in_place(rows[name], np.load(copy / "changes" / f"{name}.npy")) for name in own)
        print(f"{kind}: of {len(own)}, the kind is right for {named} and the place for {placed}")
    for name, (cpu, wall) in SECONDS.items():
        print(f"{name}: {cpu:.2f} s of CPU time, {wall:.2f} s of wall time")
    for count in len(rows) // 4, len(rows):
        print(f"peak with {count} images: {peak_megabytes(copy, task, [p.image for p in folder.pairs[:count]]):.0f} MB")


if __name__ == "__main__":
    main()
