"""From whatever a module gives to a task's channels."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from denseuq.errors import InputError
from denseuq.networks.layers import resized
from denseuq.tasks.objective import Objective
from denseuq.uncertainty.maps import SUM_TOLERANCE

# From whatever a module gives to its prediction or, for a regression, to (mean, variance).
Read = Callable[[Any], Tensor | tuple[Tensor, Tensor]]
# Where the models of transformers and of torchvision put their prediction.
KEYS = ("logits", "predicted_depth", "reconstruction", "out")


def read_output(given: object, read: Read | None, objective: Objective, batch: int, *, training: bool) -> Tensor:
    """(batch, channels, height, width): the task's channels, and then any variance's."""
    chosen = chosen_from(given, read)
    paired = read and objective.likelihood == "gaussian" and isinstance(chosen, tuple) and len(chosen) == 2
    parts = list(chosen) if paired and isinstance(chosen, tuple) else [chosen]
    if len(tensors := [part for part in parts if isinstance(part, Tensor)]) < len(parts):
        raise InputError(f"the module gives a {type(chosen).__name__}; pick its prediction, as in read=lambda o: o[0]")
    value, *variances = tensors
    if variances and training:
        raise InputError("training cannot use a module's variance; have read give the mean alone")
    value = _as_planes(value, batch)
    variances = [_as_planes(v.expand(batch, *v.shape[1:]) if len(v) == 1 else v, batch) for v in variances]
    if not training:  # which has its own check for divergence, and starts from logits of any range
        _check_values(value, variances, objective)
    value = objective.checked_module_output(value)
    output = torch.cat([value, *(resized(variance, value.shape) for variance in variances)], 1)
    return output.cpu() if output.is_mps else output  # which has no float64


def chosen_from(given: object, read: Read | None) -> object:
    return _read_with(read, given) if read else _prediction_in(given)


def _prediction_in(given: object) -> object:
    if isinstance(given, Mapping):
        return next((given[key] for key in KEYS if key in given), given)
    # segmentation_models.pytorch adds the labels of whole images, if a model has a head for them.
    if isinstance(given, tuple | list) and [getattr(part, "ndim", None) for part in given] == [4, 2]:
        return given[0]
    return given


def _read_with(read: Read, given: object) -> object:
    """The logit of each class's probability is no logit of a softmax, but its logarithm is."""
    try:
        result = read(given)
    except (TypeError, LookupError, AttributeError) as error:
        raise InputError(f"read does not fit the module's output, a {type(given).__name__}: {error!r}") from error
    if isinstance(given, Tensor) and isinstance(result, Tensor) and given.ndim == 4 and result.shape == given.shape:
        is_softmax = given.shape[1] > 1 and ((given.sum(1) - 1).abs() <= SUM_TOLERANCE).all()
        if is_softmax and torch.allclose(result.float().sigmoid(), given.float(), atol=1e-2):
            return given.float().log()
    return result


def _as_planes(output: Tensor, batch: int) -> Tensor:
    if output.ndim not in (3, 4) or len(output) != batch:
        expected = batch, "channels", "height", "width"
        raise InputError(f"the module must give an output shaped {expected}, not {tuple(output.shape)}")
    return output.reshape(batch, -1, *output.shape[-2:]).float()


def _check_values(value: Tensor, variances: list[Tensor], objective: Objective) -> None:
    if any(part.isnan().any() for part in (value, *variances)) or any(part.min() < 0 for part in variances):
        raise InputError("the module gives NaN or a negative variance; exponentiate a log-variance with read=")
    if objective.likelihood == "gaussian":
        if any(part.isinf().any() for part in (value, *variances)):
            raise InputError("the module gives an infinity, as an exponential does in half precision; use float32")
    elif value.min() >= 0 and value.max() <= 1:
        warnings.warn("the logits lie between 0 and 1; if they are probabilities, pass read=torch.logit", stacklevel=2)


def warn_of_a_crop(output: tuple[int, ...], image: tuple[int, ...]) -> None:
    """An output is laid over the whole image, which is right only if it is a smaller or larger copy."""
    margins = {side - own for side, own in zip(image, output, strict=True)}
    stride = max(round(image[0] / output[0]), 1)
    is_strided = all(own in (side // stride, math.ceil(side / stride)) for side, own in zip(image, output, strict=True))
    if not is_strided and len(margins) == 1 and (margin := margins.pop()) > 0:
        warnings.warn(
            f"the module gives {output[0]}x{output[1]} pixels for {image[0]}x{image[1]}, and they are stretched over "
            f"the image. If they are its middle, as with unpadded convolutions, pad the input: "
            f"nn.Sequential(nn.ReflectionPad2d({margin // 2}), module)",
            stacklevel=2,
        )
