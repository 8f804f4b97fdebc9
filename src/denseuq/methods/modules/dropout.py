"""MC dropout on a user's module turns on all that it draws at random in training, or else inserts dropout.

Training mode does more than that: it moves running statistics, and some modules then give further outputs, or
logits in place of probabilities. So one pass is watched in each mode, and only the layers that drew more random
numbers in training mode are switched.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from denseuq.config.method import DropoutWeights
from denseuq.errors import InputError
from denseuq.methods.modules.calls import (
    intercepting,
    layer_named,
    map_tensors,
    random_state,
    record_calls,
    sampling_from,
    tensors_in,
)
from denseuq.methods.modules.network import UserModule, module_output
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Decode, Inputs, SplitNetwork

DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout)
MOST_NAMED_LAYERS = 3  # in a warning


@dataclass(frozen=True)
class Randomness:
    """This records what a pass draws at random, and which layers must be in training mode for that."""

    switched: list[nn.Module]  # to training mode
    random_layers: list[str]  # the names of the layers that then draw
    left_off: list[str]  # those that would draw only if a layer were switched whose output then changes in kind
    failure: Exception | None  # of the pass in training mode
    outputs: int  # how many tensors the pass gives
    last_layer: nn.Module | None  # the convolution or linear layer that runs last


class _DropoutOn(TorchFunctionMode):
    """Whatever the mode of their layer, calls of dropout run as in training, and of batch normalisation do not."""

    def __torch_function__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        options = dict(kwargs or {})
        if func in DROPOUTS:
            options["training"] = True
        elif func is F.batch_norm and args[1] is not None:
            options["training"] = False
        return func(*args, **options)


@contextmanager
def dropout_on(switched: Iterable[nn.Module]) -> Iterator[None]:
    """Turn on all calls of dropout for a while, and put these layers in training mode."""
    modes = {layer: layer.training for layer in switched}
    try:
        for layer in modes:
            layer.training = True
        with _DropoutOn():
            yield
    finally:
        for layer, mode in modes.items():
            layer.training = mode


class _Watch(TorchFunctionMode):
    """This watches one pass. A function has drawn if the generator's state differs after it."""

    def __init__(self, module: nn.Module, device: torch.device, *, poisons: bool = False) -> None:
        super().__init__()
        self.device = device
        self.stack = [module]
        self.poisons = poisons  # whether each call of dropout gives NaN
        self.draws_otherwise = False  # than in a call of dropout
        self.draws = Counter[nn.Module]()
        self.callers: dict[nn.Module, list[nn.Module]] = {}  # of each layer that drew: itself, and then outwards
        self.shapes: dict[nn.Module, list[torch.Size]] = {}  # of each layer's output, in the order of their ends
        self.result: list[torch.Tensor] = []

    def __torch_function__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        before = random_state(self.device)
        result = func(*args, **kwargs or {})
        if not torch.equal(before, random_state(self.device)):
            self.draws[self.stack[-1]] += 1
            self.callers[self.stack[-1]] = self.stack[::-1]
            self.draws_otherwise |= func not in DROPOUTS
            if self.poisons and func in DROPOUTS and isinstance(result, torch.Tensor):
                result.fill_(torch.nan)
        return result

    def around(self, layer: nn.Module, run: Callable[[], object]) -> object:
        """Run a layer, and note that it is running and what it gives."""
        self.stack.append(layer)
        self.shapes.setdefault(layer, [])  # it has run, even if the trunk ends within it
        try:
            output = run()
        finally:
            self.stack.pop()
        del self.shapes[layer]
        self.shapes[layer] = [tensor.shape for tensor in tensors_in(output)]
        return output

    def over(self, run: Callable[[], object], switched: list[nn.Module]) -> Self:
        """Watch one pass with dropout on."""
        (module,) = self.stack
        intercepted = intercepting(module.modules(), self.around)
        with sampling_from(module, 0, self.device), intercepted, self, dropout_on(switched):
            self.result = tensors_in(run())
        return self


def randomness_of(module: nn.Module, run: Callable[[], object], device: torch.device) -> Randomness:
    """Return what is random in `run`, which makes one pass through all of the module or through a part."""
    plain = full = _Watch(module, device).over(run, [])
    without_statistics = [layer for layer in module.modules() if not hasattr(layer, "running_mean")]
    failure = None
    try:
        full = _Watch(module, device).over(run, without_statistics)
    except Exception as error:  # such as for want of targets
        failure = error
    changing = {layer for layer, shapes in plain.shapes.items() if full.shapes.get(layer, shapes) != shapes}
    if any(map(_became_logits, plain.result, full.result)):
        changing.add(module)

    switched = set[nn.Module]()
    random = set(plain.draws)
    left_off = set[nn.Module]()
    for layer in full.draws - plain.draws:
        # A layer that did not run at all waits on a caller's `if self.training`.
        callers = full.callers[layer]
        first_that_ran = next((place for place, caller in enumerate(callers) if caller in plain.shapes), 0)
        needed = callers[: first_that_ran + 1]
        if changing.isdisjoint(needed):
            switched.update(needed)
            random.add(layer)
        else:
            left_off.add(layer)
    names = {layer: name or type(layer).__name__ for name, layer in module.named_modules()}
    linear = [layer for layer in plain.shapes if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)]
    dense = [layer for layer in linear if any(len(shape) > 2 for shape in plain.shapes[layer])]  # no head of labels
    return Randomness(
        switched=list(switched),
        random_layers=[name for layer, name in names.items() if layer in random],
        left_off=[name for layer, name in names.items() if layer in left_off],
        failure=failure,
        outputs=len(plain.result),
        last_layer=(dense or linear)[-1] if linear else None,
    )


