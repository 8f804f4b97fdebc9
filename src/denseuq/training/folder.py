"""denseuq train: one method on one folder, without the workflow."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from denseuq.config.labels import OF_CLASSES, Labels
from denseuq.config.method import PluginWeights
from denseuq.config.recipe import OwnModule
from denseuq.config.run import RunSettings
from denseuq.data.folder import DataFolder, open_folder
from denseuq.data.intensities import as_grey_levels
from denseuq.data.pairs import read_target, shuffled
from denseuq.data.prepared import UnlabelledImages, prepare, split_of, subset
from denseuq.data.sources import file_of, hash_of
from denseuq.engine.batches import Dataset, open_dataset
from denseuq.engine.cuda import require_a_usable_gpu
from denseuq.engine.description import CALIBRATION, read_description
from denseuq.engine.device import Device
from denseuq.engine.runs import assembled, checksum_of, load_model, save_run
from denseuq.engine.sampling import sample_dataset
from denseuq.errors import InputError
from denseuq.evaluation.evaluator import Evaluator
from denseuq.evaluation.scores import Scores
from denseuq.export.int8_check import check_int8
from denseuq.files import remove, write_text
from denseuq.io.case import Case
from denseuq.methods.modules.building import GivenModule, build_module
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.network import build_encoder, fetch_encoder
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.sources import source_hashes
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions
from denseuq.training.calibration import calibrate
from denseuq.training.encoding import encode
from denseuq.training.loop import train
from denseuq.training.resuming import Resumable
from denseuq.uncertainty.maps import planes_of

log = logging.getLogger(__name__)
CHECKPOINT, CHECKPOINT_SECONDS = ".checkpoint", 300
# Masks that keep less than this Dice when they are shrunk and enlarged again earn a warning. It reads this many.
LEAST_DICE, SHRUNK_IMAGES = 0.95, 20


def train_run(
    folder: Path,
    out: Path,
    runs: list[RunSettings],
    labels: Labels | None = None,
    module: GivenModule | None = None,
    unlabelled: Path | None = None,
) -> Scores | None:
    """Write the run to `out`, and return its scores on the validation split, if there are any."""
    runs[-1].check_trainable(has_a_module=module is not None)
    require_a_usable_gpu()
    runs = [_with_pseudo_labels(run) for run in runs] if unlabelled else runs
    with _claimed(out):
        data = open_folder(folder, task_of(runs[-1].task, labels).targets)
        further = UnlabelledImages.open(unlabelled, data.reader) if unlabelled else None
        labelled = [run.model_copy(update={"labels": data.targets.labels.of_classes()}) for run in runs]
        return _train(data, further, out.resolve(), labelled, module)


def _with_pseudo_labels(run: RunSettings) -> RunSettings:
    if "training.pseudo_labels" not in task_of(run.task).own_settings:
        raise InputError(f"unlabelled images help only with masks and classes, and not with {run.task}; leave them out")
    return run.with_training(pseudo_labels=run.training.pseudo_labels or "weighted")


@contextmanager
def _claimed(out: Path) -> Iterator[None]:
    """Hold a lock on an empty `out`, which the system frees however the process ends."""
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


def _train(
    files: DataFolder,
    unlabelled: UnlabelledImages | None,
    out: Path,
    runs: list[RunSettings],
    module: GivenModule | None,
) -> Scores | None:
    settings = runs[-1]
    device = Device.best(settings.training.precision)
    with _workspace(files, unlabelled, out, settings, module) as workspace:
        prepared = workspace / "prepared.npz"
        network = settings.network
        encoder = fetch_encoder(network)
        _discard_if_begun_otherwise(workspace, _starting_point(settings, encoder, module))
        prepare(files, prepared, network.size, torch.get_num_threads(), unlabelled)
        if network.size and not files.scans:
            _warn_of_shrinking(files, network.size)
        with open_dataset(prepared, files.targets, cached_features(prepared, settings, encoder, device)) as data:
            _note_scribbles(data, settings)
            if len(runs) > 1:
                log.info("training in turn: %s", ", ".join(run.method_name for run in runs if run.method.trains))
            *sources, finished = (workspace / f"source{number}" for number in range(len(runs)))
            for run, folder_of_run in zip(runs, [*sources, finished], strict=True):
                if folder_of_run.exists():
                    continue
                if run.method.trains:
                    checkpoint = workspace / f"{run.method_name}-{run.seed}{CHECKPOINT}"
                    with Resumable(checkpoint, CHECKPOINT_SECONDS) as callback:
                        source = sources[0] if run.method.of else None
                        made = train(run, data, encoder, device, callback, source, module)
                else:
                    made = assembled(run, sources)
                save_run(made, folder_of_run)
            calibrate(finished, data, device.in_float32(), finished / CALIBRATION, module)
            check_int8(finished, data)
            scores = _validation_scores(finished, files, data, device.in_float32(), module)
        finished.replace(out)  # only now, so that a run which is there is whole
    return scores


def cached_features(
    prepared: Path, settings: RunSettings, encoder: EncoderIdentity | None, device: Device
) -> Path | None:
    """Return the file of a frozen encoder's features, which is made once beside the images, or None if it runs live."""
    if not encoder or not settings.cached_views:
        return None
    features = prepared.with_name("features.npz")
    if not features.exists():
        network = settings.network
        parts = prepared.with_name(f"features{CHECKPOINT}")
        int8 = bool(getattr(network.encoder, "int8_cache", None))
        encode(prepared, features, build_encoder(network, encoder), settings.cached_views, device, parts, int8=int8)
    return features


