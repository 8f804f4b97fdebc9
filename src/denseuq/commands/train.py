"""denseuq train: one method on one folder, without the workflow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from denseuq.config.run import RunSettings
from denseuq.data.checking import TargetReader
from denseuq.data.layouts import find_pairs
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
from denseuq.metrics.statistics import collect
from denseuq.networks.network import build_encoder, fetch_encoder
from denseuq.provenance.hashing import digest_of
from denseuq.tasks import ScoringOptions, scoring_of, targets_of, with_scale

log = logging.getLogger(__name__)
CHECKPOINT, CHECKPOINT_SECONDS = ".checkpoint", 300


def train_run(folder: Path, out: Path, runs: list[RunSettings], depth_scale: float | None = None) -> dict[str, float]:
    """Write the run to `out`, and return its scores on the validation split."""
    with _claimed(out):
        return _train(folder, out.resolve(), runs, depth_scale)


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


def _train(folder: Path, out: Path, runs: list[RunSettings], depth_scale: float | None) -> dict[str, float]:
    settings = runs[-1]
    device = Device.best(settings.training.precision)
    read_target = with_scale(targets_of(settings.task).read_target, settings.task, depth_scale)
    with _workspace(folder, out, [settings.plain(), depth_scale]) as workspace:
        prepared, features, network = workspace / "prepared.npz", workspace / "features.npz", settings.network
        prepare(folder, prepared, read_target, network.size, threads=torch.get_num_threads(), depth_scale=depth_scale)
        encoder = fetch_encoder(network)
        if encoder and settings.cached_views and not features.exists():
            encode(prepared, features, build_encoder(network, encoder), settings.cached_views, device)
        with open_dataset(prepared, features if features.exists() else None) as data:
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
            scores = _validation_scores(finished, folder, read_target, data, device)
        finished.replace(out)  # only now, so that a run which is there is whole
    return scores


@contextmanager
def _workspace(folder: Path, out: Path, settings: object) -> Iterator[Path]:
    """Beside the run, since features can be large. It outlives a stop, so that the same command carries on."""
    pairs = find_pairs(folder)[0]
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


def _validation_scores(
    run: Path, folder: Path, read_target: TargetReader, data: Dataset, device: Device
) -> dict[str, float]:
    description = read_description(run)
    task, held_out = description.settings.task, set(description.validation_names)
    if not held_out:
        return {}
    indices = [index for index, name in enumerate(data.prepared.names) if name in held_out]
    pairs = [pair for pair in find_pairs(folder)[0] if pair.name in held_out]
    scoring = scoring_of(task)

    def measured() -> Iterator[tuple[str, dict[str, Any]]]:
        sampled = sample_dataset(load_model(run), data, indices, device, 0)
        for index, pair, moments in zip(indices, pairs, sampled, strict=True):
            planes = {"mean": moments.mean, "total": moments.decompose().total, "input": data.prepared[index]["image"]}
            yield pair.name, scoring.measure_image(pair.name, planes, read_target(pair.target), None, ScoringOptions())

    return collect(measured()).scores(scoring.summarise) | {"n": len(pairs)}
