"""The five maps that every method returns, and the running statistics behind them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, Self, TypeVar

import numpy as np

from denseuq.errors import InputError
from denseuq.planes import pixelwise, summed_rows

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array = TypeVar("Array", bound=Any)
Planes = Mapping[str, np.ndarray]  # `mean` and the maps, by name
# The maps of the first two are entropies, and those of the last variances.
Likelihood = Literal["bernoulli", "categorical", "gaussian"]
FEW_CLASSES = 8
# How far from 1 the probabilities of a pixel's classes may sum, as they do after rounding to half precision.
SUM_TOLERANCE = 0.02
# How far below zero a map may be that was computed as a difference.
ROUNDING = 1e-3
# The scores of whole samples depend on their number, so a study takes as many as the literature does.
SAMPLES, MOST_SAMPLES = 16, 256
FEW_SAMPLES = 8  # beside one annotator, where they are only compared with each other
# The planes that only some runs have.
OPTIONAL = ("noise", "mask", "novelty")
ALWAYS_THERE = ("mean", "total", "aleatoric", "epistemic", "latent")
STORED_SAMPLES = ("samples", "sample_bits")
SETS = ("covered", "lower", "upper")
SIDES = {2: "height, width", 3: "slices, height, width"}  # for each number of spatial axes
TINY = np.finfo(np.float32).tiny
UNNAMED = "an unnamed model"


class PredictionSource(NamedTuple):
    """What is known of the model behind one prediction, and of what the image is to that model."""

    model: str | None = None
    has_seen: bool | None = None  # in training or in calibration
    is_unfamiliar: bool | None = None
    class_names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Origin:
    """What a picture, a file or a score needs besides the maps. Each list is empty, or has an entry for each image."""

    task: Any = None  # a `Task`, which lies in a layer above
    scale: float | None = None  # the variance that counts as wholly uncertain
    window: tuple[float, float] | None = None
    images: Sequence[np.ndarray] = ()
    sources: Sequence[PredictionSource] = ()
    samples: Sequence[np.ndarray] = ()
    grids: Sequence[tuple[Any, np.ndarray | None]] = ()  # in a batch, each case's `geometry` and `valid`
    # These two describe one case, and no batch.
    geometry: Any = None  # a `Geometry`, which lies in a layer above
    valid: np.ndarray | None = None  # where the image has data, unless that is everywhere
    axes: int = 2  # in space

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.task.labels.class_names if self.task else None

    def of_rows(self, rows: Sequence[int]) -> Self:
        """Return the origin of these images of a batch."""

        def picked(entries: Sequence[Any]) -> list[Any]:
            return [entries[row] for row in rows] if entries else []

        own = replace(self, images=picked(self.images), sources=picked(self.sources), samples=picked(self.samples))
        grids = picked(self.grids)
        geometry, valid = grids[0] if len(grids) == 1 else (self.geometry, self.valid)
        return replace(own, grids=grids, geometry=geometry, valid=valid)


class _WithOrigin:
    """This base keeps the origin in a slot, so that the fields and the `vars` of maps hold nothing but planes."""

    __slots__ = ("_origin",)

    @property
    def origin(self) -> Origin:
        return getattr(self, "_origin", Origin())

    def with_origin(self, origin: Origin) -> Self:
        object.__setattr__(self, "_origin", origin)
        return self

    def __getstate__(self) -> dict[str, object]:
        return vars(self)


@dataclass(frozen=True)
class Maps(_WithOrigin, Generic[Array]):
    """A prediction and its uncertainty, for one image or for a batch.

    Each map is shaped (height, width), or for a volume (slices, height, width), after any axis of the batch. They are
    entropies in bits for masks and classes, and else variances.
    `maps[0]` gives those of a batch's first image, and a notebook shows a picture.

    Attributes:
        mean: The probability, depth or colour. Classes and colours are its last axis.
        total: The sum of `aleatoric` and `epistemic`.
        aleatoric: What the data leave open.
        epistemic: What the model does not know.
        latent: The part of `aleatoric` that a latent variable accounts for.
        noise: A noise head's own output, for the methods that have one.
        mask: For a run with two readouts, the segmentation itself. It is the better mask, and `mean` the truer
            probability.
        novelty: How far each place is from all that the training images held. It is no part of `total`, and has
            no unit: 99% of the pixels of the validation images lie below 1.
        image_novelty: One number for the whole image, which is unfamiliar above 1, as about 5% or fewer of the
            validation images are.
        relative: For depth, the map that finds wrong pixels: the total's deviation as a share of the depth.
        relative_shape: What would be left of `relative` if the image's scale were known.
        covered: With a guarantee, the set: a boolean mask, or for classes a boolean for each class on a last axis.
        lower: With a guarantee for depth or deblurring, the interval's lower end. Any colours are its last axis.
        upper: Its upper end.

    Examples:
        >>> maps = denseuq.load("runs/md").predict(["photo.png", "photo.png"])
        >>> len(maps), maps.total.shape, maps[0].total.shape
        (2, (2, 48, 48), (48, 48))
    """

    mean: Array
    total: Array
    aleatoric: Array
    epistemic: Array
    latent: Array
    noise: Array | None = None
    mask: Array | None = None
    novelty: Array | None = None
    image_novelty: Array | None = None
    relative: Array | None = None
    relative_shape: Array | None = None
    covered: Array | None = None
    lower: Array | None = None
    upper: Array | None = None

    # These four are imported by name, since every job imports this module and few of them call any.
    def draws(self, count: int = SAMPLES, seed: int = 0) -> np.ndarray:
        """Give whole and equally likely answers from any model's probabilities, for masks and classes.

        They are the level sets of `mean`: each cuts all pixels at one threshold, and their mean is `mean` again.

        Args:
            count: From 1 to 256.
            seed: It orders the answers, and for classes it pairs the thresholds of one class with another's.

        Returns:
            An array of boolean masks or class numbers, shaped (count, height, width), or for a volume
            (count, slices, height, width). A batch adds a first axis.

        Examples:
            >>> denseuq.load("runs/md").predict("photo.png").draws(16).shape
            (16, 48, 48)
        """
        return resolve_name("denseuq.io.drawing:draws")(self, count, seed)

    def plot(self, image: object = None) -> "Figure":
        """Draw the prediction, the total map, other answers, and any further map that adds something.

        Args:
            image: The image or the batch, in any form that `predict` takes. By default, the one that it was given.

        Returns:
            A Matplotlib figure, with a row for each of the first eight images.

        Examples:
            >>> denseuq.load("runs/md").predict("photo.png").plot().savefig("panel.png")
        """
        return resolve_name("denseuq.io.showing:plot")(self, image)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the maps as float32 arrays, which `numpy.load` opens. `denseuq score` reads those of one image.

        Args:
            path: A file that ends in .npz. A batch keeps its first axis.

        Examples:
            >>> denseuq.load("runs/md").predict("photo.png").save("photo.npz")
            >>> numpy.load("photo.npz")["epistemic"].shape
            (48, 48)
        """
        resolve_name("denseuq.io.arrays:save_maps")(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Maps[np.ndarray]":
        """Open the maps that `save` or `denseuq predict` wrote.

        Args:
            path: An .npz file. Another program's needs `mean` and `total`. If it has only one of `aleatoric` and
                `epistemic`, the other is the rest of `total`. With neither, all of it is aleatoric.

        Returns:
            The maps. Those that denseuq wrote are scored just as their file is.

        Examples:
            >>> denseuq.load("runs/md").predict("photo.png").save("photo.npz")
            >>> denseuq.Maps.load("photo.npz").epistemic.shape
            (48, 48)
        """
        return resolve_name("denseuq.io.arrays:load_maps")(path)

    @property
    def is_batch(self) -> bool:
        return isinstance(self.total, list) or len(getattr(self.total, "shape", ())) > self.origin.axes

    @property
    def is_unfamiliar(self) -> bool | None:
        """Return whether the one image of these maps is unlike the training images, or None if that is unknown."""
        return self.source.is_unfamiliar

    @property
    def source(self) -> PredictionSource:
        """Return what is known of the model and, for the maps of one image, of what that image is to the model."""
        sources = self.origin.sources
        known = sources[0] if sources else PredictionSource(class_names=self.origin.class_names)
        if self.is_batch:
            return PredictionSource(known.model, class_names=known.class_names)
        return known if self.image_novelty is None else known._replace(is_unfamiliar=bool(self.image_novelty > 1))

    @property
    def samples(self) -> np.ndarray | None:
        """Return the whole answers that were stored with the maps of one image."""
        return self.origin.samples[0] if self.origin.samples else None

    def __len__(self) -> int:
        if not self.is_batch:
            raise _NoBatchError("these are the maps of one image; name a map, as in maps.total")
        return len(self.total)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> "Maps[Array]":
        if not isinstance(index, Integral | slice):
            raise InputError("maps[...] picks images of a batch by their number; name a map as in maps.total")
        rows = range(len(self))[index]
        picked = Maps(**{name: plane[index] for name, plane in vars(self).items() if plane is not None})
        return picked.with_origin(self.origin.of_rows(rows if isinstance(rows, range) else [rows]))

    def _repr_png_(self) -> bytes | None:
        try:
            return self.plot()._repr_png_()  # type: ignore[attr-defined]
        except InputError:  # `decompose` takes draws of any shape
            return None


class _NoBatchError(InputError, TypeError):
    """As a TypeError, it tells NumPy and the like that the maps of one image are no sequence."""


def as_spatial_axes(given: object) -> int | None:
    """Return a caller's `spatial_axes`, or raise unless it is 2, 3 or None."""
    if given is not None and (not isinstance(given, Integral) or int(given) not in SIDES):
        raise InputError(f"spatial_axes must be 2 for images or 3 for volumes, not {given!r:.50}")
    return None if given is None else int(given)


def stacked(each: Sequence[Maps[np.ndarray]]) -> Maps[Any]:
    """Return a predictor's maps of several images as a batch. Images of different sizes give lists."""
    join = np.stack if len({maps.total.shape for maps in each}) == 1 else list
    names = [name for name, plane in vars(each[0]).items() if plane is not None]
    batch = Maps(**{name: join([getattr(maps, name) for maps in each]) for name in names})
    images = [image for maps in each for image in maps.origin.images]
    sources = [maps.source for maps in each]
    grids = [(maps.origin.geometry, maps.origin.valid) for maps in each]
    origin = replace(each[0].origin, images=images, sources=sources, grids=grids, geometry=None, valid=None)
    return batch.with_origin(origin)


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
        """Return the maps, by Eq. 13, 15, 19-20 and 35-36 for entropy, and Eq. 16-17, 21-22 and 37-39 for variance."""
        aleatoric = self.within_draws + self.between_latents
        total = aleatoric + self.between_weights
        further = {name: getattr(self, name) for name in (*OPTIONAL, "image_novelty")}
        return Maps(self.mean, total, aleatoric, self.between_weights, self.between_latents, **further)


def planes_of(planes: Maps[Array] | Moments[Array]) -> dict[str, Array]:
    """Return the prediction and each map that is there, by name."""
    others = "image_novelty", *SETS
    return {name: plane for name, plane in vars(planes).items() if plane is not None and name not in others}


def sets_of(maps: Maps[Array]) -> dict[str, Array]:
    return {name: plane for name in SETS if (plane := getattr(maps, name)) is not None}


def prediction_in(planes: Planes) -> np.ndarray:
    """Return the plane that accuracy is measured on."""
    return planes["mask" if "mask" in planes else "mean"]


def pack(planes: Maps[np.ndarray] | Moments[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the planes to store, which leaves out those that are zero and `total`, a sum of two others."""
    stored = {name: plane for name, plane in planes_of(planes).items() if name != "total"}
    return {name: plane for name, plane in stored.items() if name in ("mean", *OPTIONAL) or plane.any()}


def pack_samples(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Return whole answers to store. Masks that come in eights take one bit each."""
    are_bits = samples.dtype == bool and len(samples) % 8 == 0
    return {"sample_bits": np.packbits(samples, 0)} if are_bits else {"samples": samples}


def unpack_samples(stored: Mapping[str, np.ndarray]) -> np.ndarray | None:
    return np.unpackbits(stored["sample_bits"], 0).view(bool) if "sample_bits" in stored else stored.get("samples")


def unpack_moments(planes: Mapping[str, np.ndarray]) -> Moments[np.ndarray]:
    return Moments(**_with_zeros(planes, "within_draws", "between_latents", "between_weights"))


def unpack_maps(planes: Mapping[str, np.ndarray]) -> Maps[np.ndarray]:
    parts = _with_zeros(planes, "aleatoric", "epistemic", "latent")
    return Maps(total=parts["aleatoric"] + parts["epistemic"], **parts)


def _with_zeros(planes: Mapping[str, Any], *names: str) -> dict[str, Any]:
    mean = planes["mean"]
    size = next((planes[name].shape for name in names if name in planes), mean.shape[:2])
    return {name: planes.get(name) for name in ("mean", *OPTIONAL)} | {
        name: planes[name] if name in planes else np.zeros(size, mean.dtype) for name in names
    }


def entropy_bits(p: np.ndarray) -> np.ndarray:
    """Return the entropy of a mask's float32 probabilities."""
    q = 1 - p
    return np.abs(p * np.log2(np.maximum(p, TINY)) + q * np.log2(np.maximum(q, TINY)))


def class_entropy_bits(p: np.ndarray) -> np.ndarray:
    """Return the entropy of float32 probabilities whose last axis holds the classes."""

    def of_part(part: np.ndarray) -> np.ndarray:
        bits = np.zeros(part.shape[:-1], np.float32)
        for of_class in np.moveaxis(part, -1, 0):
            bits -= of_class * np.log2(np.maximum(of_class, TINY))
        return bits

    return pixelwise(of_part, p)


def likeliest_classes(p: np.ndarray) -> np.ndarray:
    """Return the `argmax` of probabilities over their last axis, which NumPy is slow to find among a few classes."""
    if p.shape[-1] > FEW_CLASSES:
        return p.argmax(-1)
    classes = np.zeros(p.shape[:-1], np.uint8)
    highest = p[..., 0]
    for number in range(1, p.shape[-1]):
        own = np.ascontiguousarray(p[..., number])
        np.maximum(classes, (own > highest) * np.uint8(number), out=classes)
        highest = np.maximum(highest, own)
    return classes


def probability_of(classes: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Return the probability that each pixel gives to its own one of these classes."""
    return np.take_along_axis(p, classes[..., None], -1)[..., 0]


def class_error(p: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return 1 less the probability of each pixel's true class."""
    return pixelwise(lambda part, classes: (1 - probability_of(classes, part)).clip(0), p, true)


def sums_to_one(p: np.ndarray, axis: int) -> bool:
    """Return whether the values along an axis add up to 1 everywhere, but for rounding."""

    def misses(rows: np.ndarray) -> np.ndarray:
        sums = np.einsum("ij->i", rows, dtype=np.promote_types(rows.dtype, np.float32))  # `sum` is slow on short rows
        return np.count_nonzero(~(np.abs(sums - 1) <= SUM_TOLERANCE), keepdims=True)

    return not summed_rows(misses, np.moveaxis(p, axis, -1).reshape(-1, p.shape[axis])).any()