def _starting_point(settings: RunSettings, encoder: EncoderIdentity | None, module: GivenModule | None) -> str:
    """Return a hash of the weights and the user's code that a training starts from, which its settings only name."""
    parts: list[object] = [encoder and encoder.sha256]
    own_files = list(settings.network.modules)
    if isinstance(settings.method.weights, PluginWeights):
        own_files.append(settings.method.weights.module)
    parts.append(source_hashes(name for name in own_files if name.startswith("denseuq_")).code)
    if isinstance(settings.network.encoder, OwnModule):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)  # so that a function which makes random weights makes the same
            built = build_module(settings.network.encoder, task_of(settings.task, settings.labels).objective, module)
        parts += [checksum_of(built), [weight.requires_grad for weight in built.parameters()]]
    return digest_of(parts)


def _discard_if_begun_otherwise(workspace: Path, starting_point: str) -> None:
    """Empty the workspace if its training began with other weights or code, which its checkpoint would put back."""
    note = workspace / "begun-with.txt"
    if note.exists() and note.read_text() != starting_point:
        log.info("the stopped training began with other weights or code, so this one starts afresh")
        remove(workspace)
    write_text(note, starting_point)


def _note_scribbles(data: Dataset, settings: RunSettings) -> None:
    if "training.smoothness" not in data.targets.task.own_settings:
        return
    labelled, _ = split_of(data.prepared, 0)
    some = subset(data.prepared.names, labelled, SHRUNK_IMAGES, "scribbles")
    if 2 * sum(data.target(index).is_sparse for index in some) <= len(some):
        return
    log.warning(
        "most pixels have no label. The validation scores and the calibrators rest on the labelled pixels alone, so "
        "for scribbles they say nothing of outlines"
    )
    if settings.training.smoothness is None:
        log.warning("for scribbles, add --set training.smoothness=1, which moves outlines to the image's edges")


def _warn_of_shrinking(files: DataFolder, size: tuple[int, int]) -> None:
    targets = files.targets
    sources = {pair.name: pair.target for pair in files.pairs}
    names = shuffled(sources, "shrinking")[:SHRUNK_IMAGES]
    dice = sum(targets.dice_after_resizing(targets.read(sources[name]), size) for name in names) / len(names)
    if dice < LEAST_DICE:
        log.warning(
            "shrinking the targets to network.size, %s, loses thin structures: enlarged again, they have a Dice of "
            "only %.2f with the originals. Raise network.size, or keep the images' own size with the laptop recipe's "
            "--variant patches",
            *(list(size), dice),
        )


@contextmanager
def _workspace(
    files: DataFolder,
    unlabelled: UnlabelledImages | None,
    out: Path,
    settings: RunSettings,
    module: GivenModule | None,
) -> Iterator[Path]:
    """Yield a folder beside the run for unfinished work, which outlives a stop so that a retry carries on."""
    sources = [(pair.name, source) for pair in files.pairs for source in (*pair.image_files, *pair.targets)]
    for image, reader in unlabelled.images.items() if unlabelled else ():
        sources += [(f"unlabelled {reader.window}", path) for path in image.files]
    hashes = [(name, hash_of(source)) for name, source in sources if os.access(file_of(source), os.R_OK)]
    labels = files.targets.labels
    reading = [{key: value} for key, value in labels.plain().items() if key not in (*OF_CLASSES, "depth_scale")]
    layers = [repr(module.build())] if module else []  # so that another module never takes up this one's training
    root = out.with_name(f".{out.name}.unfinished")
    workspace = root / digest_of([[settings.plain(), labels.depth_scale, *reading, *layers], hashes])[:12]
    try:
        yield workspace
    except BaseException:
        if not any(workspace.glob(f"*{CHECKPOINT}")) and not any(workspace.glob("source*")):
            remove(workspace)
            with suppress(OSError):
                root.rmdir()
        raise
    remove(root)


def _shown(data: Dataset, index: int) -> np.ndarray:
    return as_grey_levels(data.prepared.array(index, "image"))


def _validation_scores(
    run: Path, files: DataFolder, data: Dataset, device: Device, module: GivenModule | None
) -> Scores | None:
    """Return the run's scores on its validation images, without those that judge the maps, which are slow."""
    held_out = set(read_description(run).validation_names)
    indices = [index for index, pair in enumerate(files.pairs) if pair.name in held_out]
    if not indices:
        return None
    task = files.targets.task
    groups = frozenset(task.scoring.score_groups) - {"maps", "annotators"}
    evaluator = Evaluator.for_cases(task, ScoringOptions(groups=groups))
    sampled = sample_dataset(load_model(run, module), data, indices, device, 0)
    try:
        for index, moments in zip(indices, sampled, strict=True):
            pair = files.pairs[index]
            # A scan's stored target is upright, and has no labels where the image has no data.
            target = data.target(index) if files.scans else read_target(pair, files.targets)
            planes = planes_of(task.scoring.resize_maps(moments.decompose(), target.size))
            read_image = partial(_shown, data, index)
            case = Case(pair.name, planes, target, read_image=read_image, has_known_numbering=True)
            evaluator.add(case, evaluator.measure(case))
        return evaluator.with_its_cases(evaluator.scores(), files.pairs)
    except InputError as error:  # the run is kept, since it may have taken hours
        log.warning("the validation images cannot be scored: %s", error)
        return None
