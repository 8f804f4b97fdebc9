"""This module chooses images to label: those that best stand for the uncertain and novel ones, and so differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import rankdata

from denseuq.config.scans import Scans
from denseuq.engine.arithmetic import arithmetic
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.engine.slices import with_neighbours
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.novelty import means_of
from denseuq.networks.layers import shrunk
from denseuq.networks.split_network import Inputs
from denseuq.uncertainty.maps import planes_of

# Each pair of candidates is compared, so of more images only the worthiest compete.
MOST_CANDIDATES, MOST_CHOSEN = 5000, 2000
THUMBNAIL = 8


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


class Candidate(NamedTuple):
    uncertainty: float  # as `predict` ranks images for review
    novelty: float | None
    embedding: np.ndarray


@torch.no_grad()
def assess(
    model: ConfiguredModel, inputs: Inputs, device: Device, seed: int, scored_by: str = "total_mean"
) -> list[Candidate]:
    """Assess a batch. An embedding is the mean of the encoder's deepest features, or without one a thumbnail."""
    scoring, tile = model.task.scoring, model.settings.network.tile
    network = model.settings.network
    is_volume = inputs.image.ndim == 5
    flat = _middle_slice(inputs.image[0], network.scans) if is_volume else inputs.image
    size = (tile, tile) if tile else network.size or flat.shape
    with arithmetic(model, device):
        whole = Inputs(shrunk(flat, size))
        whole = model.networks[-1].with_encoding(whole)
    thumbnails = F.adaptive_avg_pool2d(flat, THUMBNAIL).flatten(1)
    embeddings = means_of(whole.encoded)[-1] if whole.encoded else thumbnails
    found = []
    for moments, embedding in zip(
        sample(model, inputs if tile or is_volume else whole, device, seed), embeddings, strict=True
    ):
        maps = scoring.with_relative_maps(moments.decompose(), model.scale_variance)
        novelty = None if maps.image_novelty is None else float(maps.image_novelty)
        found.append(Candidate(scoring.review_priority(planes_of(maps), scored_by), novelty, embedding.cpu().numpy()))
    return found


def _middle_slice(volume: torch.Tensor, scans: Scans | None) -> torch.Tensor:
    """Return the slice that stands for a volume's looks, as a batch of one."""
    stack = volume.movedim(1 + (scans.sliced_axes[0] if scans else 0), 0)
    return with_neighbours(stack, [len(stack) // 2], scans.neighbours if scans else 0)


def suggested(found: Sequence[Candidate], count: int, *, by_uncertainty: bool = True) -> list[int]:
    """Return the places in `found` of the images to label, best first."""
    uncertainty = np.array([each.uncertainty * by_uncertainty for each in found])
    novelty = np.array([each.novelty or 0 for each in found])
    return choose(worth_of(uncertainty, novelty), np.stack([each.embedding for each in found]), count)
