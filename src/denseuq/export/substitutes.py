"""These functions are exported in place of torch's own, which ONNX lacks or runs slowly."""

from collections.abc import Callable

import torch
from torch import Tensor


def entropy_term(p: Tensor) -> Tensor:
    """Return -p log p, as `torch.special.entr` does, which torch 2.11 cannot export."""
    return -p * p.clamp_min(torch.finfo(p.dtype).tiny).log()


def sigmoid(logits: Tensor) -> Tensor:
    """Return the sigmoid. In float64, ONNX Runtime's own is slower than the formula, and less exact near 0."""
    return (1 + (-logits).exp()).reciprocal() if logits.dtype == torch.float64 else torch.sigmoid(logits)


def lerp(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """Return what `torch.lerp` does. Its export would compute both of these forms, and then choose one."""
    if isinstance(weight, Tensor):
        return torch.lerp(start, end, weight)
    return start + weight * (end - start) if weight < 0.5 else end - (end - start) * (1 - weight)


EXPORTED_AS: dict[object, Callable[..., Tensor]] = {
    torch.special.entr: entropy_term,
    torch.sigmoid: sigmoid,
    torch.lerp: lerp,
}
