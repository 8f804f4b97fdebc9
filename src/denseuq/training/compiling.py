"""A long training on a GPU runs its network through `torch.compile`, and goes on without it if that fails."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch import nn

from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.network import Network
from denseuq.networks.split_network import Decode, Features, Head

Result = TypeVar("Result")
log = logging.getLogger(__name__)

# Compiling takes a minute or two. At the paper's size, a training that sees this many pixels takes a few minutes.
FEWEST_PIXELS = 10**10


def is_worth_compiling(model: ConfiguredModel, steps: int, device: Device) -> bool:
    """Return whether the training is a long one of all of our own network, on a GPU."""
    settings = model.settings
    if not device.is_gpu or model.is_user_module or settings.network.frozen or model.generator_is_fixed:
        return False
    size = settings.training.patch or settings.network.size or ()
    return steps * settings.training.batch_size * math.prod(size) >= FEWEST_PIXELS


class CompiledNetwork:
    """This compiles a model's encoder and heads, for the passes that train them.

    The method's own code stays plain, and so do its random numbers. So do the passes that it makes in evaluation mode:
    a compiled Langevin step would also compute the gradients of the weights, only to drop them.
    """

    def __init__(self, model: ConfiguredModel, backend: str = "inductor") -> None:
        network = model.networks[0]
        assert isinstance(network, Network)
        self._network = network
        self._call = torch.compile(_call, backend=backend, dynamic=False)
        self._has_run = False
        self._has_failed = False

    def run(self, step: Callable[[], Result]) -> Result:
        """Return the result of a step that uses the compiled network. If compiling fails, call it again without.

        The first step is plain, so that the constants which layers cache never lie in a CUDA graph's own memory.
        """
        if self._has_run and not self._has_failed:
            try:
                with self._in_place():
                    return step()
            except RuntimeError as error:  # one that is no fault of the compiler's comes again in the plain step
                self._has_failed = True
                log.warning("torch.compile failed, so the training is slower: %s", str(error).partition("\n")[0])
        self._has_run = True
        return step()

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        """Hide the plain methods behind compiled ones, only for a while, since a model is also copied and stored."""
        encoder = self._network.trunk.encoder
        hidden = {(encoder, "forward"): partial(self._if_learning, encoder, encoder.forward)}
        for head in self._network.heads:
            hidden[head, "adapted"] = partial(self._if_learning, head, head.adapted)
            hidden[head, "bind"] = partial(self._bind, head, head.bind)
        for (module, name), method in hidden.items():
            setattr(module, name, method)
        try:
            yield
        finally:
            for module, name in hidden:
                delattr(module, name)

    def _bind(self, head: Head, bind: Callable[[Features], Decode], features: Features) -> Decode:
        return partial(self._if_learning, head, bind(features))

    def _if_learning(self, module: nn.Module, function: Callable[[Any], Any], given: object) -> Any:
        return self._call(function, given) if module.training and torch.is_grad_enabled() else function(given)


def _call(function: Callable[[Any], Result], given: object) -> Result:
    return function(given)
