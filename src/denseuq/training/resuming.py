"""Keeping a training resumable: a checkpoint on a timer, on SIGTERM or Ctrl-C, and before a deadline."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from denseuq.errors import OutOfTime, Stopped
from denseuq.training.checkpoints import Callback, TrainingState, restore_checkpoint, save_checkpoint

log = logging.getLogger(__name__)


class Resumable(Callback):
    """The callback that saves a training. As a context manager on the main thread, it takes over the two signals."""

    def __init__(
        self,
        checkpoint: Path,
        every_seconds: float,
        deadline: float = math.inf,
        on_epoch: Callable[[list[dict[str, float]]], None] = lambda history: None,
    ) -> None:
        self.checkpoint = checkpoint
        self.every_seconds = every_seconds
        self.deadline = deadline
        self.on_epoch = on_epoch
        self.resumed_at: int | None = None
        self._signalled = False
        self._first = checkpoint

    def __enter__(self) -> Self:
        may_take_signals = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGTERM, signal.SIGINT) if may_take_signals else ()
        self._handlers = {number: signal.signal(number, self._note) for number in numbers}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _note(self, *_: Any) -> None:
        # Only a flag: the signal can come twice, and in the middle of a step.
        self._signalled = True

    def start(self, state: TrainingState) -> None:
        if self.checkpoint.exists():
            restore_checkpoint(state, self.checkpoint)
            self.resumed_at = state.step
            log.info("resumed at step %d", state.step)
        self._saved = time.monotonic()
        self.on_epoch(state.history)

    def turn_to(self, name: str, finished: TrainingState) -> None:
        """Save a finished training, and go on to a further one, whose epochs are not the run's."""
        save_checkpoint(finished, self.checkpoint)
        self.checkpoint = self._first.with_stem(f"{self._first.stem}-{name}")
        self.on_epoch = lambda history: None

    def after_step(self, state: TrainingState) -> None:
        if state.history and state.history[-1]["step"] == state.step:
            self.on_epoch(state.history)
        stop = Stopped if self._signalled else OutOfTime if time.monotonic() > self.deadline else None
        if stop or time.monotonic() - self._saved >= self.every_seconds:
            save_checkpoint(state, self.checkpoint)
            self._saved = time.monotonic()
        if stop:
            raise stop(f"stopped after step {state.step} and saved; the next attempt carries on from there")
