"""denseuq train: one method on one folder, without the workflow."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from denseuq.config.loading import default_params_file, load_params, parse_assignments
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.data.pairs import find_pairs
from denseuq.data.prepared import prepare
from denseuq.engine.batches import Dataset, open_dataset
from denseuq.engine.device import Device
from denseuq.engine.encoding import encode
from denseuq.engine.resuming import Resumable
from denseuq.engine.runs import from_snapshots, load_model, read_description, save_run
from denseuq.engine.sampling import sample_dataset
from denseuq.engine.training import train
from denseuq.errors import InputError, unknown
from denseuq.files import remove, sha256_of
from denseuq.metrics.statistics import collect
from denseuq.networks.encoders.pretrained import fetch
from denseuq.networks.network import build_encoder
from denseuq.provenance.hashing import digest_of
from denseuq.tasks import scoring_of, targets_of

CHECKPOINT, CHECKPOINT_SECONDS = "checkpoint.safetensors", 300


def resolve(
    task: str, method: str, recipe: str, seed: int, epochs: int | None, assignments: list[str]
) -> list[RunSettings]:
    """The settings of the run to train and then, if it is another, of the run that reuses it."""
    params = load_params(default_params_file())
    runs = [params.run(recipe, task, method, seed)]
    if source := runs[0].method.builds_on:
        runs.insert(0, params.run(recipe, task, source, seed))
    changes = merged(parse_assignments(assignments), {} if epochs is None else {"training": {"epochs": epochs}})
    for key in changes.keys() - {"network", "training", "method"}:
        raise InputError(f"--set: {unknown('key', key, ['network', 'training', 'method'])}")
    # The method's settings go to the run that is trained, since the other has none of its own.
    shared = {key: value for key, value in changes.items() if key != "method"}
    return [
        RunSettings.read(merged(run.plain(), shared if place else changes), "options") for place, run in enumerate(runs)
    ]


def train_run(folder: Path, out: Path, runs: list[RunSettings]) -> dict[str, float]:
    """Write the run to `out`, and return its scores on the validation split."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out}: already exists; give another --out, or remove it")
    settings, out = runs[0], out.resolve()
    device = Device.best(settings.training.precision)
    with _workspace(folder, out, settings) as workspace:
        prepared, features = workspace / "prepared.npz", workspace / "features.npz"
        read_target, network = targets_of(settings.task).read_target, settings.network
        prepare(folder, prepared, read_target, network.size, threads=torch.get_num_threads())
        encoder = fetch(network.pretrained) if network.pretrained else None
        if encoder and settings.cached_views and not features.exists():
            encode(prepared, features, build_encoder(network, encoder), settings.cached_views, device)
        with open_dataset(prepared, features if features.exists() else None) as data:
            with Resumable(workspace / CHECKPOINT, CHECKPOINT_SECONDS) as watcher:
                run = train(settings, data, encoder, device, watcher)
            if settings is not runs[-1]:
                remove(workspace / "source")
                save_run(run, workspace / "source")
                run = from_snapshots(runs[-1], workspace / "source")
            save_run(run, out)
            return _validation_scores(out, folder, data, device)


@contextmanager
def _workspace(folder: Path, out: Path, settings: RunSettings) -> Iterator[Path]:
    """Beside the run, since features can be large. It outlives a stop, so that the same command carries on."""
    files = [sha256_of(path) for pair in find_pairs(folder)[0] for path in (pair.image, pair.target)]
    root = out.with_name(f".{out.name}.unfinished")
    workspace = root / digest_of([settings.plain(), files])[:12]
    try:
        yield workspace
    except BaseException:
        if not (workspace / CHECKPOINT).exists():
            remove(workspace)
            with suppress(OSError):
                root.rmdir()
        raise
    remove(root)


def _validation_scores(run: Path, folder: Path, data: Dataset, device: Device) -> dict[str, float]:
    description = read_description(run)
    task, held_out = description.settings.task, set(description.validation_names)
    if not held_out:
        return {}
    indices = [index for index, name in enumerate(data.prepared.names) if name in held_out]
    pairs = [pair for pair in find_pairs(folder)[0] if pair.name in held_out]
    scoring = scoring_of(task)

    def measured() -> Iterator[tuple[str, dict[str, Any]]]:
        for pair, moments in zip(pairs, sample_dataset(load_model(run), data, indices, device, 0), strict=True):
            target = targets_of(task).read_target(pair.target)
            yield pair.name, scoring.measure_image(pair.name, {"mean": moments.mean}, target, None, None)

    return collect(measured()).scores(scoring.summarise) | {"n": len(pairs)}
