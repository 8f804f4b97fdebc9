"""A map of patches is enlarged here so that its edges follow those of the image (joint bilateral upsampling)."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from denseuq.networks.layers import constant_like, resized

MOST_CELLS = 4  # along each side of a patch
# A patch's weight falls as a Gaussian of its distance in patches, and of the root mean square difference in colour.
REACH = 0.65
COLOUR_REACH = 0.09


def guide_for(image: Tensor, patches: tuple[int, ...]) -> Tensor:
    """Return all that is needed of the images: two pixels each way for every cell of a grid of patches."""
    rows, columns = patches[-2:]
    cells = min(max(image.shape[-2] // rows // 2, 1), MOST_CELLS)
    return resized(image.float(), (2 * cells * rows, 2 * cells * columns))


def enlarged_along_edges(values: Tensor, image: Tensor) -> Tensor:
    """Return (batch, rows, columns) values for cells within the patches.

    Each cell takes a mean over the nine patches around it, in which those that are near and of its colour weigh most.
    """
    rows, columns = values.shape[-2:]
    colours = F.avg_pool2d(guide_for(image, values.shape), 2)
    cells = colours.shape[-2] // rows
    patches = F.pad(torch.cat([values[:, None], F.avg_pool2d(colours, cells)], 1), (1, 1, 1, 1), mode="replicate")
    steps = list(product(range(3), repeat=2))
    # These have the axes (batch, neighbour, channel, cell, row, column).
    around = torch.stack([patches[..., down : down + rows, right : right + columns] for down, right in steps], 1)
    around = around[:, :, :, None]
    own = F.pixel_unshuffle(colours, cells).unflatten(1, (1, -1, cells**2))
    unlike = (own - around[:, :, 1:]).square().mean(2)

    places = list(product([1 + (cell + 0.5) / cells - 0.5 for cell in range(cells)], repeat=2))
    apart = constant_like(unlike, [[(y - down) ** 2 + (x - right) ** 2 for y, x in places] for down, right in steps])
    weights = (unlike / (-2 * COLOUR_REACH**2) + apart[..., None, None] / (-2 * REACH**2)).softmax(1)
    return F.pixel_shuffle((weights * around[:, :, 0]).sum(1), cells)[:, 0]
