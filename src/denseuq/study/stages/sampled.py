"""The stages that sample a finished run note here what the tables say about it."""

import time
from collections.abc import Iterator
from typing import Any, TypeVar

from denseuq.engine.description import Description

Item = TypeVar("Item")
CURVES = ("epoch", "loss", "validation_loss")


def about_run(description: Description) -> dict[str, Any]:
    """Return what the statistics store about a run and its training."""
    history = description.history
    return {
        "run_id": description.run_id,
        "training_images": description.training_images,
        "kinds": description.settings.method.kinds,
        "last_epoch": history[-1],
        "curves": {name: [epoch[name] for epoch in history] for name in CURVES if all(name in e for e in history)},
        **({"homoscedastic": True} if description.settings.method.homoscedastic else {}),
    }


class Stopwatch:
    """A stopwatch adds up the time that an iterator takes, without that of the loop which reads it."""

    seconds = 0.0

    def over(self, items: Iterator[Item]) -> Iterator[Item]:
        started = time.perf_counter()
        for item in items:
            self.seconds += time.perf_counter() - started
            yield item
            started = time.perf_counter()
