"""Maps from an array of draws that a user already has."""

import warnings
from numbers import Integral
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from denseuq.errors import InputError, unknown
from denseuq.uncertainty.decomposition import Draw, accumulate_moments
from denseuq.uncertainty.maps import SUM_TOLERANCE, Likelihood, Maps, Origin, as_spatial_axes, planes_of

VALUES_IN_A_PART = 2**17
MEASURES = ("entropy", "variance")


def decompose(
    samples: Tensor | ArrayLike,
    measure: Literal["entropy", "variance"] = "entropy",
    noise: Tensor | ArrayLike | None = None,
    *,
    class_axis: int | None = None,
    draw_axes: int | None = None,
    spatial_axes: int | None = None,
) -> Maps[Any]:
    """Split the uncertainty of `samples` into its parts.

    Args:
        samples: Shaped (weight draws, latent draws, ...). They are probabilities for `measure="entropy"`, and
            predicted means for `"variance"`.
        measure: Entropies are in bits.
        noise: The predicted variances around the means, in any shape that broadcasts to `samples`.
        class_axis: The axis of `samples` that holds a softmax. Without it, each value is a foreground's probability.
        draw_axes: 1 for samples shaped (draws, ...), such as those of dropout or of an ensemble. By default 2.
        spatial_axes: 3 for volumes, or 2 for images. Three axes after the class axis are a volume's by default, and so
            are the last three of a batch. Any other three are a batch of images.

    Returns:
        Maps without the axes of draws. Only `mean` keeps the class axis. Tensors give tensors and anything else
        NumPy arrays, in float64 for float64 input and else in float32.

    Examples:
        >>> maps = denseuq.decompose([[0.1, 0.5], [0.9, 0.5]], draw_axes=1)  # two draws of two pixels
        >>> maps.total.tolist(), maps.epistemic.round(3).tolist()
        ([1.0, 1.0], [0.531, 0.0])
    """
    if not isinstance(measure, str) or measure not in MEASURES:
        raise unknown("measure", str(measure), MEASURES)
    axes = as_spatial_axes(spatial_axes)
    values = _as_tensor(samples, "samples")
    is_stated = draw_axes is not None
    draw_axes = 2 if draw_axes is None else draw_axes
    _check_axes(values, measure, class_axis, draw_axes)
    if not is_stated and _is_a_batch_of_draws(values):
        warnings.warn(
            f"the second axis of samples, shaped {tuple(values.shape)}, is being read as latent draws, but it seems "
            "to hold different images or classes; pass draw_axes=1 if so, and draw_axes=2 if not",
            stacklevel=2,
        )
    if measure == "entropy":
        _check_probabilities(values, class_axis)
    variances = None if noise is None else _checked_noise(noise, values, measure)
    dtype = torch.float64 if values.dtype == torch.float64 else torch.float32
    likelihood: Likelihood = "bernoulli" if measure == "entropy" else "gaussian"
    if class_axis is not None:
        class_axis, likelihood = class_axis % values.ndim - values.ndim, "categorical"  # counted from the end
        values = values.movedim(class_axis, -1)
    if draw_axes == 1:
        values = values[:, None]
        variances = None if variances is None else variances[:, None]
    mean, *spreads = _decomposed_in_parts(values, variances, likelihood, dtype)
    mean = mean if class_axis is None else mean.movedim(-1, class_axis)
    planes = [mean, *spreads]
    maps: Maps[Any] = Maps(*(planes if isinstance(samples, Tensor) else [plane.numpy() for plane in planes]))
    is_a_volume = measure == "entropy" and _holds_volumes(mean.shape, class_axis)
    return maps.with_origin(Origin(axes=axes or (3 if is_a_volume else 2)))


