"""A user's module runs up to a named layer once, and the recorded results are given again in each later pass."""

import copy
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from denseuq.errors import InputError, unknown
from denseuq.methods.modules.calls import EndReached, intercepting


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
