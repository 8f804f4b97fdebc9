"""The mode and the precision in which a trained model runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from denseuq.engine.device import Device
from denseuq.methods.model import Model
from denseuq.methods.modules.calls import sampling_from


def arithmetic(model: Model, device: Device, seed: int = 0) -> AbstractContextManager[object]:
    """Return the context to predict in. A user's module keeps its own precision, which spares the faint maps."""
    if model.is_user_module:
        return sampling_from(model, seed, device.target)
    model.eval()
    return _repeatable(device) if model.method.predicts_with_gradients else device.autocast()


@contextmanager
def _repeatable(device: Device) -> Iterator[None]:
    """Keep cuDNN from summing a gradient in any order, with which one seed would give other last digits."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with device.autocast():
            yield
    finally:
        torch.backends.cudnn.deterministic = before