def reaches_the_result(module: nn.Module, run: Callable[[], object], found: Randomness, device: torch.device) -> bool:
    """Return whether any dropout bears on what `run` gives. It is made to give NaN, which even a zero weight passes."""
    watch = _Watch(module, device, poisons=True).over(run, found.switched)
    return watch.draws_otherwise or any(part.isnan().any() for part in watch.result)


def _became_logits(plain: torch.Tensor, trained: torch.Tensor) -> bool:
    """Return whether an output that held probabilities has negative values in training mode."""
    return bool(plain.numel() and plain.min() >= 0 and plain.max() <= 1 and (trained < 0).any())


class OwnDropout(WeightSampler[DropoutWeights]):
    """This sampler draws from torch's global generator. Its `rate` is only that of any inserted dropout."""

    is_random = True
    _found: Randomness | None = None

    def training_passes(self, network: SplitNetwork, inputs: Inputs) -> Iterator[Pass]:
        assert isinstance(network, UserModule)
        found = self._randomness(network, inputs)
        for drawn in super().training_passes(network, inputs):
            if found.random_layers:  # training mode has turned them on
                yield drawn
            else:
                yield replace(drawn, decode=partial(self._with_dropout, network, found, drawn.decode))

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        (network,) = networks
        assert isinstance(network, UserModule)
        found = self._randomness(network, inputs)
        for drawn in super().draws(networks, inputs, generator):
            with_dropout = replace(drawn, decode=partial(self._with_dropout, network, found, drawn.decode))
            yield from repeat(with_dropout, self.settings.draws)

    def _with_dropout(self, network: UserModule, found: Randomness, decode: Decode, z: Tensor | None) -> list[Tensor]:
        """Decode once, with the module's own dropout on or, if it has none, with some inserted."""
        with dropout_on(found.switched) if found.random_layers else self._inserted(network, found):
            return decode(z)

    def _inserted(self, network: UserModule, found: Randomness) -> AbstractContextManager[object]:
        """Insert dropout on the trunk's features, as in our own networks, or else before the last layer."""

        def dropped(values: Tensor) -> Tensor:
            return F.dropout(values, self.settings.rate) if values.is_floating_point() else values

        def after_the_trunk(layer: nn.Module, inputs: object, output: object) -> object:
            if not tensors_in(output):
                raise InputError(f"trunk: {network.trunk} gives no tensors to insert dropout on; name another layer")
            return map_tensors(dropped, output)

        if network.trunk:
            return layer_named(network.module, network.trunk).register_forward_hook(after_the_trunk)
        if found.last_layer:
            return found.last_layer.register_forward_pre_hook(lambda _, inputs: map_tensors(dropped, inputs))
        return nullcontext()

    def _randomness(self, network: UserModule, inputs: Inputs) -> Randomness:
        """Return what is random after the trunk, and raise if nothing is or can be. It looks once, at one image."""
        if self._found:
            return self._found
        module = network.module
        device = inputs.image.device
        in_the_trunk = list[str]()
        with sampling_from(module, 0, device):
            features = network.features(Inputs(inputs.image[:1]))
        found = randomness_of(module, partial(module_output, module, features), device)
        if trunk := network.trunk:
            image = features.detail[0]
            in_the_trunk = randomness_of(
                module, lambda: record_calls(module, trunk, image.clone())[-1].output, device
            ).random_layers
        # A head for whole images may hold all the dropout. So may a trunk, also in calls outside its layers.
        if found.random_layers and (in_the_trunk or found.outputs != 1):
            prediction = partial(network.prediction_for, features)
            if not reaches_the_result(module, prediction, found, device):
                found = replace(found, random_layers=[])
        can_be_inserted = self.settings.rate and (network.trunk or found.last_layer)
        if not found.random_layers and not can_be_inserted:
            where = f" after {network.trunk}; leave trunk out, or" if in_the_trunk else " for its prediction;"
            if isinstance(module, torch.jit.ScriptModule):
                where = " that can be turned on, since it is scripted; give the plain module, or"
            raise InputError(
                f"md needs a module that was trained with dropout, and this one ran none{where} try tta. "
                "denseuq.wrap can also insert dropout, as in dropout=0.2"
            )
        _warn_of_what_stays_off(found, in_the_trunk)
        self._found = found
        return found


def _warn_of_what_stays_off(found: Randomness, in_the_trunk: list[str]) -> None:
    messages = []
    if in_the_trunk:
        messages.append(
            f"the trunk runs once, so its dropout stays off: {_first_few(in_the_trunk)}. Leave trunk out to use it"
        )
    if found.left_off:
        messages.append(
            f"the dropout in {_first_few(found.left_off)} stays off, since it runs only in training mode, in which the "
            "module gives another kind of output"
        )
    if found.failure:
        messages.append(
            f"the module fails in training mode ({found.failure!r}), so only dropout layers and calls of F.dropout "
            "are on, and any other dropout stays off"
        )
    for message in messages:
        warnings.warn(message, stacklevel=2)


def _first_few(names: list[str]) -> str:
    listed = ", ".join(names[:MOST_NAMED_LAYERS])
    others = len(names) - MOST_NAMED_LAYERS
    return f"{listed} and {others} more layers" if others > 0 else listed
