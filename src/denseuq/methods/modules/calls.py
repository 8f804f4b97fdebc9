"""Stepping into a module's calls, and leaving the module as it was."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from denseuq.methods.passes import evaluating

# (a layer, its own call with the arguments in place) -> what the layer gives
Around = Callable[[nn.Module, Callable[[], object]], object]


class EndReached(BaseException):
    """It ends a pass early. No `except Exception` in the module can catch it."""


def tensors_in(output: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)]


@contextmanager
def intercepting(layers: Iterable[nn.Module], around: Around) -> Iterator[None]:
    """Unlike a hook, it can skip a layer's work, and it also sees a direct call of `forward`."""
    own = {layer: vars(layer).get("forward") for layer in layers if not isinstance(layer, torch.jit.ScriptModule)}
    try:
        for layer in own:
            vars(layer)["forward"] = _passed_through(around, layer)
        yield
    finally:
        for layer, forward in own.items():
            vars(layer).pop("forward", None)
            if forward:
                vars(layer)["forward"] = forward


def _passed_through(around: Around, layer: nn.Module) -> Callable[..., object]:
    forward = layer.forward

    @wraps(forward)
    def call(*arguments: object, **options: object) -> object:
        return around(layer, partial(forward, *arguments, **options))

    return call


@contextmanager
def sampling_from(module: nn.Module, seed: int, device: torch.device) -> Iterator[None]:
    """It is in evaluation mode and works on copies of its buffers. Its dropout draws from torch's global generator,
    which is seeded here and put back afterwards.
    """
    buffers = [(layer, *named) for layer in module.modules() for named in layer.named_buffers(recurse=False)]
    forked = torch.random.fork_rng(devices=[] if device.type == "cpu" else [device], device_type=device.type)
    with evaluating(module), torch.no_grad(), forked:
        _seed(seed, device)
        try:
            for layer, name, buffer in buffers:
                setattr(layer, name, buffer.clone())
            yield
        finally:
            for layer, name, buffer in buffers:
                setattr(layer, name, buffer)


def _seed(seed: int, device: torch.device) -> None:
    """`torch.manual_seed` would also seed devices that were not forked."""
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)


def random_state(device: torch.device) -> Tensor:
    of_device = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return torch.cat([torch.get_rng_state(), *of_device])
