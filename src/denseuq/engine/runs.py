"""A run on disk: `weights.safetensors` beside `run.json`, which says how to rebuild the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from denseuq.config.labels import Labels, Window
from denseuq.config.run import RunSettings
from denseuq.config.section import Section
from denseuq.errors import InputError
from denseuq.files import atomic, sha256_of
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.modules.building import GivenModule
from denseuq.methods.novelty import Novelty
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task

FORMAT, VERSION = "denseuq-run", 2
DESCRIPTION, WEIGHTS, SNAPSHOTS = "run.json", "weights.safetensors", "snapshots.safetensors"
NOVELTY = "novelty.safetensors"

Tensors = dict[str, Tensor]
Use = Literal["training", "validation", "unlabelled"]


class Description(Section):
    settings: RunSettings
    encoder: EncoderIdentity | None = None
    networks: int = 1
    run_id: str | None = None  # given by a study
    training_images: int
    unlabelled_images: int | None = None  # beside those
    validation_names: list[str]
    # One entry per epoch: `epoch`, `step`, `learning_rate`, `loss` and so on.
    history: list[dict[str, float]]
    depth_scale: float | None = None  # of the training targets, if it was given
    window: Window | None = None  # of the training images, if they had more than 8 bits
    sha256: dict[str, str] | None = None  # of each file of weights; version 1 has none
    # The digest of each image at the network's size, and what it served for. Version 1 has none.
    seen: dict[str, Use] | None = None

    @property
    def images(self) -> int:
        return self.training_images + (self.unlabelled_images or 0) + len(self.validation_names)

    def task(self, depth_scale: float | None = None) -> Task:
        """By default with the depth scale of the training."""
        scale = {"depth_scale": self.depth_scale if depth_scale is None else depth_scale}
        return task_of(self.settings.task, Labels.among((self.settings.labels or Labels()).plain() | scale))


@dataclass(frozen=True)
class Run:
    description: Description
    weights: Tensors
    # Laid out as the weights of a model with one network per snapshot.
    snapshots: Tensors = field(default_factory=dict)
    novelty: Tensors = field(default_factory=dict)  # the summary of the training features


def copied(tensors: Tensors) -> Tensors:
    """On the CPU and in the plain memory order that safetensors needs."""
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors.items()
    }


def count_networks(weights: Tensors) -> int:
    return len({name.split(".")[1] for name in weights if name.startswith("networks.")})


def save_run(run: Run, folder: Path) -> None:
    with atomic(folder) as partial:
        partial.mkdir()
        (partial / WEIGHTS).write_bytes(save(run.weights))
        for name, tensors in (SNAPSHOTS, run.snapshots), (NOVELTY, run.novelty):
            if tensors:
                (partial / name).write_bytes(save(tensors))
        hashes = {file.name: sha256_of(file) for file in sorted(partial.iterdir())}
        run.description.model_copy(update={"sha256": hashes}).store(partial / DESCRIPTION, FORMAT, VERSION)


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder}: not a run, since it has no {DESCRIPTION}; give the --out of denseuq train")
    return Description.read_stored(path, FORMAT, VERSION)


def read_tensors(path: Path) -> Tensors:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path}: missing or damaged ({error}); restore it or train again") from error


def read_weights(folder: Path, name: str = WEIGHTS) -> Tensors:
    """Safetensors has no checksum, so damaged weights, or another run's, would load and give wrong maps."""
    tensors, hashes = read_tensors(folder / name), read_description(folder).sha256
    if hashes and hashes.get(name) != sha256_of(folder / name):
        raise InputError(f"{folder / name}: damaged, or not of the run that {DESCRIPTION} describes; restore it")
    return tensors


def read_summary(folder: Path) -> Tensors:
    """Empty for a network that has no encoder, and for a run of version 1."""
    return read_weights(folder, NOVELTY) if NOVELTY in (read_description(folder).sha256 or ()) else {}


def load_model(folder: Path, module: GivenModule | None = None) -> ConfiguredModel:
    description = read_description(folder)
    # The initial weights are about to be overwritten, so they should not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        model = ConfiguredModel(
            description.settings, description.encoder, description.images, description.networks, module
        )
    try:
        model.load_state_dict(read_weights(folder))
    except RuntimeError as error:
        raise InputError(f"{folder / WEIGHTS}: does not fit the network in {DESCRIPTION}: {error}") from error
    if summary := read_summary(folder):
        model.novelty = Novelty(summary)
    return model.eval().requires_grad_(False)


def assembled(settings: RunSettings, sources: Sequence[Path]) -> Run:
    """The run of a method that trains nothing, and draws from the networks or the snapshots of other runs."""
    if settings.method.kinds["weights"] == "snapshots":
        weights = read_weights(sources[0], SNAPSHOTS)
    else:
        weights = {
            name.replace("networks.0.", f"networks.{number}.", 1): tensor
            for number, source in enumerate(sources)
            for name, tensor in read_weights(source).items()
        }
    changes = {"settings": settings, "networks": count_networks(weights)}
    return Run(read_description(sources[0]).model_copy(update=changes), weights, novelty=read_summary(sources[-1]))
