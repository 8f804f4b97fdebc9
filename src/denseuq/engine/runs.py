"""A run on disk is its weights beside `run.json`, which says how to rebuild the model."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from denseuq.config.method import ViewWeights
from denseuq.config.run import RunSettings
from denseuq.engine.description import (
    DESCRIPTION,
    FORMAT,
    NOVELTY,
    SNAPSHOTS,
    VERSION,
    WEIGHTS,
    Description,
    read_description,
    require_intact,
)
from denseuq.errors import InputError
from denseuq.files import atomic, sha256_of
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.modules.building import GivenModule
from denseuq.methods.modules.calls import tensors_in
from denseuq.methods.novelty import Novelty

Tensors = dict[str, Tensor]
ROW = 1024


@dataclass(frozen=True)
class Run:
    description: Description
    weights: Tensors
    # Laid out as the weights of a model with one network per snapshot.
    snapshots: Tensors = field(default_factory=dict)
    novelty: Tensors = field(default_factory=dict)  # the summary of the training features


def copied(tensors: Tensors) -> Tensors:
    """Return copies on the CPU, in the plain memory order that safetensors needs."""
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


def read_tensors(path: Path) -> Tensors:
    try:
        return load_file(path)
    except (SafetensorError, FileNotFoundError) as error:
        raise InputError(f"{path}: missing or damaged ({error}); restore it or train again") from error


def read_weights(folder: Path, name: str = WEIGHTS) -> Tensors:
    tensors = read_tensors(folder / name)
    require_intact(folder, name)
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
    """Return the run of a method that trains nothing, and draws from other runs' networks or snapshots."""
    if settings.method.kinds["weights"] == "snapshots":
        weights = read_weights(sources[0], SNAPSHOTS)
    else:
        weights = {
            name.replace("networks.0.", f"networks.{number}.", 1): tensor
            for number, source in enumerate(sources)
            for name, tensor in read_weights(source).items()
        }
    description = read_description(sources[0])
    scans = description.settings.network.scans
    method, views = settings.method, settings.method.weights
    if isinstance(views, ViewWeights) and views.mirror is None and description.has_sides is not None:
        # In one of a volume's three planes, mirroring would swap its front and its back.
        mirror = not description.has_sides and not (scans and scans.spacing)
        method = method.model_copy(update={"weights": views.model_copy(update={"mirror": mirror})})
    as_trained = {key: getattr(description.settings, key) for key in ("labels", "network", "training")}
    settings = settings.model_copy(update={"method": method, **as_trained})
    changes = {"settings": settings, "networks": count_networks(weights)}
    return Run(description.model_copy(update=changes), weights, novelty=read_summary(sources[-1]))


def checksum_of(module: nn.Module) -> str:
    """Return a hash that changes with any weight or buffer of the module, and is the same on every device."""
    digest = hashlib.sha256()
    # A quantised layer's weights are only in the state, and some buffers are not.
    for tensor in tensors_in([list(module.state_dict().values()), list(module.buffers())]):
        for part in _summaries(tensor):
            digest.update(part.cpu().numpy().tobytes())
    return digest.hexdigest()[:12]


def _summaries(tensor: Tensor) -> Iterator[Tensor]:
    """Yield the sums of the tensor's bits by row and by column, which spare a GPU from copying all of them."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    octets = tensor.to_dense().contiguous().reshape(-1).view(torch.uint8)
    whole = len(octets) - len(octets) % (4 * ROW)
    yield octets[whole:]
    if whole:
        body = octets[:whole] if octets.storage_offset() % 4 == 0 else octets[:whole].clone()
        rows = body.view(torch.int32).view(-1, ROW)
        # Sums in 32 bits would wrap around, and two flipped signs would then cancel.
        yield rows.sum(0, dtype=torch.int64)
        yield rows.sum(1, dtype=torch.int64)
