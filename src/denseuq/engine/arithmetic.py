"""The mode and the precision in which a trained model runs."""

from contextlib import AbstractContextManager

from denseuq.engine.device import Device
from denseuq.methods.model import Model
from denseuq.methods.modules.calls import sampling_from


def arithmetic(model: Model, device: Device, seed: int = 0) -> AbstractContextManager[object]:
    """A user's module keeps its own precision, since its last layer would otherwise round the faint maps away."""
    if model.is_whole:
        return sampling_from(model, seed, device.target)
    model.eval()
    return device.autocast()
