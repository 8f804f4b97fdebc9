"""Time Dice and ECE over 1,000 masks, beside torchmetrics: python scripts/peer_evaluator.py [SIDE]

It needs `pip install torchmetrics`. Each rival gets the same batches in turn, and making them is not timed.
"""

import sys
import time
from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor
from torchmetrics.classification import BinaryCalibrationError, BinaryF1Score

import denseuq

MASKS, BATCH_SIZE, BINS = 1000, 8, 15


class Peer:
    """The same two scores in torchmetrics, with the interface of an `Evaluator`."""

    def __init__(self, dtype: torch.dtype, *, checks: bool) -> None:
        self.dtype = dtype
        self.dice = BinaryF1Score(multidim_average="samplewise", zero_division=1, validate_args=checks)
        self.ece = BinaryCalibrationError(BINS, validate_args=checks)

    def update(self, probabilities: Tensor, masks: Tensor) -> None:
        self.dice.update(probabilities, masks)
        self.ece.update(probabilities.to(self.dtype), masks)

    def compute(self) -> dict[str, float]:
        return {"dice": self.dice.compute().mean().item(), "ece": self.ece.compute().item()}


def batches(side: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield smooth random shapes, with probabilities that follow them roughly."""
    generator = torch.Generator().manual_seed(0)
    for _ in range(MASKS // BATCH_SIZE):
        shapes, errors = F.interpolate(torch.randn(2, BATCH_SIZE, 6, 6, generator=generator), side, mode="bicubic")
        yield (6 * shapes + 2 * errors - 3).sigmoid(), (shapes > 0.5).long()


def main(side: int) -> None:
    rivals = {
        "denseuq": denseuq.Evaluator("binary", scores=["dice", "ece"]),
        "torchmetrics": Peer(torch.float32, checks=True),
        "torchmetrics, unchecked": Peer(torch.float32, checks=False),
        # Its sums in float32 stop growing at 2^24 pixels in a bin, which makes its ECE wrong.
        "torchmetrics, unchecked, in float64": Peer(torch.float64, checks=False),
    }
    seconds = dict.fromkeys(rivals, 0.0)
    for batch in batches(side):
        for name, rival in rivals.items():
            started = time.perf_counter()
            rival.update(*batch)
            seconds[name] += time.perf_counter() - started
    for name, rival in rivals.items():
        started = time.perf_counter()
        scores = rival.compute()
        seconds[name] += time.perf_counter() - started
        print(f"{name}: {seconds[name]:.2f} s, Dice {scores['dice']:.6f}, ECE {scores['ece']:.6f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 256)
