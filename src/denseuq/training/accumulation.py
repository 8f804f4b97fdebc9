"""One batch's gradient, from as many parts as the device's memory needs."""

import copy
import math
import weakref
from collections.abc import Callable

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses
from denseuq.methods.model import Model
from denseuq.methods.passes import Terms, TrainingBatch, added
from denseuq.methods.pseudo_labels import pseudo_label_losses
from denseuq.networks.split_network import Inputs
from denseuq.tasks.objective import TargetBatch

MEASURED_IMAGES = 2  # batch normalisation may refuse one
# The rest is left to CUDA itself, to cuDNN's workspace and to the gaps between tensors.
USABLE_SHARE = 0.75
COPIES_OF_A_WEIGHT = 4  # itself, its gradient and Adam's two moments


def accumulate_gradient(model: ConfiguredModel, batch: TrainingBatch, at_once: int, device: Device) -> Terms:
    return _accumulate(lambda part: losses(model, part, model.settings.training), batch, at_once, device)


def add_pseudo_label_gradient(
    model: ConfiguredModel, teacher: Model, batch: TrainingBatch, at_once: int, device: Device
) -> Terms:
    """Add the gradient of the pseudo-labels. Its inputs are partly hidden, so batch statistics are put back."""
    before = [buffer.clone() for buffer in model.buffers()]
    training = model.settings.training
    terms = _accumulate(lambda part: pseudo_label_losses(model, teacher, part, training), batch, at_once, device)
    for buffer, kept in zip(model.buffers(), before, strict=True):
        buffer.detach().copy_(kept)
    return {name: value for name, value in terms.items() if name != "loss"}


def _accumulate(
    losses_of: Callable[[TrainingBatch], Terms], batch: TrainingBatch, at_once: int, device: Device
) -> Terms:
    """Add up the gradient and the loss terms of a batch's parts, each by its share of the images."""
    images = len(batch.indices)
    found = []
    size = math.ceil(images / math.ceil(images / at_once))
    for start in range(0, images, size):
        part = _part_of(batch, slice(start, start + size))
        with device.autocast():
            terms = losses_of(part)
        share = len(part.indices) / images
        (share * terms["loss"]).backward()
        found.append({name: share * value.detach() for name, value in terms.items()})
    return added(*found)


def _part_of(batch: TrainingBatch, rows: slice) -> TrainingBatch:
    inputs = Inputs(batch.inputs.image[rows], batch.inputs.encoded and [level[rows] for level in batch.inputs.encoded])
    target = TargetBatch(batch.target.values[rows], batch.target.labelled[rows])
    return TrainingBatch(inputs, target, batch.indices[rows], batch.progress)


def bytes_per_image(model: ConfiguredModel, batch: TrainingBatch, device: Device) -> int:
    """Return a step's peak memory for each image, measured on a copy so that no running statistic moves."""
    trial = copy.deepcopy(model).train()
    images = len(batch.indices)
    with _PeakMemory() as memory:
        accumulate_gradient(trial, batch, images, device)
    return memory.peak // images


def images_that_fit(model: ConfiguredModel, per_image: int, memory: int) -> int:
    copies = COPIES_OF_A_WEIGHT + model.settings.has_a_teacher
    for_weights = copies * sum(weight.nbytes for weight in model.parameters())
    return max(int((USABLE_SHARE * memory - for_weights) / per_image), 1)


class _PeakMemory(TorchDispatchMode):
    """This context counts the bytes of the tensors made in it, which unlike CUDA's count never varies."""

    def __init__(self) -> None:
        super().__init__()
        self.held = self.peak = 0

    def __torch_dispatch__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        result = func(*args, **kwargs or {})
        for storage in _storages(result) - _storages((args, kwargs)):
            self.held += storage.nbytes()
            weakref.finalize(storage, self._release, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result

    def _release(self, size: int) -> None:
        self.held -= size


def _storages(values: object) -> set[torch.UntypedStorage]:
    return {leaf.untyped_storage() for leaf in tree_leaves(values) if isinstance(leaf, Tensor)}
