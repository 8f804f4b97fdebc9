"""MC dropout on a user's module turns on all that it draws at random in training, or else inserts dropout."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.config.method import DropoutWeights
from denseuq.errors import InputError
from denseuq.methods.modules.calls import map_tensors, sampling_from, tensors_in
from denseuq.methods.modules.network import UserModule, module_output
from denseuq.methods.modules.randomness import Randomness, dropout_on, randomness_of, reaches_the_result
from denseuq.methods.modules.trunk import layer_named, record_calls
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Decode, Inputs, SplitNetwork

MOST_NAMED_LAYERS = 3  # in a warning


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
