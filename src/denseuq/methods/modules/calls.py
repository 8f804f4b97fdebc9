"""These functions step into a module's calls and look into its outputs, and leave the module as it was.

The calls up to a named trunk can be recorded once, and their results given again in each later pass.
"""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from denseuq.errors import InputError, unknown
from denseuq.methods.passes import evaluating, seed_generators

# (a layer, its own call with the arguments in place) -> what the layer gives
Around = Callable[[nn.Module, Callable[[], object]], object]


class EndReached(BaseException):
    """This ends a pass early. No `except Exception` in the module can catch it."""


def named_parts(output: Any) -> dict[Any, object]:
    """Return the entries of a mapping, or the fields of a dataclass or a namespace. Anything else has none."""
    if isinstance(output, Mapping):
        return dict(output)
    if is_dataclass(type(output)):
        return {field.name: getattr(output, field.name, None) for field in fields(output)}
    return vars(output) if isinstance(output, SimpleNamespace) else {}


def tensors_in(output: object) -> list[Tensor]:
    """Return every tensor in an output, however deep it lies in tuples, lists and anything with named parts."""
    tensors = []
    for leaf in tree_leaves(output):
        if isinstance(leaf, Tensor):
            tensors.append(leaf)
        elif parts := named_parts(leaf):
            tensors += tensors_in(parts)
    return tensors


def map_tensors(change: Callable[[Tensor], Tensor], output: object) -> object:
    """Return a copy of an output in which `change` has replaced each tensor that `tensors_in` finds."""

    def changed(leaf: Any) -> object:
        if isinstance(leaf, Tensor):
            return change(leaf)
        if not named_parts(leaf):
            return leaf
        result = copy.copy(leaf)
        for name, part in named_parts(leaf).items():
            if isinstance(leaf, Mapping):
                result[name] = map_tensors(change, part)
            else:  # a dataclass may be frozen
                object.__setattr__(result, name, map_tensors(change, part))
        return result

    return tree_map(changed, output)


@contextmanager
def intercepting(layers: Iterable[nn.Module], around: Around) -> Iterator[None]:
    """Send each call of these layers through `around`.

    Unlike a hook, this can skip a layer's work, and it also sees a direct call of `forward`.
    """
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
    """Return a `forward` for the layer that hands its own to `around`."""
    forward = layer.forward

    @wraps(forward)
    def call(*arguments: object, **options: object) -> object:
        return around(layer, partial(forward, *arguments, **options))

    return call


@contextmanager
def sampling_from(module: nn.Module, seed: int, device: torch.device) -> Iterator[None]:
    """Put the module in evaluation mode for a while, on copies of its buffers and with no gradients.

    Its dropout draws from torch's global generator, which is seeded here and put back afterwards.
    """
    buffers = [(layer, *named) for layer in module.modules() for named in layer.named_buffers(recurse=False)]
    forked = torch.random.fork_rng(devices=[] if device.type == "cpu" else [device], device_type=device.type)
    with evaluating(module), torch.no_grad(), forked:
        seed_generators(seed, device)
        try:
            for layer, name, buffer in buffers:
                setattr(layer, name, buffer.clone())
            yield
        finally:
            for layer, name, buffer in buffers:
                setattr(layer, name, buffer)


def random_state(device: torch.device) -> Tensor:
    states = [torch.get_rng_state()]
    if device.type != "cpu":
        states.append(torch.get_device_module(device).get_rng_state(device))
    return torch.cat(states)


class Call:
    """A call holds one layer's recorded output."""

    def __init__(self, layer: nn.Module, output: object) -> None:
        self.layer = layer
        self.output = output
        self._lent = output
        self._versions = list[int]()

    def lend(self) -> object:
        """Return a copy of the output, since later layers may work in place. An unchanged copy serves again."""
        if not self._versions or self._versions != _versions_in(self._lent):
            self._lent = copy.deepcopy(self.output)
            self._versions = _versions_in(self._lent)
        return tree_map(lambda leaf: leaf, self._lent)  # in new lists and dictionaries


def _versions_in(output: object) -> list[int]:
    """Return how often each tensor was changed in place, or an empty list if that cannot be told."""
    leaves = tree_leaves(output)
    is_counted = all(isinstance(leaf, Tensor) and not leaf.is_inference() for leaf in leaves)
    return [leaf._version for leaf in leaves] if is_counted else []


def layer_named(module: nn.Module, name: str) -> nn.Module:
    layers = {key: layer for key, layer in module.named_modules(remove_duplicate=False) if key}
    if name not in layers:
        depth = name.count(".")
        raise InputError(f"trunk: {unknown('layer', name, (key for key in layers if key.count('.') <= depth))}")
    return layers[name]


def record_calls(module: nn.Module, trunk: str, images: Tensor) -> list[Call]:
    """Run the module to the end of the named layer, and return the outermost calls that have ended, in order."""
    end = layer_named(module, trunk)
    calls = list[Call]()
    depth = 0
    around_the_end = {layer for layer in module.modules() if layer is not end and end in layer.modules()}

    def record(layer: nn.Module, run: Callable[[], object]) -> object:
        nonlocal depth
        depth += 1
        output = run()
        depth -= 1
        if layer is end:
            calls.append(Call(layer, output))
            raise EndReached
        if not depth:  # a copy, since later layers may work in place
            calls.append(Call(layer, copy.deepcopy(output)))
        return output

    with suppress(EndReached), intercepting(set(module.modules()) - around_the_end, record):
        module(images)
        raise InputError(f"trunk: the module never calls its layer {trunk}; name the last layer within it")
    return calls


def replay_calls(module: nn.Module, calls: list[Call], images: Tensor) -> object:
    """Return the module's output, with the recorded results in place of those calls."""
    waiting = deque(calls)

    def replay(layer: nn.Module, run: Callable[[], object]) -> object:
        return waiting.popleft().lend() if waiting and waiting[0].layer is layer else run()

    with intercepting({call.layer for call in calls}, replay):
        return module(images)
