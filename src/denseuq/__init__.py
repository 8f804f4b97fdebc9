"""Per-pixel aleatoric and epistemic uncertainty for dense prediction."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from denseuq.comparison import compare
    from denseuq.errors import InputError
    from denseuq.evaluation.conformalizing import conformalize
    from denseuq.evaluation.evaluator import Evaluator, score
    from denseuq.guarantees.guarantee import Guarantee
    from denseuq.predictor import Predictor, load
    from denseuq.trainer import train
    from denseuq.uncertainty.maps import Maps
    from denseuq.uncertainty.samples import decompose
    from denseuq.wrapping import sample, wrap

# ONNX Runtime reads this as it is imported. It would otherwise store an id of the machine, and send events.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = [
    "Evaluator",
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
    "Evaluator": "evaluation.evaluator",
    "Guarantee": "guarantees.guarantee",
    "InputError": "errors",
    "Maps": "uncertainty.maps",
    "Predictor": "predictor",
    "compare": "comparison",
    "conformalize": "evaluation.conformalizing",
    "decompose": "uncertainty.samples",
    "load": "predictor",
    "sample": "wrapping",
    "score": "evaluation.evaluator",
    "train": "trainer",
    "wrap": "wrapping",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'denseuq' has no attribute {name!r}")
    return getattr(import_module(f"denseuq.{_HOMES[name]}"), name)
