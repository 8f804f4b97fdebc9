"""These functions are exported in place of torch's own, which ONNX Runtime runs slowly."""

from collections.abc import Callable

import torch
from torch import Tensor


def sigmoid(logits: Tensor) -> Tensor:
    """Return the sigmoid. In float64, ONNX Runtime's own is slower than the formula, and less exact near 0."""
    return (1 + (-logits).exp()).reciprocal() if logits.dtype == torch.float64 else torch.sigmoid(logits)


def lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """Return what `torch.lerp` does. Its export would compute both of these forms, and then choose one."""
    if isinstance(weight, Tensor):
        return torch.lerp(start, end, weight)
    return start + weight * (end - start) if weight < 0.5 else end - (end - start) * (1 - weight)


EXPORTED_AS: dict[object, Callable[..., Tensor]] = {torch.sigmoid: sigmoid, torch.lerp: lerp}
