"""A user's module for volumes is run as a flat one, on a window whose slices lie one below the other."""

import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.errors import InputError
from denseuq.methods.modules.network import MULTIPLE
from denseuq.methods.modules.outputs import Read, select_prediction
from denseuq.networks.layers import padded_to

LARGEST_WINDOW = (128, 128, 128)  # unless the user gives one


def takes_volumes(module: object) -> bool:
    """Return whether a module has convolutions in three dimensions."""
    weights = module.parameters() if isinstance(module, nn.Module) else ()
    return any(weight.ndim == 5 for weight in weights)


class Unfolding(nn.Module):
    """This module takes and gives (batch, channels, depth x height, width), around one that takes volumes."""

    depth = 1  # of the window that is under way

    def __init__(self, module: nn.Module, read: Read | None) -> None:
        super().__init__()
        self.module = module
        self._read = read
        self._needs_padding = set[tuple[int, ...]]()

    def forward(self, images: Tensor) -> Tensor:
        volumes = images.unflatten(2, (self.depth, -1)).to(next(self.module.parameters(), images).dtype)
        size = tuple(volumes.shape[2:])
        if size not in self._needs_padding:
            try:
                return self._logits(volumes.clone()).flatten(2, 3)
            except (RuntimeError, ValueError, AssertionError) as error:  # as a U-Net's skip connections fail
                if isinstance(error, InputError) or not any(side % MULTIPLE for side in size):
                    raise
                self._needs_padding.add(size)
        padded = padded_to(volumes, [side + -side % MULTIPLE for side in size], 0)
        return self._logits(padded)[:, :, : size[0], : size[1], : size[2]].flatten(2, 3)

    def _logits(self, volumes: Tensor) -> Tensor:
        logits = select_prediction(self.module(volumes), self._read)
        if not isinstance(logits, Tensor) or logits.ndim != 5:
            raise InputError(
                "the module must give logits shaped (batch, classes, depth, height, width); "
                "give wrap a `read` that finds them, such as lambda outputs: outputs[0]"
            )
        if logits.shape[2:] == volumes.shape[2:]:
            return logits
        return F.interpolate(logits.float(), volumes.shape[2:], mode="trilinear")


def folded(model: nn.Module, volumes: Tensor) -> Tensor:
    """Return volumes as flat images, and tell the model's modules how to unfold them."""
    for part in model.modules():
        if isinstance(part, Unfolding):
            part.depth = volumes.shape[2]
    return volumes.flatten(2, 3)
