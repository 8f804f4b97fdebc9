"""One learnt noise level for every pixel of every image. A noise head is only worth what it gains over this."""

import torch
from torch import Tensor, nn

# Adam moves one weight by about the learning rate a step, and a head's output by many times that.
GAIN = 20


class ConstantLevel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.raw = nn.Parameter(torch.zeros(()))

    def forward(self, output: Tensor) -> Tensor:
        """In place of a head's channel."""
        return (GAIN * self.raw).expand(len(output), 1, *output.shape[2:])
