"""A run on disk: `weights.safetensors` beside `run.json`, which says how to rebuild the model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from denseuq.config.run import RunSettings
from denseuq.config.section import Section
from denseuq.errors import InputError
from denseuq.files import atomic
from denseuq.methods.model import Model
from denseuq.networks.encoders.identity import EncoderIdentity

FORMAT, VERSION = "denseuq-run", 1
DESCRIPTION, WEIGHTS, SNAPSHOTS = "run.json", "weights.safetensors", "snapshots.safetensors"

Tensors = dict[str, Tensor]


class Description(Section):
    settings: RunSettings
    encoder: EncoderIdentity | None = None
    networks: int = 1
    run_id: str | None = None  # given by a study
    training_images: int
    validation_names: list[str]
    # One entry per epoch: `epoch`, `step`, `learning_rate`, `loss` and so on.
    history: list[dict[str, float]]
    depth_scale: float | None = None  # of the training targets, if it was given

    @property
    def images(self) -> int:
        return self.training_images + len(self.validation_names)


@dataclass(frozen=True)
class Run:
    description: Description
    weights: Tensors
    # Laid out as the weights of a model with one network per snapshot.
    snapshots: Tensors = field(default_factory=dict)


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
        run.description.store(partial / DESCRIPTION, FORMAT, VERSION)
        (partial / WEIGHTS).write_bytes(save(run.weights))
        if run.snapshots:
            (partial / SNAPSHOTS).write_bytes(save(run.snapshots))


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


def load_model(folder: Path) -> Model:
    description = read_description(folder)
    # The initial weights are about to be overwritten, so they should not use up the caller's random numbers.
    with torch.random.fork_rng(devices=[]):
        model = Model(description.settings, description.encoder, description.images, description.networks)
    try:
        model.load_state_dict(read_tensors(folder / WEIGHTS))
    except RuntimeError as error:
        raise InputError(f"{folder / WEIGHTS}: does not fit the network in {DESCRIPTION}: {error}") from error
    return model.eval().requires_grad_(False)


def assembled(settings: RunSettings, sources: Sequence[Path]) -> Run:
    """The run of a method that trains nothing, and draws from the networks or the snapshots of other runs."""
    if settings.method.kinds["weights"] == "snapshots":
        weights = read_tensors(sources[0] / SNAPSHOTS)
    else:
        weights = {
            name.replace("networks.0.", f"networks.{number}.", 1): tensor
            for number, source in enumerate(sources)
            for name, tensor in read_tensors(source / WEIGHTS).items()
        }
    changes = {"settings": settings, "networks": count_networks(weights)}
    return Run(read_description(sources[0]).model_copy(update=changes), weights)
