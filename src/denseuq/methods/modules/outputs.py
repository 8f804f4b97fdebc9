"""This module finds the prediction in whatever a user's module gives, checks it, and makes it a task's channels."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from denseuq.errors import InputError
from denseuq.methods.modules.calls import named_parts, tensors_in
from denseuq.networks.layers import resized
from denseuq.tasks.objective import Objective
from denseuq.uncertainty.maps import SUM_TOLERANCE

# From whatever a module gives to its prediction or, for a regression, to (mean, variance).
Read = Callable[[Any], Tensor | tuple[Tensor, Tensor]]
# Where the models of transformers and of torchvision put their prediction.
KEYS = ("logits", "predicted_depth", "reconstruction", "out")
# Where the models that predict a set of masks put the class of each, and the mask: Mask2Former's kin, and DETR.
QUERY_KEYS = (("class_queries_logits", "masks_queries_logits"), ("logits", "pred_masks"))
SMALLEST_SCORE = 1e-30
# An infinite logit is cut to this, so that the difference of two is a number.
LARGEST_LOGIT = 1e30
STRIDES = (2, 4, 8, 16, 32)


def check_gives_metres(module: nn.Module) -> None:
    """Raise if the module holds a model of transformers whose depth is not known to be in metres."""
    for layer in module.modules():
        config = getattr(layer, "config", None)
        kind = getattr(config, "model_type", None)
        if getattr(config, "depth_estimation_type", None) == "relative" or kind == "depth_pro":
            cause = "gives inverse depth, which is large for what is near and has no known scale"
        elif kind == "dpt" and getattr(config, "name_or_path", None):
            cause = "does not state its unit, and most of its published weights give inverse depth"
        else:
            continue
        raise InputError(
            f"{type(layer).__name__} {cause}, and depth needs metres. Turn it into metres, as in "
            "read=lambda o: 1 / (scale * o.predicted_depth + shift), or save its output for denseuq score --align. "
            "If it was trained to give metres, say so with a read that only picks them, as in "
            "read=lambda o: o.predicted_depth"
        )


def read_output(
    given: object,
    images: Tensor,
    training: bool,
    *,
    objective: Objective,
    read: Read | None,
    align_corners: bool | None,
    trained_with_read: bool,
) -> Tensor:
    """Return the task's channels and then any variance's, as (batch, channels, height, width)."""
    is_regression = objective.likelihood == "gaussian"
    prediction, variance = _prediction_and_variance(select_prediction(given, read), bool(read), is_regression)
    if variance is not None and training:
        raise InputError("training cannot use a module's variance; have read give the mean alone")
    value = _as_planes(prediction, images)
    if not training:  # which has its own check for divergence
        _check_numbers(value, is_regression)
    if not is_regression:
        if read and not trained_with_read:  # our training makes a softmax of whatever `read` gives
            _check_classes_exclude_each_other(prediction, given)
        _warn_of_probabilities(prediction, training)
        value = value.clamp(-LARGEST_LOGIT, LARGEST_LOGIT)
    output = _aligned(objective.checked_module_output(value), images, align_corners)
    if variance is not None:
        variance = _aligned(_checked_variance(variance, output, images), images, align_corners)
        output = torch.cat([output, resized(variance, output.shape)], 1)
    return output.cpu() if output.is_mps else output  # which has no float64


def select_prediction(given: object, read: Read | None) -> object:
    """Return what `read` makes of a module's output, or else the part that the usual libraries mean as prediction."""
    if read:
        return _read_with(read, given)
    # segmentation_models.pytorch adds the labels of whole images, if a model has a head for them.
    if isinstance(given, tuple | list) and [getattr(part, "ndim", None) for part in given] == [4, 2]:
        return given[0]
    parts = given._asdict() if hasattr(given, "_asdict") else named_parts(given)
    for keys in QUERY_KEYS:
        classes, masks = map(parts.get, keys)
        if isinstance(classes, Tensor) and isinstance(masks, Tensor):
            return _logits_of_queries(classes, masks)
    return next((parts[key] for key in KEYS if key in parts), given)