def _decomposed_in_parts(
    values: Tensor, variances: Tensor | None, likelihood: Likelihood, dtype: torch.dtype
) -> list[Tensor]:
    """Return the planes of samples with two axes of draws. A CPU is fastest on parts that stay in its cache."""
    sides = values.shape[2 : -1 if likelihood == "categorical" else None]
    one_draw = values[0, 0].numel()
    if one_draw <= VALUES_IN_A_PART or not sides or not values.is_cpu:
        return [plane.to(dtype, copy=True) for plane in _decomposed(values, variances, likelihood)]
    axis = sides.index(max(sides))
    step = max(VALUES_IN_A_PART * sides[axis] // one_draw, 1)
    parts = values.split(step, 2 + axis)
    of_noise = [None] * len(parts) if variances is None else variances.split(step, 2 + axis)
    each = (
        [plane.to(dtype) for plane in _decomposed(part, noise, likelihood)]
        for part, noise in zip(parts, of_noise, strict=True)
    )
    return [torch.cat(planes, axis) for planes in zip(*each, strict=True)]


def _decomposed(values: Tensor, variances: Tensor | None, likelihood: Likelihood) -> list[Tensor]:
    draws = (
        (Draw(value, None if variances is None else variances[w, z]) for z, value in enumerate(row))
        for w, row in enumerate(values)
    )
    return list(planes_of(accumulate_moments(draws, likelihood).decompose()).values())


def _holds_volumes(shape: tuple[int, ...], class_axis: int | None) -> bool:
    """Return whether probabilities of this shape can be no image and no batch of them. The axis counts from the end."""
    if len(shape) != 4:
        return len(shape) == 5
    return 1 not in (shape[1], shape[3]) if class_axis is None else class_axis == -4


def _as_tensor(values: Tensor | ArrayLike, name: str) -> Tensor:
    # torch shares memory only with arrays that are writeable and have no negative strides.
    try:
        tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.require(values, None, ("C", "W")))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must be one array or tensor of numbers; stack a list of draws first") from None
    if tensor.is_complex():
        raise InputError(f"{name} must hold real numbers")
    if tensor.is_floating_point() and tensor.numel() and not torch.stack(tensor.detach().aminmax()).isfinite().all():
        raise InputError(f"{name} holds NaN or infinite values")
    return tensor


def _check_axes(values: Tensor, measure: str, class_axis: int | None, draw_axes: int) -> None:
    if not isinstance(draw_axes, Integral) or draw_axes not in (1, 2):
        raise InputError(f"draw_axes must be 1, or 2 for weight draws and latent draws; got {draw_axes!r}")
    if values.ndim < draw_axes or 0 in values.shape[:draw_axes]:
        raise InputError(
            f"samples must be shaped (weight draws, latent draws, ...), not {tuple(values.shape)}; "
            "for dropout or ensemble draws alone, pass draw_axes=1"
        )
    if class_axis is None:
        return
    if measure != "entropy":
        raise InputError('class_axis applies only to measure="entropy"')
    after_the_draws = (*range(draw_axes, values.ndim), *range(draw_axes - values.ndim, 0))
    if not isinstance(class_axis, Integral) or class_axis not in after_the_draws:
        raise InputError(
            f"class_axis={class_axis!r} must be an axis of samples, shaped {tuple(values.shape)}, "
            f"after the first {draw_axes}, which hold the draws; if only the first does, pass draw_axes=1"
        )


def _is_a_batch_of_draws(values: Tensor) -> bool:
    """Draws for one image are alike, whichever axis they lie along. Different images are not."""
    if values.ndim < 4 or min(values.shape[:2]) < 2 or values[0, 0].numel() < 2:
        return False
    first = values[:2, :8].flatten(2).float()
    pattern = first.var(2).mean()
    along_first, along_second = (first.diff(dim=axis).square().mean() / 2 for axis in (0, 1))
    return bool(along_second > pattern / 2 and along_second > 4 * along_first)


def _sums_to_one(values: Tensor, axis: int) -> bool:
    return bool(((values.sum(axis, dtype=torch.float32) - 1).abs() <= SUM_TOLERANCE).all())


def _check_probabilities(values: Tensor, class_axis: int | None) -> None:
    if values.numel() and (values.min() < 0 or values.max() > 1):
        squashing = "sigmoid" if class_axis is None else "softmax"
        raise InputError(f"samples must be probabilities between 0 and 1; apply a {squashing} to logits first")
    if class_axis is not None and not _sums_to_one(values, class_axis):
        raise InputError(f"samples do not sum to 1 along class_axis={class_axis}; check the axis, and apply a softmax")
    if class_axis is None and (axis := _softmax_axis(values)):
        warnings.warn(
            f"samples sum to 1 along axis {axis}, as a softmax does, but each value is being read as a foreground's "
            f"probability; pass class_axis={axis}" + " and draw_axes=1" * (axis == 1),
            stacklevel=3,
        )


def _softmax_axis(values: Tensor) -> int | None:
    """Return the axis along which the values sum to 1, unless so few pairs could well do so by chance."""
    for axis in reversed(range(1, values.ndim if values.numel() else 0)):
        length = values.shape[axis]
        telling = length > 2 or (length == 2 and values.numel() >= 16 and bool((values != 0.5).any()))
        if telling and _sums_to_one(values[:1], axis) and _sums_to_one(values, axis):
            return axis
    return None


def _checked_noise(noise: Tensor | ArrayLike, values: Tensor, measure: str) -> Tensor:
    if measure != "variance":
        raise InputError('noise applies only to measure="variance"')
    variances = _as_tensor(noise, "noise").to(values.device)
    if (variances < 0).any():
        raise InputError("noise must hold variances, which are not negative; exponentiate log-variances first")
    try:
        return variances.broadcast_to(values.shape)
    except RuntimeError:
        raise InputError(
            f"noise, shaped {tuple(variances.shape)}, does not fit samples shaped {tuple(values.shape)}"
        ) from None
