"""A module that cannot be cut into a trunk and a head. It is only ever called."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from denseuq.config.method import DropoutWeights
from denseuq.errors import InputError
from denseuq.methods.passes import Pass
from denseuq.methods.weights.sampler import WeightSampler
from denseuq.networks.layers import ModuleList, resized
from denseuq.networks.seam import Decode, Features, Head, Inputs, SplitNetwork
from denseuq.tasks.objective import Objective

# From whatever a module gives to its prediction or, for a regression, to (mean, variance).
Read = Callable[[Any], Tensor | tuple[Tensor, Tensor]]
DROPOUTS = (F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, F.alpha_dropout, F.feature_alpha_dropout)


class WholeModule(SplitNetwork):
    """Its trunk does nothing, and its one head is the module."""

    def __init__(self, module: nn.Module, objective: Objective, read: Read | None = None) -> None:
        super().__init__()
        self.channels, self.restores_image = [], objective.restores_image
        self.heads = ModuleList([_Call(module, objective, read)])

    def features(self, inputs: Inputs) -> Features:
        return Features([], [inputs.image], tuple(inputs.image.shape[-2:]), restoring=self.restores_image)


class _Call(Head):
    def __init__(self, module: nn.Module, objective: Objective, read: Read | None) -> None:
        super().__init__()
        self.module, self.objective, self.read = module, objective, read

    def bind(self, features: Features) -> Decode:
        return lambda z: [self._output(features.detail[0])]

    def _output(self, images: Tensor) -> Tensor:
        """(batch, channels, height, width): the task's channels, and then any variance's."""
        given: Any = self.read(self.module(images)) if self.read else self.module(images)
        paired = self.read and self.objective.likelihood == "gaussian" and isinstance(given, tuple) and len(given) == 2
        parts = list(given) if paired else [given]
        if not all(isinstance(part, Tensor) for part in parts):
            raise InputError(
                f"the module gives a {type(given).__name__}; pick its prediction, as in read=lambda o: o[0]"
            )
        value = _as_planes(parts[0], len(images))
        variances = [
            _as_planes(v.expand(len(images), *v.shape[1:]) if len(v) == 1 else v, len(images)) for v in parts[1:]
        ]
        if any(part.isnan().any() for part in (value, *variances)) or any(part.min() < 0 for part in variances):
            raise InputError("the module gives NaN or a negative variance; exponentiate a log-variance with read=")
        value = self.objective.checked_module_output(value)
        output = torch.cat([value, *(resized(variance, value.shape) for variance in variances)], 1)
        return output.cpu() if output.is_mps else output  # which has no float64


def _as_planes(output: Tensor, batch: int) -> Tensor:
    if output.ndim not in (3, 4) or len(output) != batch:
        expected = batch, "channels", "height", "width"
        raise InputError(f"the module must give an output shaped {expected}, not {tuple(output.shape)}")
    return output.reshape(batch, -1, *output.shape[-2:]).float()


class _DropoutOn(TorchFunctionMode):
    """Every layer stays in evaluation mode, and calls of dropout run as in training, functional ones too."""

    calls = 0

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        if function in DROPOUTS:
            self.calls += options["p"] > 0
            options = options | {"training": True}
        return function(*arguments, **options or {})


class OwnDropout(WeightSampler[DropoutWeights]):
    """MC dropout with the module's own layers, which draw from torch's global generator."""

    is_random = True

    def draws(
        self, networks: Sequence[SplitNetwork], inputs: Inputs, generator: torch.Generator, together: int = 1
    ) -> Iterator[Pass]:
        for drawn in super().draws(networks, inputs, generator):
            yield from [Pass(partial(_with_dropout, drawn.decode), drawn.features)] * self.settings.draws


def _with_dropout(decode: Decode, z: Tensor | None) -> list[Tensor]:
    with (dropout := _DropoutOn()):
        outputs = decode(z)
    if not dropout.calls:
        raise InputError("md needs a module that was trained with dropout, and this one ran none; try tta")
    return outputs
