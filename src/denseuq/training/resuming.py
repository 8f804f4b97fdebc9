"""A training's state is saved in a checkpoint on a timer, on SIGTERM or Ctrl-C, and before a deadline.

An unfinished training lies in the cache, with any teacher of pseudo-labels. Version 2 adds a checksum.
"""

import hashlib
import json
import logging
import math
import os
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from denseuq.config.run import RunSettings
from denseuq.engine.runs import Tensors, copied, count_networks
from denseuq.errors import InputError, OutOfTime, Stopped, check_format
from denseuq.files import atomic
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.model import Model
from denseuq.methods.passes import Terms

FORMAT, VERSION = "denseuq-checkpoint", 2
MOST_UNREAD_STEPS = 100
log = logging.getLogger(__name__)


@dataclass
class TrainingState:
    model: ConfiguredModel
    optimiser: torch.optim.Optimizer
    teacher: Model | None = None  # of pseudo-labels
    step: int = 0
    epoch_sums: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    snapshots: Tensors = field(default_factory=dict)
    # The latest steps' names of terms, with their values and then the gradient's norm. Reading them waits for a GPU.
    unread: list[tuple[list[str], torch.Tensor]] = field(default_factory=list)

    def count_step(self, terms: Terms, gradient_norm: torch.Tensor) -> None:
        self.step += 1
        values = torch.stack([value.float().reshape(()) for value in (*terms.values(), gradient_norm)])
        self.unread.append((list(terms), values))
        if not values.is_cuda or len(self.unread) >= MOST_UNREAD_STEPS:
            self.read_losses()

    def read_losses(self) -> None:
        """Add the latest steps' terms to the epoch's sums, and raise if one of those steps was not finite."""
        unread = self.unread
        self.unread = []
        for step, (names, values) in enumerate(unread, self.step - len(unread) + 1):
            *numbers, gradient_norm = values.tolist()
            terms = dict(zip(names, numbers, strict=True))
            if not math.isfinite(terms["loss"] + gradient_norm):
                raise diverged(self.model.settings, f"the loss or its gradient is not finite at step {step}")
            for name, value in terms.items():
                self.epoch_sums[name] = self.epoch_sums.get(name, 0) + value

    def close_epoch(self, steps: int, measured: dict[str, float]) -> dict[str, float]:
        self.read_losses()
        means = {name: total / steps for name, total in self.epoch_sums.items()}
        self.history.append({"epoch": len(self.history) + 1, "step": self.step, **means, **measured})
        self.epoch_sums = {}
        return self.history[-1]

    def keep_snapshot(self) -> None:
        prefix = f"networks.{count_networks(self.snapshots)}."
        self.snapshots |= copied(self.model.networks[0].state_dict(prefix=prefix))


def diverged(settings: RunSettings, sign: str) -> InputError:
    """Return the error for a training that shows this sign of diverging."""
    return InputError(
        f"training {settings.method_name} diverged: {sign}. "
        f"Lower training.learning_rate (now {settings.training.learning_rate:g}) or training.gradient_clip"
    )


class Callback:
    """A callback follows a training. This one does nothing."""

    def start(self, state: TrainingState) -> None:
        """Move `state` on to where any earlier attempt stopped."""

    def after_step(self, state: TrainingState) -> None: ...

    def turn_to(self, name: str, finished: TrainingState) -> None:
        """Begin a further training, which the `finished` one needs."""


def save_checkpoint(state: TrainingState, path: Path) -> None:
    """Write the state. The schedule and the random numbers follow from the step, so they are not stored."""
    state.read_losses()  # so that weights which have diverged never replace a good checkpoint
    tensors = copied(state.model.state_dict(prefix="model/"))
    tensors |= copied(state.teacher.state_dict(prefix="teacher/")) if state.teacher else {}
    tensors |= {f"snapshots/{name}": tensor for name, tensor in state.snapshots.items()}
    for name, weight in state.model.named_parameters():
        moments = state.optimiser.state.get(weight, {})
        tensors |= copied({f"optimiser/{name}/{key}": moment for key, moment in moments.items()})
    progress = {"step": state.step, "epoch_sums": state.epoch_sums, "history": state.history}
    checksum = _checksum(tensors, progress)
    header = {"format": FORMAT, "version": VERSION, "sha256": checksum, **progress}
    with atomic(path) as partial:
        try:
            save_file(tensors, partial, {"state": json.dumps(header)})
        except SafetensorError as error:
            raise InputError(f"{path}: cannot be written ({error}); free some space, and run again") from error
        # A node that loses power must not be left with the new name and no content.
        with partial.open("rb+") as file:
            os.fsync(file.fileno())


def restore_checkpoint(state: TrainingState, path: Path) -> None:
    """Bring the state to where the checkpoint was saved."""
    tensors, progress = _read(path)
    groups: dict[str, Tensors] = {}
    for key, tensor in tensors.items():
        group, _, name = key.rpartition("/")
        groups.setdefault(group, {})[name] = tensor
    state.step = progress["step"]
    state.epoch_sums = progress["epoch_sums"]
    state.history = progress["history"]
    state.snapshots = groups.get("snapshots", {})
    state.model.load_state_dict(groups["model"])
    if state.teacher:
        state.teacher.load_state_dict(groups["teacher"])
    for name, weight in state.model.named_parameters():
        for key, saved in groups.get(f"optimiser/{name}", {}).items():
            # The fused optimiser walks a weight and its moments through memory together, so their layouts must match.
            moment = saved.to(weight.device) if key == "step" else torch.empty_like(weight).copy_(saved)
            state.optimiser.state[weight][key] = moment


def _read(path: Path) -> tuple[Tensors, dict[str, Any]]:
    """Return the tensors and the progress, unless the file is damaged."""
    cure = "delete it to train from the start"
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["state"])
            tensors = {key: file.get_tensor(key).clone() for key in list(file.keys())}
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path}: damaged checkpoint ({error}); {cure}") from error
    check_format(path, header, FORMAT, VERSION)
    progress = {key: header.get(key) for key in ("step", "epoch_sums", "history")}
    if header["version"] > 1 and header.get("sha256") != _checksum(tensors, progress):
        raise InputError(f"{path}: damaged checkpoint (its checksum differs); {cure}")
    return tensors, progress


def _checksum(tensors: Tensors, progress: dict[str, Any]) -> str:
    """Hash all that a checkpoint holds, since safetensors would load damaged numbers without a word."""
    digest = hashlib.sha256(json.dumps(progress).encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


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
