"""Fit a threshold beside MAPIE on the same arrays, and measure how memory grows with the number of images.

Usage: python scripts/peer_guarantee.py FOLDER, where FOLDER holds predictions/ and targets/ of 8-bit PNG files.
It needs `pip install mapie`.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from mapie.risk_control import SemanticSegmentationController
from PIL import Image

import denseuq

ALPHAS = (0.05, 0.1, 0.2)
WITH_PEAK_MEMORY = Path(__file__).absolute().with_name("with_peak_memory.py")

Pairs = list[tuple[np.ndarray, np.ndarray]]


def mapie_thresholds(pairs: Pairs) -> list[float]:
    """Give MAPIE one image at a time, since it copies each pixel for each of its 100 thresholds."""
    controller = SemanticSegmentationController(lambda p: p, method="crc", target_level=[1 - a for a in ALPHAS])
    for probabilities, mask in pairs:
        controller.compute_risks(probabilities[None, None], mask.reshape(1, -1).astype(int))
    return controller.compute_best_predict_param().best_predict_param.tolist()


def our_threshold(pairs: Pairs, alpha: float) -> float | None:
    maps = ((denseuq.decompose(probabilities[None], draw_axes=1), mask) for probabilities, mask in pairs)
    return denseuq.conformalize(maps, task="binary", alpha=alpha).threshold


def peak_megabytes(folder: Path, copies: int) -> float:
    with tempfile.TemporaryDirectory() as place:
        for side in "predictions", "targets":
            Path(place, side).mkdir()
            for file in (folder / side).iterdir():
                for copy in range(copies):
                    Path(place, side, f"{copy}-{file.name}").symlink_to(file.resolve())
        arguments = ["conformalize", "predictions", "targets", "--task", "binary", "--alpha", "0.1", "--out", "g.json"]
        done = subprocess.run(
            [sys.executable, WITH_PEAK_MEMORY, *arguments], cwd=place, capture_output=True, check=True
        )
    return int(done.stdout.split()[-1]) / 1024


def main(folder: Path) -> None:
    pairs = []
    for file in sorted((folder / "predictions").iterdir()):
        prediction, mask = (np.array(Image.open(each).convert("L")) for each in (file, folder / "targets" / file.name))
        pairs.append((prediction / np.float32(255), mask > 128))
    ours = [our_threshold(pairs, alpha) for alpha in ALPHAS]
    started = time.perf_counter()
    our_threshold(pairs, ALPHAS[0])
    between = time.perf_counter()
    theirs = mapie_thresholds(pairs)
    our_seconds = between - started
    their_seconds = time.perf_counter() - between
    print(f"{len(pairs)} images, alphas {ALPHAS}: our thresholds {ours}, MAPIE's {theirs}")
    print(f"ours {our_seconds:.2f} s, MAPIE {their_seconds:.1f} s, ratio {their_seconds / our_seconds:.0f}")
    few, many = (peak_megabytes(folder, copies) for copies in (1, 10))
    print(f"peak memory: {few:.0f} MB, and {many:.0f} MB for ten times as many images")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
