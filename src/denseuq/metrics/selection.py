"""Choosing images to label: those that best stand for the uncertain and novel ones, and so differ from each other."""

import numpy as np
from scipy.stats import rankdata

# Each pair of candidates is compared, so of more images only the worthiest compete.
MOST_CANDIDATES, MOST_CHOSEN = 5000, 2000


def worth_of(uncertainty: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """From 0 to 1. Ranks make the two comparable, and keep one odd image from outweighing the rest."""
    return (rankdata(uncertainty) / len(uncertainty)) ** 2 * rankdata(novelty) / len(novelty)


def likeness(embeddings: np.ndarray) -> np.ndarray:
    """Of each pair: the squared cosine about the mean of all, or 0 where the cosine is negative."""
    centred = embeddings - embeddings.mean(0)
    directions = centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), np.finfo(np.float32).tiny)
    alike = np.maximum(directions @ directions.T, 0) ** 2
    np.fill_diagonal(alike, 1)
    return alike


def choose(worth: np.ndarray, embeddings: np.ndarray, count: int) -> list[int]:
    """Greedy facility location, best first. An image is covered as far as a chosen one is like it, and each
    choice covers the most worth that is still uncovered.
    """
    shortlist = np.sort(np.argsort(-worth, kind="stable")[:MOST_CANDIDATES])
    alike, worth = likeness(embeddings[shortlist]), worth[shortlist]
    covered, gains, chosen = np.zeros(len(shortlist)), worth @ alike, []
    for _ in range(min(count, len(shortlist))):
        chosen.append(best := int(gains.argmax()))
        rows = np.flatnonzero(alike[best] > covered)
        before, after = covered[rows, None], alike[best, rows, None]
        gains -= worth[rows] @ (alike[rows].clip(before, after) - before)
        covered[rows], gains[best] = after[:, 0], -np.inf
    return shortlist[chosen].tolist()
