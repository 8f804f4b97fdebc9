"""What a trained model can tell of an image that has no label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from denseuq.engine.arithmetic import arithmetic
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.novelty import means_of
from denseuq.metrics.selection import choose, worth_of
from denseuq.networks.layers import shrunk
from denseuq.networks.split_network import Inputs
from denseuq.uncertainty.maps import planes_of

THUMBNAIL = 8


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
    with arithmetic(model, device):
        whole = Inputs(shrunk(inputs.image, (tile, tile))) if tile else inputs
        whole = model.networks[-1].with_encoding(whole)
    thumbnails = F.adaptive_avg_pool2d(inputs.image, THUMBNAIL).flatten(1)
    embeddings = means_of(whole.encoded)[-1] if whole.encoded else thumbnails
    found = []
    for moments, embedding in zip(sample(model, inputs if tile else whole, device, seed), embeddings, strict=True):
        maps = scoring.with_relative_maps(moments.decompose(), model.scale_variance)
        novelty = None if maps.image_novelty is None else float(maps.image_novelty)
        found.append(Candidate(scoring.review_priority(planes_of(maps), scored_by), novelty, embedding.cpu().numpy()))
    return found


def suggested(found: Sequence[Candidate], count: int, *, by_uncertainty: bool = True) -> list[int]:
    """Return the places in `found` of the images to label, best first."""
    uncertainty = np.array([each.uncertainty * by_uncertainty for each in found])
    novelty = np.array([each.novelty or 0 for each in found])
    return choose(worth_of(uncertainty, novelty), np.stack([each.embedding for each in found]), count)
