"""A checksum of all of a module's numbers, quick enough to take for every prediction."""

import hashlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from denseuq.methods.modules.calls import tensors_in

ROW = 1024


def checksum_of(module: nn.Module) -> str:
    """Return a hash that changes with any weight or buffer of the module, and is the same on every device."""
    digest = hashlib.sha256()
    # A quantised layer's weights are only in the state, and some buffers are not.
    for tensor in tensors_in([list(module.state_dict().values()), list(module.buffers())]):
        for part in _summaries(tensor):
            digest.update(part.cpu().numpy().tobytes())
    return digest.hexdigest()[:12]


def _summaries(tensor: Tensor) -> Iterator[Tensor]:
    """Yield the sums of the tensor's bits by row and by column, which spare a GPU from copying all of them."""
    tensor = tensor.detach()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    octets = tensor.to_dense().contiguous().reshape(-1).view(torch.uint8)
    whole = len(octets) - len(octets) % (4 * ROW)
    yield octets[whole:]
    if whole:
        body = octets[:whole] if octets.storage_offset() % 4 == 0 else octets[:whole].clone()
        rows = body.view(torch.int32).view(-1, ROW)
        # Sums in 32 bits would wrap around, and two flipped signs would then cancel.
        yield rows.sum(0, dtype=torch.int64)
        yield rows.sum(1, dtype=torch.int64)
