"""Prediction uses the same convolutions as training."""

from torch import nn


def swap_in_shortcuts(model: nn.Module) -> None:
    """Leave the model as it is."""
