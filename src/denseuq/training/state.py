"""All that a training carries from one step to the next."""

from dataclasses import dataclass, field

import torch

from denseuq.engine.runs import Tensors, copied, count_networks
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.model import Model


@dataclass
class TrainingState:
    model: ConfiguredModel
    optimiser: torch.optim.Optimizer
    teacher: Model | None = None  # of pseudo-labels
    step: int = 0
    epoch_sums: dict[str, float] = field(default_factory=dict)
    history: list[dict[str, float]] = field(default_factory=list)
    snapshots: Tensors = field(default_factory=dict)

    def count_step(self, losses: dict[str, float]) -> None:
        self.step += 1
        for name, value in losses.items():
            self.epoch_sums[name] = self.epoch_sums.get(name, 0) + value

    def close_epoch(self, steps: int, measured: dict[str, float]) -> dict[str, float]:
        means = {name: total / steps for name, total in self.epoch_sums.items()}
        self.history.append({"epoch": len(self.history) + 1, "step": self.step, **means, **measured})
        self.epoch_sums = {}
        return self.history[-1]

    def keep_snapshot(self) -> None:
        prefix = f"networks.{count_networks(self.snapshots)}."
        self.snapshots |= copied(self.model.networks[0].state_dict(prefix=prefix))
