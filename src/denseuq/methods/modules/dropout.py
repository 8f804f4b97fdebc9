"""MC dropout with all that a module draws at random in training or, if that is nothing, with dropout inserted."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils._pytree import tree_map_only

from denseuq.config.method import DropoutWeights
from denseuq.errors import InputError
from denseuq.methods.modules.calls import sampling_from
from denseuq.methods.modules.network import WholeModule, given_by
from denseuq.methods.modules.randomness import Randomness, dropout_on, randomness_of, reaches_the_result
from denseuq.methods.modules.trunk import layer_named, recorded
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.split_network import Decode, Inputs, SplitNetwork

NAMED = 3


class OwnDropout(WeightSampler[DropoutWeights]):
    """Its `rate` is that of any inserted dropout. All of it draws from torch's global generator."""

    is_random = True
    _found: Randomness | None = None

    def training_passes(self, network: SplitNetwork, inputs: Inputs) -> Iterator[Pass]:
        assert isinstance(network, WholeModule)
        found = self._randomness(network, inputs)
        for drawn in super().training_passes(network, inputs):
            yield drawn if found.random else replace(drawn, decode=partial(self._decode, network, found, drawn.decode))

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        (network,) = networks
        assert isinstance(network, WholeModule)
        found = self._randomness(network, inputs)
        for drawn in super().draws(networks, inputs, generator):
            yield from [
                replace(drawn, decode=partial(self._decode, network, found, drawn.decode))
            ] * self.settings.draws

    def _decode(self, network: WholeModule, found: Randomness, decode: Decode, z: Tensor | None) -> list[Tensor]:
        with dropout_on(found.switched) if found.random else self._inserted(network, found):
            return decode(z)

    def _inserted(self, network: WholeModule, found: Randomness) -> AbstractContextManager[object]:
        """On the trunk's features, as in our own networks, or else before the last layer."""

        def dropped(values: object) -> object:
            return tree_map_only(
                Tensor, lambda t: F.dropout(t, self.settings.rate) if t.is_floating_point() else t, values
            )

        if network.trunk:
            return layer_named(network.module, network.trunk).register_forward_hook(lambda _, __, out: dropped(out))
        if found.last_layer:
            return found.last_layer.register_forward_pre_hook(lambda _, inputs: dropped(inputs))
        return nullcontext()

    def _randomness(self, network: WholeModule, inputs: Inputs) -> Randomness:
        """Of what follows the trunk. It is found once, on one image."""
        if self._found:
            return self._found
        module, device, in_the_trunk = network.module, inputs.image.device, list[str]()
        with sampling_from(module, 0, device):
            features = network.features(Inputs(inputs.image[:1]))
        found = randomness_of(module, partial(given_by, module, features), device)
        if trunk := network.trunk:
            image = features.detail[0]
            in_the_trunk = randomness_of(
                module, lambda: recorded(module, trunk, image.clone())[-1].output, device
            ).random
        # A head for whole images may hold all the dropout. So may a trunk, also in calls outside its layers.
        if found.random and (in_the_trunk or found.outputs > 1):
            prediction = partial(network.prediction_for, features)
            found = found if reaches_the_result(module, prediction, found, device) else replace(found, random=[])
        can_be_inserted = self.settings.rate and (network.trunk or found.last_layer)
        if not found.random and not can_be_inserted:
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
            f"the trunk runs once, so its dropout stays off: {_some(in_the_trunk)}. Leave trunk out to use it"
        )
    if found.left_off:
        messages.append(
            f"the dropout in {_some(found.left_off)} stays off, since it runs only in training mode, in which the "
            "module gives another kind of output"
        )
    if found.failure:
        messages.append(
            f"the module fails in training mode ({found.failure!r}), so only dropout layers and calls of F.dropout "
            "are on, and any other dropout stays off"
        )
    for message in messages:
        warnings.warn(message, stacklevel=2)


def _some(names: list[str]) -> str:
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more layers" * (len(names) > NAMED)
