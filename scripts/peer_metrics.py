"""Time the seven accuracy scores of masks: python scripts/peer_metrics.py {denseuq,pysodmetrics} PREDICTIONS MASKS

PySODMetrics needs an environment of its own, so run it once with each Python. Reading the files is not timed.
"""

import sys
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

Pairs = list[tuple[np.ndarray, np.ndarray]]


def denseuq(pairs: Pairs) -> float:
    from denseuq.metrics.masks import accuracy

    return np.mean([accuracy(grey, mask > 128)["weighted_f"] for grey, mask in pairs])


def pysodmetrics(pairs: Pairs) -> float:
    import py_sod_metrics as peer

    warnings.simplefilter("ignore")
    metrics = [peer.MAE(), peer.Fmeasure(), peer.Smeasure(), peer.Emeasure(), peer.WeightedFmeasure()]
    for grey, mask in pairs:
        for metric in metrics:
            metric.step(grey, mask)
    return metrics[-1].get_results()["wfm"]


if __name__ == "__main__":
    score, predictions, masks = (
        {"denseuq": denseuq, "pysodmetrics": pysodmetrics}[sys.argv[1]],
        *map(Path, sys.argv[2:]),
    )
    files = [(path, predictions / path.name) for path in sorted(masks.glob("*.png"))]
    pairs = [tuple(np.asarray(Image.open(path).convert("L")) for path in pair[::-1]) for pair in files]
    seconds = []
    for _ in range(5):
        started = time.perf_counter()
        weighted_f = score(pairs)
        seconds.append(time.perf_counter() - started)
    print(f"{1000 * median(seconds) / len(pairs):.2f} ms per image on {len(pairs)} images; weighted F {weighted_f:.7f}")
