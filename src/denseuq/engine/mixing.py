"""The moments of tiles, of slices and of a volume's views are mixed here, so that the maps still add up."""

from collections.abc import Callable, Iterable

import numpy as np

from denseuq.engine.copying import Arrays
from denseuq.engine.tiles import Tile
from denseuq.uncertainty.maps import Likelihood, class_entropy_bits, entropy_bits

IMAGE_NOVELTY = "image_novelty"  # the one moment that is no plane
BITS = "bits"  # the entropy of `mean`, which is mixed with the moments to show what the mixing adds


def with_bits(arrays: Arrays, likelihood: Likelihood) -> Arrays:
    """Return moments that are ready to be mixed by any weighted mean."""
    return arrays if likelihood == "gaussian" else arrays | {BITS: _entropy(arrays["mean"], likelihood)}


def after_mixing(arrays: Arrays, likelihood: Likelihood, counted_as: str = "within_draws") -> Arrays:
    """Return mixed moments with the entropy that the mixing added, as part of the one that is named."""
    if BITS in arrays:
        arrays["mean"].clip(0, 1, out=arrays["mean"])
        bits = arrays.pop(BITS)
        arrays[counted_as] += np.subtract(_entropy(arrays["mean"], likelihood), bits, out=bits).clip(0, out=bits)
    return arrays


def joined(tiles: Iterable[Tile], size: tuple[int, ...], arrays_for: Callable[[Tile], Arrays]) -> Arrays:
    """Return the arrays of a batch at this size, as the weighted sums of those of its tiles."""
    whole = Arrays()
    novelties = []
    for tile in tiles:
        arrays = arrays_for(tile)
        weights = tile.weights
        is_blended = bool(weights.min() < 1)
        if IMAGE_NOVELTY in arrays:
            novelties.append(arrays.pop(IMAGE_NOVELTY))
        for name, part in arrays.items():
            further = part.shape[1 + len(size) :]
            if name not in whole:
                whole[name] = np.zeros((len(part), *size, *further), part.dtype)
            kept = part[:, *tile.inside]
            if is_blended:
                whole[name][:, *tile.kept] += kept * weights.reshape(*weights.shape, *[1] * len(further))
            else:
                whole[name][:, *tile.kept] = kept
    return whole | ({IMAGE_NOVELTY: np.mean(novelties, 0)} if novelties else {})


def _entropy(mean: np.ndarray, likelihood: Likelihood) -> np.ndarray:
    if likelihood == "bernoulli":
        return entropy_bits(mean)
    return class_entropy_bits(mean.reshape(1, -1, mean.shape[-1])).reshape(mean.shape[:-1])
