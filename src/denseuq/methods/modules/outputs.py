"""This module finds the prediction in whatever a user's module gives, checks it, and makes it a task's channels."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from denseuq.errors import InputError
from denseuq.methods.modules.calls import named_parts, tensors_in
from denseuq.networks.layers import resized
from denseuq.tasks.objective import Objective
from denseuq.uncertainty.maps import SUM_TOLERANCE

# From whatever a module gives to its prediction or, for a regression, to (mean, variance).
Read = Callable[[Any], Tensor | tuple[Tensor, Tensor]]
# Where the models of transformers and of torchvision put their prediction.
KEYS = ("logits", "predicted_depth", "reconstruction", "out")
# An infinite logit is cut to this, so that the difference of two is a number.
LARGEST_LOGIT = 1e30


def read_output(given: object, read: Read | None, objective: Objective, images: Tensor, *, training: bool) -> Tensor:
    """Return the task's channels and then any variance's, as (batch, channels, height, width)."""
    is_regression = objective.likelihood == "gaussian"
    prediction, variance = _prediction_and_variance(select_prediction(given, read), bool(read), is_regression)
    if variance is not None and training:
        raise InputError("training cannot use a module's variance; have read give the mean alone")
    value = _as_planes(prediction, images)
    if not training:  # which has its own check for divergence
        _check_numbers(value, is_regression)
    if not is_regression:
        _warn_of_probabilities(prediction, training)
        value = value.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    output = objective.checked_module_output(value)
    if variance is not None:
        output = torch.cat([output, resized(_checked_variance(variance, output, images), output.shape)], 1)
    return output.cpu() if output.is_mps else output  # which has no float64


def select_prediction(given: object, read: Read | None) -> object:
    """Return what `read` makes of a module's output, or else the part that the usual libraries mean as prediction."""
    if read:
        return _read_with(read, given)
    # segmentation_models.pytorch adds the labels of whole images, if a model has a head for them.
    if isinstance(given, tuple | list) and [getattr(part, "ndim", None) for part in given] == [4, 2]:
        return given[0]
    parts = given._asdict() if hasattr(given, "_asdict") else named_parts(given)
    return next((parts[key] for key in KEYS if key in parts), given)


def _read_with(read: Read, given: object) -> object:
    """Call `read`. If it took the logit of each class of a softmax, return their logarithms, which are its logits."""
    try:
        result = read(given)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"read does not fit the module's output, a {type(given).__name__}: {error!r}") from error
    if not isinstance(result, Tensor) or result.ndim != 4 or result.shape[1] == 1:
        return result
    for part in tensors_in(given):
        is_softmax = part.shape == result.shape and ((part.sum(1) - 1).abs() <= SUM_TOLERANCE).all()
        if is_softmax and torch.allclose(result.float().sigmoid(), part.float(), atol=1e-2):
            return part.float().log()
    return result


def _prediction_and_variance(chosen: object, has_read: bool, is_regression: bool) -> tuple[Tensor, Tensor | None]:
    """Return the prediction, and the variance that `read` may pair it with in a regression."""
    match chosen:
        case Tensor():
            return chosen, None
        case [Tensor() as mean, Tensor() as variance] if has_read and is_regression:
            return mean, variance
    kind = type(chosen).__name__
    if has_read:
        raise InputError(f"read gives a {kind}; it must give a tensor or, for a regression, (mean, variance)")
    raise InputError(f"the module gives a {kind}; pick its prediction, as in read=lambda o: o[0]")


def _as_planes(output: Tensor, images: Tensor) -> Tensor:
    """Return an output as (batch, channels, height, width) floats, and raise if it has another shape."""
    batch = len(images)
    if output.ndim not in (3, 4) or len(output) != batch:
        expected = batch, "channels", "height", "width"
        raise InputError(f"the module must give an output shaped {expected}, not {tuple(output.shape)}")
    _warn_of_a_crop(output.shape[-2:], images.shape[-2:])
    return output.reshape(batch, -1, *output.shape[-2:]).float()


def _checked_variance(variance: Tensor, mean: Tensor, images: Tensor) -> Tensor:
    """Return the variance as planes. All images may share one, and so may all channels of the mean."""
    if variance.shape[:1] == (1,):
        variance = variance.expand(len(images), *variance.shape[1:])
    variance = _as_planes(variance, images)
    if variance.shape[1] not in (1, mean.shape[1]):
        raise InputError(f"the variance has {variance.shape[1]} channels, and the mean has {mean.shape[1]}")
    _check_numbers(variance, is_regression=True, is_variance=True)
    return variance


def _check_numbers(values: Tensor, is_regression: bool, is_variance: bool = False) -> None:
    if values.isnan().any() or (is_variance and values.min() < 0):
        raise InputError("the module gives NaN or a negative variance; exponentiate a log-variance with read=")
    if is_regression and values.isinf().any():
        raise InputError("the module gives an infinity, as an exponential does in half precision; use float32")


def _warn_of_probabilities(logits: Tensor, training: bool) -> None:
    """Warn if what should be logits looks like probabilities."""
    if training:  # untrained logits may have any range, so only the step that made them can tell
        are_probabilities = logits.grad_fn is not None and logits.grad_fn.name().startswith(("Sigmoid", "Softmax"))
    else:
        are_probabilities = bool(logits.min() >= 0 and logits.max() <= 1)
    if are_probabilities:
        warnings.warn("the logits lie between 0 and 1; if they are probabilities, pass read=torch.logit", stacklevel=2)


def _warn_of_a_crop(output: tuple[int, ...], image: tuple[int, ...]) -> None:
    """Warn if an output seems to be the image's middle. It is laid over the whole image, as a scaled copy would be."""
    margin = image[0] - output[0]
    stride = max(round(image[0] / output[0]), 1)
    is_strided = all(own in (side // stride, math.ceil(side / stride)) for side, own in zip(image, output, strict=True))
    if not is_strided and margin > 0 and margin == image[1] - output[1]:
        warnings.warn(
            f"the module gives {output[0]}x{output[1]} pixels for {image[0]}x{image[1]}, and they are stretched over "
            f"the image. If they are its middle, as with unpadded convolutions, pad the input: "
            f"nn.Sequential(nn.ReflectionPad2d({margin // 2}), module)",
            stacklevel=2,
        )
