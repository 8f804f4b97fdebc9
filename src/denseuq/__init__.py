"""Per-pixel aleatoric and epistemic uncertainty for dense prediction."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from denseuq.api.comparison import compare
    from denseuq.api.predictor import Predictor, load
    from denseuq.api.training import train
    from denseuq.api.wrapping import sample, wrap
    from denseuq.errors import InputError
    from denseuq.tasks.guarantee import Guarantee
    from denseuq.tasks.in_memory import conformalize, score
    from denseuq.uncertainty.maps import Maps
    from denseuq.uncertainty.samples import decompose

# ONNX Runtime reads this as it is imported. It would otherwise store an id of the machine, and send events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "Guarantee",
    "InputError",
    "Maps",
    "Predictor",
    "compare",
    "conformalize",
    "decompose",
    "load",
    "sample",
    "score",
    "train",
    "wrap",
]

# Resolved on first use, so that jobs which need no torch do not pay for importing it.
_HOMES = {
    "Guarantee": "tasks.guarantee",
    "InputError": "errors",
    "Maps": "uncertainty.maps",
    "Predictor": "api.predictor",
    "compare": "api.comparison",
    "conformalize": "tasks.in_memory",
    "decompose": "uncertainty.samples",
    "load": "api.predictor",
    "sample": "api.wrapping",
    "score": "tasks.in_memory",
    "train": "api.training",
    "wrap": "api.wrapping",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'denseuq' has no attribute {name!r}")
    return getattr(import_module(f"denseuq.{_HOMES[name]}"), name)
