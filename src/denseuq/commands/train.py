"""denseuq train: one method on one folder, without the workflow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from denseuq.config.labels import Labels
from denseuq.config.run import RunSettings
from denseuq.data.layouts import find_pairs
from denseuq.data.pairs import Pair, shuffled
from denseuq.data.prepared import prepare
from denseuq.engine.batches import Dataset, open_dataset
from denseuq.engine.calibration import FILE, calibrate
from denseuq.engine.device import Device
from denseuq.engine.encoding import encode
from denseuq.engine.resuming import Resumable
from denseuq.engine.runs import assembled, load_model, read_description, save_run
from denseuq.engine.sampling import sample_dataset
from denseuq.engine.training import train
from denseuq.errors import InputError
from denseuq.files import remove, sha256_of
from denseuq.metrics.statistics import ImageStatistics, collect
from denseuq.networks.network import build_encoder, fetch_encoder
from denseuq.provenance.hashing import digest_of
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.tasks.task import Task

log = logging.getLogger(__name__)
CHECKPOINT, CHECKPOINT_SECONDS = ".checkpoint", 300
# Masks that keep less than this Dice when they are shrunk and enlarged again earn a warning. It reads this many.
LEAST_DICE, SHRUNK_IMAGES = 0.95, 20


def train_run(folder: Path, out: Path, runs: list[RunSettings], labels: Labels | None = None) -> dict[str, float]:
    """Write the run to `out`, and return its scores on the validation split."""
    with _claimed(out):
        pairs = find_pairs(folder)[0]
        task = task_of(runs[-1].task, labels).settled(pair.target for pair in pairs)
        labelled = [run.model_copy(update={"labels": task.labels.of_classes()}) for run in runs]
        return _train(folder, pairs, out.resolve(), labelled, task)


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """The system frees the lock however the process ends."""
    place = out.resolve()
    lock = FileLock(place.parent / f".{place.name}.lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{out}: another `denseuq train` is writing there; give another --out") from None
    try:
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise InputError(f"{out}: already exists; give another --out, or remove it")
        yield
    finally:
        remove(Path(lock.lock_file))
        lock.release()


def _train(folder: Path, pairs: list[Pair], out: Path, runs: list[RunSettings], task: Task) -> dict[str, float]:
    settings, depth_scale = runs[-1], task.labels.depth_scale
    device = Device.best(settings.training.precision)
    with _workspace(pairs, out, [settings.plain(), depth_scale]) as workspace:
        prepared, features, network = workspace / "prepared.npz", workspace / "features.npz", settings.network
        prepare(folder, prepared, task.targets, network.size, threads=torch.get_num_threads(), depth_scale=depth_scale)
        if network.size:
            _warn_of_shrinking(pairs, task, network.size)
        encoder = fetch_encoder(network)
        if encoder and settings.cached_views and not features.exists():
            encode(prepared, features, build_encoder(network, encoder), settings.cached_views, device)
        with open_dataset(prepared, task.targets, features if features.exists() else None) as data:
            if len(runs) > 1:
                log.info("training in turn: %s", ", ".join(run.method_name for run in runs if run.method.trains))
            *sources, finished = (workspace / f"source{number}" for number in range(len(runs)))
            for run, folder_of_run in zip(runs, [*sources, finished], strict=True):
                if folder_of_run.exists():
                    continue
                if run.method.trains:
                    checkpoint = workspace / f"{run.method_name}-{run.seed}{CHECKPOINT}"
                    with Resumable(checkpoint, CHECKPOINT_SECONDS) as callback:
                        made = train(run, data, encoder, device, callback, sources[0] if run.method.of else None)
                else:
                    made = assembled(run, sources)
                save_run(made, folder_of_run)
            calibrate(finished, data, device, finished / FILE)
            scores = _validation_scores(finished, pairs, task, data, device)
        finished.replace(out)  # only now, so that a run which is there is whole
    return scores


def _warn_of_shrinking(pairs: list[Pair], task: Task, size: tuple[int, int]) -> None:
    files = {pair.name: pair.target for pair in pairs}
    names = shuffled(files, "shrinking")[:SHRUNK_IMAGES]
    dice = sum(task.targets.dice_after_resizing(task.targets.read(files[name]), size) for name in names) / len(names)
    if dice < LEAST_DICE:
        log.warning(
            "shrinking the targets to network.size, %s, loses thin structures: enlarged again, they have a Dice of "
            "only %.2f with the originals. Raise network.size, or keep the images' own size with the laptop recipe's "
            "--variant patches",
            *(list(size), dice),
        )


@contextmanager
def _workspace(pairs: list[Pair], out: Path, settings: object) -> Iterator[Path]:
    """Beside the run, since features can be large. It outlives a stop, so that the same command carries on."""
    files = [
        (pair.name, sha256_of(path)) for pair in pairs for path in (pair.image, pair.target) if os.access(path, os.R_OK)
    ]
    root = out.with_name(f".{out.name}.unfinished")
    workspace = root / digest_of([settings, files])[:12]
    try:
        yield workspace
    except BaseException:
        if not any(workspace.glob(f"*{CHECKPOINT}")) and not any(workspace.glob("source*")):
            remove(workspace)
            with suppress(OSError):
                root.rmdir()
        raise
    remove(root)


def _validation_scores(run: Path, pairs: list[Pair], task: Task, data: Dataset, device: Device) -> dict[str, float]:
    held_out = set(read_description(run).validation_names)
    indices = [index for index, pair in enumerate(pairs) if pair.name in held_out]
    if not indices:
        return {}

    def measured() -> Iterator[tuple[str, ImageStatistics]]:
        for index, moments in zip(indices, sample_dataset(load_model(run), data, indices, device, 0), strict=True):
            name, target = pairs[index].name, task.targets.read(pairs[index].target)
            planes = {"mean": moments.mean, "total": moments.decompose().total, "input": data.prepared[index]["image"]}
            yield name, task.scoring.measure_image(name, planes, target, None, ScoringOptions())

    return collect(measured()).scores(task.scoring.summarise) | {"n": len(indices)}
