"""Novelty is how far an image lies from the training images, in its encoder's features.

A patch's novelty is its mean cosine distance to the nearest few prototypes of the training patches, at the deepest
level. The image's colours then share it out among smaller cells. With few prototypes, it is the distance to the
nearest one, averaged with the neighbours'.

An image's novelty is the Mahalanobis distance of its mean features. The first of several levels sees its grain, and
the others its content. Resizing or saving an image changes its grain, so each of the two has a scale of its own, and
the larger counts.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.networks.guided_enlarging import enlarged_along_edges

Summary = dict[str, Tensor]

# Together they keep a summary under 2 MB. Both are stored in float16.
PROTOTYPE_VALUES = 700_000
DIRECTION_VALUES = 250_000
# More would cost a narrow encoder too large a share of its time.
PROTOTYPES_PER_CHANNEL = 4
MOST_DIRECTIONS = 128
ROUNDS = 4
# One prototype may lie near a new thing by chance, but several seldom do. Among few, even the second lies far away.
MOST_NEAREST = 4
PROTOTYPES_PER_NEAREST = 200
FAINTEST = 1e-6  # it keeps a variance or a centre from being zero
GAUSSIAN_PARTS = ("mean", "directions", "variances")


class Novelty(nn.Module):
    """This module measures novelty against a summary, which has a file of its own and is no part of the weights."""

    prototypes: Tensor
    scales: Tensor  # the distance of a place that counts as 1, and then those of an image

    def __init__(self, summary: Summary) -> None:
        super().__init__()
        for name, tensor in summary.items():
            self.register_buffer(name, tensor.float(), persistent=False)
        self.prototypes = F.normalize(self.prototypes)  # rounding has changed their lengths
        self._nearest = int(summary["nearest"]) if "nearest" in summary else None

    def forward(self, levels: Sequence[Tensor], image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the novelty of each cell of the images, as (batch, rows, columns), and that of each image."""
        of_cells, of_images = self.distances(levels, image)
        return of_cells / self.scales[0], (of_images / self.scales[1:]).amax(1)

    def distances(self, levels: Sequence[Tensor], image: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance of each cell, and as (batch, parts) those of each image's content and of any grain."""
        with torch.autocast(levels[0].device.type, enabled=False):
            squares = [self._mean_square(number, mean) for number, mean in enumerate(means_of(levels))]
            parts = (squares[1:], squares[:1]) if len(self.scales) > 2 else (squares,)
            return self._of_cells(levels, image), torch.stack([torch.stack(part).mean(0) for part in parts], 1).sqrt()

    def _of_cells(self, levels: Sequence[Tensor], image: Tensor) -> Tensor:
        cosines = patches_of(levels) @ self.prototypes.T
        if self._nearest is None:  # the distance to a single prototype is noisy, so the neighbours must steady it
            return F.avg_pool2d((1 - cosines.amax(-1)).clamp_min(0), 3, 1, 1, count_include_pad=False)
        distances = (1 - cosines.topk(self._nearest, sorted=False).values.mean(-1)).clamp_min(0)
        return enlarged_along_edges(distances, image)

    def _mean_square(self, level: int, features: Tensor) -> Tensor:
        """Return the mean square of each image's standardised features at one level.

        All that lies outside the leading directions shares the last variance.
        """
        mean, directions, variances = (self.get_buffer(f"{name}{level}") for name in GAUSSIAN_PARTS)
        along = (features - mean) @ directions.T
        rest = features - mean - along @ directions
        return ((along.square() / variances[:-1]).sum(1) + rest.square().sum(1) / variances[-1]) / len(mean)


def patches_of(levels: Sequence[Tensor]) -> Tensor:
    """Return the deepest features as (batch, rows, columns, channels), each of length 1."""
    return F.normalize(levels[-1].movedim(1, -1).float(), dim=-1)


def means_of(levels: Sequence[Tensor]) -> list[Tensor]:
    """Return the mean features of each level, as (batch, channels)."""
    return [level.mean((2, 3), dtype=torch.float32) for level in levels]


def summarised(patches: Tensor, means: Sequence[Tensor]) -> Summary:
    """Return a summary with scales of 1.

    `patches` are (count, channels) in a random order, and `means` hold (images, channels) for each level.
    """
    channels = patches.shape[1]
    count = min(PROTOTYPES_PER_CHANNEL * channels, PROTOTYPE_VALUES // channels)
    summary = {"prototypes": _k_means(patches, count).half(), "scales": torch.ones(3 if len(means) > 1 else 2)}
    if (nearest := min(len(summary["prototypes"]) // PROTOTYPES_PER_NEAREST, MOST_NEAREST)) > 1:
        summary["nearest"] = torch.tensor(nearest)
    rank = min(MOST_DIRECTIONS, DIRECTION_VALUES // sum(level.shape[1] for level in means))
    for number, level in enumerate(means):
        for name, tensor in zip(GAUSSIAN_PARTS, _gaussian(level, rank), strict=True):
            summary[f"{name}{number}"] = tensor
    return summary


def _k_means(patches: Tensor, count: int) -> Tensor:
    """Return `count` centres on the unit sphere. A centre that loses all its patches stays where it is."""
    centres = patches[:count]
    for _ in range(ROUNDS):
        nearest = torch.cat([(part @ centres.T).max(1).indices for part in patches.split(4096)])
        centres = F.normalize((FAINTEST * centres).index_add(0, nearest, patches), dim=1)
    return centres


def _gaussian(features: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    """Fit probabilistic PCA, and return its mean, its directions, and their variances followed by that of the rest.

    It keeps at most half as many directions as there are images, so that the rest have a variance to measure.
    """
    images, channels = features.shape
    mean = features.mean(0)
    rank = min(rank, (images - 1) // 2, channels // 2)
    _, lengths, directions = torch.linalg.svd(features - mean, full_matrices=False)
    variances = lengths.square() / images
    directions = directions[:rank]
    variances = torch.cat([variances[:rank], variances[rank:].sum(0, keepdim=True) / (channels - rank)])
    # A direction's sign is arbitrary, and would differ between machines.
    directions = directions * (directions @ torch.linspace(1, 2, channels)).sign()[:, None]
    least = FAINTEST * features.square().mean().clamp_min(FAINTEST)
    return mean, directions.half().contiguous(), variances.clamp_min(least)
