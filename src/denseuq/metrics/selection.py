"""This module chooses images to label: those that best stand for the uncertain and novel ones, and so differ."""

import numpy as np
from scipy.stats import rankdata

# Each pair of candidates is compared, so of more images only the worthiest compete.
MOST_CANDIDATES, MOST_CHOSEN = 5000, 2000


def worth_of(uncertainty: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Return each image's worth from 0 to 1. Ranks make the two comparable, and keep one odd image from dominating."""
    return (rankdata(uncertainty) / len(uncertainty)) ** 2 * rankdata(novelty) / len(novelty)


def likeness(embeddings: np.ndarray) -> np.ndarray:
    """Return each pair's squared cosine about the mean of all, or 0 where the cosine is negative."""
    centred = embeddings - embeddings.mean(0)
    directions = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    alike = np.maximum(directions @ directions.T, 0) ** 2
    np.fill_diagonal(alike, 1)
    return alike


def choose(worth: np.ndarray, embeddings: np.ndarray, count: int) -> list[int]:
    """Return the indices of `count` images by greedy facility location, best first.

    An image is covered as far as a chosen one is like it, and each choice covers the most worth that is left.
    """
    shortlist = np.sort(np.argsort(-worth, kind="stable")[:MOST_CANDIDATES])
    alike = likeness(embeddings[shortlist])
    worth = worth[shortlist]
    covered = np.zeros(len(shortlist))
    gains = worth @ alike
    chosen = []
    for _ in range(min(count, len(shortlist))):
        best = int(gains.argmax())
        chosen.append(best)
        rows = np.flatnonzero(alike[best] > covered)
        before, after = covered[rows, None], alike[best, rows, None]
        gains -= worth[rows] @ (alike[rows].clip(before, after) - before)
        covered[rows] = after[:, 0]
        gains[best] = -np.inf
    return shortlist[chosen].tolist()
