"""Results leave a GPU on a stream of their own, while it computes the next batch."""

from collections.abc import Callable, Mapping
from functools import cache

import numpy as np
import torch
from torch import Tensor

Arrays = dict[str, np.ndarray]


def start_copying(tensors: Mapping[str, Tensor]) -> Callable[[], Arrays]:
    """Start copying tensors of one device to the CPU, and return a function that waits for them as arrays."""
    device = next(iter(tensors.values())).device
    if device.type != "cuda":
        return lambda: {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
    stream = _copying_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(stream):
        pinned = {name: tensor.to("cpu", non_blocking=True) for name, tensor in tensors.items()}
    for tensor in tensors.values():
        tensor.record_stream(stream)  # or the next batch might be given its memory before it is read
    copied = stream.record_event()

    def arrays() -> Arrays:
        copied.synchronize()
        return {name: tensor.numpy().copy() for name, tensor in pinned.items()}  # pinned memory is scarce

    return arrays


@cache
def _copying_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
