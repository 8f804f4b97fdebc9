"""The trunk is the part of a network that runs once per image."""

from typing import Any

import torch
from torch import Tensor, nn

from denseuq.networks.layers import normalised
from denseuq.networks.split_network import Features, RestoringEncoder


class Trunk(nn.Module):
    def __init__(self, encoder: Any, detail_stem: nn.Module | None = None) -> None:
        super().__init__()
        self.encoder = encoder
        self.detail_stem = detail_stem

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.encoder(normalised(image))

    def forward(self, image: Tensor, encoded: list[Tensor] | None = None) -> Features:
        """Return the features of (batch, 3, height, width) images in [0, 1]. `encoded` saves running the encoder."""
        if isinstance(self.encoder, RestoringEncoder):
            return self.encoder(image)
        levels = self.encode(image) if encoded is None else encoded
        # A frozen encoder's features come as float16.
        levels = [level.float() if level.dtype == torch.float16 else level for level in levels]
        detail = [] if self.detail_stem is None else self.detail_stem(normalised(image))
        return Features(levels, detail, tuple(image.shape[-2:]))
