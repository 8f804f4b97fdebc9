"""Per-pixel aleatoric and epistemic uncertainty for dense prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from denseuq.engine.own_modules import sample
    from denseuq.engine.predictor import load
    from denseuq.errors import InputError
    from denseuq.tasks.in_memory import score
    from denseuq.uncertainty.maps import Maps
    from denseuq.uncertainty.samples import decompose

__all__ = ["InputError", "Maps", "decompose", "load", "sample", "score"]

# Resolved on first use, so that jobs which need no torch do not pay for importing it.
_HOMES = {
    "InputError": "errors",
    "Maps": "uncertainty.maps",
    "decompose": "uncertainty.samples",
    "load": "engine.predictor",
    "sample": "engine.own_modules",
    "score": "tasks.in_memory",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'denseuq' has no attribute {name!r}")
    return getattr(import_module(f"denseuq.{_HOMES[name]}"), name)
