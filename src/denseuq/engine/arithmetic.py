"""The mode and the precision in which a trained model runs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from denseuq.engine.device import Device
from denseuq.methods.model import Model
from denseuq.methods.modules.calls import sampling_from


def arithmetic(model: Model, device: Device, seed: int = 0) -> AbstractContextManager[object]:
    """A user's module keeps its own precision, since its last layer would otherwise round the faint maps away."""
    if model.is_user_module:
        return sampling_from(model, seed, device.target)
    model.eval()
    return _repeatable(device) if model.method.predicts_with_gradients else device.autocast()


@contextmanager
def _repeatable(device: Device) -> Iterator[None]:
    """cuDNN may else sum a convolution's gradient in any order, so that one seed gives other last digits."""
    before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
    try:
        with device.autocast():
            yield
    finally:
        torch.backends.cudnn.deterministic = before
