"""Where and in which precision the arithmetic runs."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from denseuq.networks.split_network import MovableEncoder

Module = TypeVar("Module", bound=nn.Module)

# A generous guess at a decoder's activations for one draw, and a batch that keeps them within 32-bit indices.
BYTES_PER_PIXEL, MOST_PIXELS = 4096, 2**23
CPU_PIXELS = 2**18


@dataclass(frozen=True)
class Device:
    target: torch.device
    bfloat16: bool
    # Apple's GPU lacks float64 and much else, so it runs only a frozen encoder.
    beside: torch.device | None = None
    share: int | None = None  # the bytes that a job may take of a GPU which it shares

    @classmethod
    def best(cls, precision: str = "auto") -> Self:
        """Return CUDA if it is visible, with bfloat16 only where the hardware has it, since emulating it is slower."""
        if torch.backends.mps.is_available():
            return cls(torch.device("cpu"), bfloat16=False, beside=torch.device("mps"))
        return cls.of(torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu"), precision)

    @classmethod
    def of(cls, target: torch.device, precision: str = "auto") -> Self:
        if target.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            if precision == "float32":  # since Ampere, convolutions would else keep only ten bits of it
                torch.backends.cudnn.allow_tf32 = False
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        return cls(target, native and precision == "auto")

    def in_float32(self) -> Self:
        """Return this device without bfloat16, whose rounding moves the faint maps."""
        return replace(self, bfloat16=False)

    @property
    def is_gpu(self) -> bool:
        return self.target.type == "cuda"

    @property
    def memory(self) -> int | None:
        """Return all of a GPU's memory, so that every training on one kind of card splits its batches alike."""
        return torch.cuda.mem_get_info(self.target)[1] if self.is_gpu else None

    def pixels_at_once(self) -> int:
        """Return how many pixels of all draws fit in half of the memory that is left to this job on a GPU.

        A CPU gains from a batch of draws only while they are small.
        """
        if not self.is_gpu:
            return CPU_PIXELS
        allocated = torch.cuda.memory_allocated(self.target)
        left = torch.cuda.mem_get_info(self.target)[0] + torch.cuda.memory_reserved(self.target) - allocated
        if self.share:
            left = min(left, self.share - allocated)
        return min(left // (2 * BYTES_PER_PIXEL), MOST_PIXELS)

    def draws_at_once(self, image: Tensor) -> int:
        """Return how many draws for this batch of images go through a head together."""
        return max(self.pixels_at_once() // image[:, 0].numel(), 1)

    def limited_to(self, share: int) -> Self:
        """Return this GPU with only so many bytes for the process, which then cannot crowd out other jobs."""
        assert self.memory
        torch.cuda.set_per_process_memory_fraction(min(share / self.memory, 1.0), self.target)
        return replace(self, share=share)

    def autocast(self) -> AbstractContextManager[Any]:
        # A cached cast of a weight, made while it needed no gradient, would cut that weight off from later losses.
        return torch.autocast(self.target.type, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    def place(self, module: Module) -> Module:
        """Move a module here. A user's keeps the plain memory order, which its code may count on."""
        if getattr(module, "is_user_module", False):
            return module.to(self.target)
        for part in module.modules():
            if isinstance(part, MovableEncoder):
                part.runs_on = self.beside
        return module.to(self.target, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def channels_last(self, stacked: Tensor) -> Tensor:
        """Return (batch, height, width, channels) on the device with torch's axes, and its memory as it is."""
        return stacked.to(self.target, non_blocking=True).permute(0, 3, 1, 2)

    def image(self, stacked: Tensor) -> Tensor:
        """Return a batch of uint8 pictures, or of scaled scans, as networks take it."""
        values = self.channels_last(stacked).float()
        return values if stacked.is_floating_point() else values.div_(255)

    def volume(self, scaled: np.ndarray) -> Tensor:
        """Return a (z, y, x, channels) volume as a batch of one. It stays in half precision until it is sliced."""
        return torch.from_numpy(scaled).to(self.target).movedim(3, 0)[None]

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.target) if self.is_gpu else "cpu"
        return f"{name}{f' and {self.beside}' if self.beside else ''}, {'bfloat16' if self.bfloat16 else 'float32'}"


CPU = Device(torch.device("cpu"), bfloat16=False)
