"""Seeded predictions and targets, on which torchmetrics' scores were recorded."""

import numpy as np
from scipy.special import expit, softmax

CLASSES, VOID, SHAPE = 6, 255, (3, 24, 32)


def classes_example():
    """Probabilities and class numbers. Class 4 is predicted but never true, and class 5 is neither."""
    rng = np.random.default_rng(0)
    true = rng.integers(4, size=SHAPE)
    logits = 2 * rng.normal(size=(*SHAPE, CLASSES)) + 3 * np.eye(CLASSES)[true] - 30 * np.eye(CLASSES)[5]
    return softmax(logits, -1).astype(np.float32), np.where(rng.random(SHAPE) < 0.2, VOID, true).astype(np.uint8)


def masks_example():
    """Probabilities, and targets of 0, 1 and the void. The objects are of very different sizes."""
    rng = np.random.default_rng(1)
    true = rng.random(SHAPE) < np.array([0.05, 0.3, 0.7])[:, None, None]
    p = expit(2 * rng.normal(size=SHAPE) + 4 * true - 2)
    return p.astype(np.float32), np.where(rng.random(SHAPE) < 0.2, VOID, true).astype(np.uint8)
