"""A user's module is run as a network with a trunk and a head. The trunk is empty unless its last layer is named."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from inspect import signature

import torch
from torch import Tensor, nn

from denseuq.errors import InputError
from denseuq.methods.modules.calls import Call, layer_named, record_calls, replay_calls, sampling_from, tensors_in
from denseuq.methods.modules.outputs import Read, read_output, select_prediction
from denseuq.networks.layers import ModuleList, as_grid, cropped, padded, resized
from denseuq.networks.split_network import Decode, Features, Head, Inputs, SplitNetwork
from denseuq.tasks.objective import Objective

# A module that fails on other sides, as a U-Net's skip connections do, gets its images padded to a multiple of this.
MULTIPLE = 32
NOVELTY_LEVELS = 4


@dataclass(frozen=True)
class AfterTrunk(Inputs):
    """These inputs carry the recorded calls of the trunk, so that it need not run again."""

    features: "ModuleFeatures | None" = None


@dataclass(frozen=True)
class ModuleFeatures(Features):
    """These features have no levels. Their one `detail` is the batch as the module takes it."""

    calls: list[Call] | None = None  # of the trunk, if that has run


class UserModule(SplitNetwork):
    def __init__(
        self,
        module: nn.Module,
        objective: Objective,
        read: Read | None = None,
        trunk: str | None = None,
        preprocess: Callable[[Tensor], Tensor] | None = None,
        *,
        align_corners: bool | None = None,
        trained_with_read: bool = False,
    ) -> None:
        super().__init__()
        _check_forward(module)
        if trunk is not None:
            layer_named(module, trunk)
        self.channels = []
        self.variance = None
        self.restores_image = objective.restores_image
        self.gives_classes = objective.likelihood == "categorical"
        self.trunk = trunk
        self._preprocess = preprocess
        self._read = read
        reader = partial(
            read_output,
            objective=objective,
            read=read,
            align_corners=align_corners,
            trained_with_read=trained_with_read,
        )
        self.heads = ModuleList([_AfterTrunkHead(module, reader)])
        self._needs_padding = dict[tuple[int, ...], bool]()
        self._is_trunk_checked = False

    @property
    def module(self) -> nn.Module:
        return self.heads[0].get_submodule("module")

    def features(self, inputs: Inputs) -> ModuleFeatures:
        if isinstance(inputs, AfterTrunk) and inputs.features and inputs.encoded_by is self:
            return inputs.features
        size = tuple(inputs.image.shape[-2:])
        images = self._module_input(inputs.image)
        calls = None
        if self.trunk and not torch.is_grad_enabled():
            self._check_trunk(self.trunk, images[:1])
            calls = record_calls(self.module, self.trunk, images.clone())
        return ModuleFeatures([], [images], size, restoring=self.restores_image, calls=calls)

    def with_encoding(self, inputs: Inputs) -> Inputs:
        """Run the trunk, and return the inputs with its last grids of features, from which novelty is measured."""
        features = self.features(inputs)
        if not features.calls:
            return inputs
        whole = tuple(features.detail[0].shape[-2:])
        grids = (as_grid(level, whole) for level in tensors_in(features.calls[-1].output) if level.numel())
        levels = [_unpadded(grid, features.size, whole) for grid in grids if grid is not None]
        if not levels:
            raise InputError(f"trunk: {self.trunk} gives no grid of features and no tokens; name another layer")
        return AfterTrunk(inputs.image, levels[-NOVELTY_LEVELS:], self, features)

    def prediction_for(self, features: ModuleFeatures) -> object:
        """Return the prediction in the module's output, without checking it."""
        return select_prediction(module_output(self.module, features), self._read)

    def _module_input(self, images: Tensor) -> Tensor:
        """Return the images as the module takes them: preprocessed, and padded if it needs that."""
        images = self._preprocess(images) if self._preprocess else images
        size = tuple(images.shape[-2:])
        if size not in self._needs_padding:
            self._needs_padding[size] = any(side % MULTIPLE for side in size) and self._runs_only_padded(images[:1])
        return padded(images, MULTIPLE) if self._needs_padding[size] else images

    def _runs_only_padded(self, image: Tensor) -> bool:
        """Return whether the module needs padding. If it fails both ways, its error is left to show unpadded."""
        for is_padded in False, True:
            try:
                with sampling_from(self.module, 0, image.device):
                    self.module(padded(image, MULTIPLE) if is_padded else image)
            except (RuntimeError, ValueError, AssertionError):
                continue
            return is_padded
        return False

    def _check_trunk(self, trunk: str, image: Tensor) -> None:
        """Raise if reusing the trunk's work changes the output, as it does if a skipped layer has a side effect."""
        if self._is_trunk_checked:
            return

        def tensors_from(run: Callable[[Tensor], object]) -> list[Tensor]:
            with sampling_from(self.module, 0, image.device):
                output = run(image.clone())
                # Only `read` can find the prediction in an object of the user's own class.
                return tensors_in(output) or tensors_in(select_prediction(output, self._read))

        plain = tensors_from(self.module)
        with sampling_from(self.module, 0, image.device):
            calls = record_calls(self.module, trunk, image.clone())
        try:
            for _ in range(2):  # the first pass can still use what the recording left behind
                reused = tensors_from(partial(replay_calls, self.module, calls))
        except (LookupError, AttributeError):  # of what a skipped layer would have stored
            reused = []
        if len(plain) != len(reused) or not all(map(_agree, plain, reused)):
            raise InputError(
                f"trunk: the module gives another output when its work up to {trunk} is reused, since a layer there "
                "is random, stores something or changes its input in place; name another layer, or leave trunk out"
            )
        self._is_trunk_checked = True


class _AfterTrunkHead(Head):
    """This head runs all of the module that follows the trunk, and reads its output."""

    def __init__(self, module: nn.Module, reader: Callable[[object, Tensor, bool], Tensor]) -> None:
        super().__init__()
        self.module = module
        self.reader = reader

    def bind(self, features: Features) -> Decode:
        assert isinstance(features, ModuleFeatures)
        return lambda z: [self._output(features)]

    def _output(self, features: ModuleFeatures) -> Tensor:
        images = features.detail[0]
        output = self.reader(module_output(self.module, features), images, self.training)
        if images.shape[-2:] == features.size:
            return output
        return cropped(resized(output, images.shape), features.size)


def _check_forward(module: nn.Module) -> None:
    """Raise unless the module can be called with the images alone."""
    try:
        with suppress(ValueError):  # a scripted module has no signature
            signature(module.forward).bind(None)
    except TypeError as error:
        raise InputError(
            f"the module must take the images alone ({error}); put it in a module whose forward adds the rest"
        ) from None


def module_output(module: nn.Module, features: ModuleFeatures) -> object:
    """Return the module's output. It gets a copy of the images, which it may change in place."""
    images = features.detail[0].clone()
    return replay_calls(module, features.calls, images) if features.calls else module(images)


def _agree(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first.float(), second.float(), 1e-3, 1e-3, equal_nan=True)


def _unpadded(level: Tensor, size: tuple[int, ...], padded_size: tuple[int, ...]) -> Tensor:
    """Return the cells of a grid of features that cover the image, without those of its padding."""
    sides = zip(level.shape[2:], size, padded_size, strict=True)
    return cropped(level, tuple(math.ceil(cells * side / padded_side) for cells, side, padded_side in sides))
