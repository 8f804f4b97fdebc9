"""The five maps that every method returns, and the running statistics behind them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)
Planes = Mapping[str, np.ndarray]  # `mean` and the maps, by name
# The maps of the first two are entropies, and those of the last variances.
Likelihood = Literal["bernoulli", "categorical", "gaussian"]
# How far from 1 the probabilities of a pixel's classes may sum, as they do after rounding to half precision.
SUM_TOLERANCE = 0.02
# The scores of whole samples depend on their number, so a study takes as many as the literature does.
SAMPLES, MOST_SAMPLES = 16, 256
# The planes that only some runs have.
OPTIONAL = ("noise", "mask", "novelty")


@dataclass(frozen=True)
class Maps(Generic[Array]):
    """total = aleatoric + epistemic, and `latent` is a part of `aleatoric`. Entropies are in bits."""

    mean: Array
    total: Array
    aleatoric: Array
    epistemic: Array
    latent: Array
    noise: Array | None = None  # a noise head's own output, for the methods that have one
    # For a run with two readouts: the segmentation itself. It is the better mask, and `mean` the true probability.
    mask: Array | None = None
    # How far each place is from all that the training images held. It is no part of `total`, and has no unit:
    # 99% of the pixels of the validation images lie below 1.
    novelty: Array | None = None
    # One number for the whole image, which is unfamiliar above 1, as 5% of the validation images are.
    image_novelty: Array | None = None
    # For depth, the map that finds wrong pixels: the total's deviation as a share of the depth.
    relative: Array | None = None
    relative_shape: Array | None = None  # what would be left of it if the image's scale were known


@dataclass(frozen=True)
class Moments(Generic[Array]):
    """What is left of any number of draws.

    The spreads are held apart, since a faint one would drown in the rounding of a difference of totals.
    """

    mean: Array
    within_draws: Array  # mean_wz H(p_wz), or mean_wz sigma^2
    between_latents: Array  # mean_w (H(p_w) - mean_z H(p_wz)), or mean_w Var_z mu
    between_weights: Array  # H(p) - mean_w H(p_w), or Var_w (mean_z mu)
    noise: Array | None = None
    mask: Array | None = None
    novelty: Array | None = None
    image_novelty: Array | None = None

    def decompose(self) -> Maps[Array]:
        """Eq. 13, 15, 19-20 and 35-36 for entropy; Eq. 16-17, 21-22 and 37-39 for variance."""
        aleatoric = self.within_draws + self.between_latents
        total = aleatoric + self.between_weights
        further = {name: getattr(self, name) for name in (*OPTIONAL, "image_novelty")}
        return Maps(self.mean, total, aleatoric, self.between_weights, self.between_latents, **further)


def planes_of(planes: Maps[Array] | Moments[Array]) -> dict[str, Array]:
    return {name: plane for name, plane in vars(planes).items() if plane is not None and name != "image_novelty"}


def prediction_in(planes: Planes) -> np.ndarray:
    """What accuracy is measured on."""
    return planes.get("mask", planes["mean"])


def pack(planes: Maps[np.ndarray] | Moments[np.ndarray]) -> dict[str, np.ndarray]:
    """For storage: without the planes that are zero, and without `total`, which is a sum of two others."""
    stored = {name: plane for name, plane in planes_of(planes).items() if name != "total"}
    return {name: plane for name, plane in stored.items() if name in ("mean", *OPTIONAL) or plane.any()}


def unpack_moments(planes: Mapping[str, np.ndarray]) -> Moments[np.ndarray]:
    return Moments(**_with_zeros(planes, "within_draws", "between_latents", "between_weights"))


def unpack_maps(planes: Mapping[str, np.ndarray]) -> Maps[np.ndarray]:
    parts = _with_zeros(planes, "aleatoric", "epistemic", "latent")
    return Maps(total=parts["aleatoric"] + parts["epistemic"], **parts)


def _with_zeros(planes: Mapping[str, Any], *names: str) -> dict[str, Any]:
    mean = planes["mean"]
    return {name: planes.get(name) for name in ("mean", *OPTIONAL)} | {
        name: planes[name] if name in planes else np.zeros(mean.shape[:2], mean.dtype) for name in names
    }


def entropy_bits(p: np.ndarray) -> np.ndarray:
    """H(p) of float32 probabilities."""
    q, tiny = 1 - p, np.finfo(np.float32).tiny
    return np.abs(p * np.log2(np.maximum(p, tiny)) + q * np.log2(np.maximum(q, tiny)))


def class_entropy_bits(p: np.ndarray) -> np.ndarray:
    """H(p) of (height, width, classes) float32 probabilities. One class at a time, to spare memory."""
    bits, tiny = np.zeros(p.shape[:2], np.float32), np.finfo(np.float32).tiny
    for of_class in np.moveaxis(p, 2, 0):
        bits -= of_class * np.log2(np.maximum(of_class, tiny))
    return bits


def sums_to_one(p: np.ndarray, axis: int) -> bool:
    return bool((np.abs(p.sum(axis) - 1) <= SUM_TOLERANCE).all())