def _logits_of_queries(classes: Tensor, masks: Tensor) -> Tensor:
    """Return each pixel's logits, from each query's (classes + 1) logits and its mask, as MaskFormer infers them.

    A class scores the sum over the queries of its probability times the mask's. The last class means "no object".
    """
    scores = torch.einsum("bqc,bqhw->bchw", classes.float().softmax(2)[..., :-1], masks.float().sigmoid()).float()
    if scores.shape[1] == 1:  # a single class has no rival, so its score is its probability
        return scores.logit(eps=1e-6)
    return scores.clamp_min(SMALLEST_SCORE).log()


def _read_with(read: Read, given: object) -> object:
    """Call `read`. If it took the logit of each class of a softmax, return their logarithms, which are its logits."""
    try:
        result = read(given)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"read does not fit the module's output, a {type(given).__name__}: {error!r}") from error
    probabilities = _probabilities_behind(result, given)
    if probabilities is not None and ((probabilities.sum(1) - 1).abs() <= SUM_TOLERANCE).all():
        return probabilities.log()
    return result


def _probabilities_behind(logits: object, given: object) -> Tensor | None:
    """Return the part of an output that is the sigmoid of these logits of several classes, if there is one."""
    if not isinstance(logits, Tensor) or logits.ndim != 4 or logits.shape[1] == 1:
        return None
    for part in tensors_in(given):
        if part.shape == logits.shape and part is not logits:
            as_logit = (logits.float().sigmoid() - part).abs().max()
            # For small probabilities, a logarithm is close to the logit.
            if as_logit <= 1e-2 and as_logit < (logits.float().exp() - part).abs().max():
                return part.float()
    return None


def _check_classes_exclude_each_other(logits: Tensor, given: object) -> None:
    """Raise if the logits are those of independent sigmoids. A softmax's have been turned into logarithms by now."""
    if _probabilities_behind(logits, given) is not None:
        raise InputError(
            "the module gives a sigmoid for each class, and they do not sum to 1; overlapping classes are not "
            'supported. Take one class at a time, as in task="binary", read=lambda o: o[:, 0].logit(). If every pixel '
            "has exactly one class, read=torch.log divides them by their sum"
        )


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
    if not (maps := _maps_among(chosen)):
        raise InputError(f"the module gives a {kind}; pass a function as read that makes its prediction of that")
    largest = max(maps, key=lambda place: maps[place].shape[-2:].numel())
    raise InputError(f"the module gives a {kind}; pick its prediction, as in read=lambda o: o{largest}")


def _maps_among(output: object) -> dict[str, Tensor]:
    """Return the parts of an output that may be maps, each by the Python that picks it."""
    if isinstance(output, tuple | list):
        parts = {f"[{index}]": part for index, part in enumerate(output)}
    elif isinstance(output, Mapping):
        parts = {f"[{key!r}]": part for key, part in output.items()}
    else:
        parts = {f".{name}": part for name, part in named_parts(output).items()}
    return {place: part for place, part in parts.items() if isinstance(part, Tensor) and part.ndim in (3, 4)}


def _as_planes(output: Tensor, images: Tensor) -> Tensor:
    """Return an output as (batch, channels, height, width) floats, and raise if it has another shape."""
    batch = len(images)
    if output.ndim not in (3, 4) or len(output) != batch:
        expected = batch, "channels", "height", "width"
        raise InputError(f"the module must give an output shaped {expected}, not {tuple(output.shape)}")
    _warn_of_a_crop(output.shape[-2:], images.shape[-2:])
    return output.reshape(batch, -1, *output.shape[-2:]).float()


def _aligned(planes: Tensor, images: Tensor, align_corners: bool | None) -> Tensor:
    """Enlarge planes whose corner cells lie on the corner pixels. Any others are enlarged later, like all outputs."""
    if align_corners is None:
        # Padded convolutions make n + 1 cells of 8n + 1 pixels, and centre cell i on pixel 8i.
        sides = list(zip(planes.shape[-2:], images.shape[-2:], strict=True))
        align_corners = any(all((cells - 1) * stride + 1 == side for cells, side in sides) for stride in STRIDES)
    return resized(planes, images.shape, align_corners=True) if align_corners else planes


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
