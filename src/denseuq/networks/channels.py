"""Our networks are built for three colours. This module lets them read any other number of channels."""

from typing import Any

import torch
from torch import Tensor, nn

from denseuq.errors import InputError
from denseuq.networks.layers import colour_shares


def widen(part: nn.Module, channels: int) -> None:
    """Make a part's first convolution take so many channels. Weights for three colours are adapted as they load."""
    first = next((layer for layer in part.modules() if isinstance(layer, nn.Conv2d)), None)
    if first is None or first.in_channels % 3 or first.groups > 1:
        raise InputError(f"this encoder does not start with a convolution, so it cannot take {channels} channels")
    for_colours = first.weight.shape
    first.in_channels = first.in_channels // 3 * channels
    first.weight = nn.Parameter(first.weight.new_empty(first.out_channels, first.in_channels, *first.kernel_size))
    first.reset_parameters()

    def adapt(layer: nn.Module, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
        name = f"{prefix}weight"
        if name in weights and weights[name].shape == for_colours:
            weights[name] = widened(weights[name], channels)

    first.register_load_state_dict_pre_hook(adapt)
    for layer in part.modules():  # the models of transformers check their input against this
        if getattr(layer, "num_channels", None) == 3:
            layer.num_channels = channels  # type: ignore[assignment]


def widened(weight: Tensor, channels: int) -> Tensor:
    """Return weights that give for so many channels what these give for the colours that those mix to."""
    by_colour = weight.unflatten(1, (3, -1))
    return torch.einsum("ocpyx,cn->onpyx", by_colour, colour_shares(weight, channels)).flatten(1, 2)
