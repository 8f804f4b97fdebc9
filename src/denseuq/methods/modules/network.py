"""A module as a network with a trunk and a head. Unless a layer is named as its end, the trunk does nothing."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from denseuq.errors import InputError
from denseuq.methods.modules.calls import sampling_from, tensors_in
from denseuq.methods.modules.outputs import Read, chosen_from, read_output, warn_of_a_crop
from denseuq.methods.modules.trunk import Call, layer_named, recorded, replayed
from denseuq.networks.grids import as_grid
from denseuq.networks.layers import ModuleList, resized
from denseuq.networks.split_network import Decode, Features, Head, Inputs, SplitNetwork
from denseuq.tasks.objective import Objective

# A module that fails on other sides, as a U-Net's skip connections do, gets its images padded to a multiple of this.
MULTIPLE = 32
NOVELTY_LEVELS = 4


@dataclass(frozen=True)
class AfterTrunk(Inputs):
    features: "ModuleFeatures | None" = None


@dataclass(frozen=True)
class ModuleFeatures(Features):
    """Its one `detail` is the batch as the module takes it."""

    calls: list[Call] | None = None  # of the trunk, if that has run


class WholeModule(SplitNetwork):
    def __init__(
        self,
        module: nn.Module,
        objective: Objective,
        read: Read | None = None,
        trunk: str | None = None,
        preprocess: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        super().__init__()
        _check_forward(module)
        if trunk is not None:
            layer_named(module, trunk)
        self.channels, self.variance, self.restores_image = [], None, objective.restores_image
        self.gives_classes = objective.likelihood == "categorical"
        self.trunk, self._preprocess, self._read = trunk, preprocess, read
        self.heads = ModuleList([_Rest(module, objective, read)])
        self._needs_padding, self._is_trunk_checked = dict[tuple[int, ...], bool](), False

    @property
    def module(self) -> nn.Module:
        return self.heads[0].get_submodule("module")

    def features(self, inputs: Inputs) -> ModuleFeatures:
        if isinstance(inputs, AfterTrunk) and inputs.features and inputs.encoded_by is self:
            return inputs.features
        size, images, calls = tuple(inputs.image.shape[-2:]), self.as_it_takes(inputs.image), None
        if self.trunk and not torch.is_grad_enabled():
            self._check_trunk(self.trunk, images[:1])
            calls = recorded(self.module, self.trunk, images.clone())
        return ModuleFeatures([], [images], size, restoring=self.restores_image, calls=calls)

    def with_encoding(self, inputs: Inputs) -> Inputs:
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
        """Unchecked."""
        return chosen_from(given_by(self.module, features), self._read)

    def as_it_takes(self, images: Tensor) -> Tensor:
        images = self._preprocess(images) if self._preprocess else images
        size = tuple(images.shape[-2:])
        if size not in self._needs_padding:
            self._needs_padding[size] = any(side % MULTIPLE for side in size) and self._runs_only_padded(images[:1])
        return padded(images) if self._needs_padding[size] else images

    def _runs_only_padded(self, image: Tensor) -> bool:
        """If it fails both ways, its error is left to show on the image as it is."""
        for is_padded in False, True:
            try:
                with sampling_from(self.module, 0, image.device):
                    self.module(padded(image) if is_padded else image)
            except (RuntimeError, ValueError, AssertionError):
                continue
            return is_padded
        return False

    def _check_trunk(self, trunk: str, image: Tensor) -> None:
        """Once, since a layer that is skipped may have had an effect besides its output."""
        if self._is_trunk_checked:
            return
        with sampling_from(self.module, 0, image.device):
            plain = tensors_in(self.module(image.clone()))
        with sampling_from(self.module, 0, image.device):
            calls = recorded(self.module, trunk, image.clone())
        try:
            for _ in range(2):  # the first pass can still use what the recording left behind
                with sampling_from(self.module, 0, image.device):
                    reused = tensors_in(replayed(self.module, calls, image.clone()))
        except (LookupError, AttributeError):  # of what a skipped layer would have stored
            reused = []
        if len(plain) != len(reused) or not all(map(_agree, plain, reused)):
            raise InputError(
                f"trunk: the module gives another output when its work up to {trunk} is reused, since a layer there "
                "is random, stores something or changes its input in place; name another layer, or leave trunk out"
            )
        self._is_trunk_checked = True


class _Rest(Head):
    def __init__(self, module: nn.Module, objective: Objective, read: Read | None) -> None:
        super().__init__()
        self.module, self.objective, self.read = module, objective, read

    def bind(self, features: Features) -> Decode:
        assert isinstance(features, ModuleFeatures)
        return lambda z: [self._output(features)]

    def _output(self, features: ModuleFeatures) -> Tensor:
        images, (height, width) = features.detail[0], features.size
        given = given_by(self.module, features)
        output = read_output(given, self.read, self.objective, len(images), training=self.training)
        warn_of_a_crop(output.shape[-2:], images.shape[-2:])
        return output if images.shape[-2:] == features.size else resized(output, images.shape)[..., :height, :width]


def _check_forward(module: nn.Module) -> None:
    try:
        with suppress(ValueError):  # a scripted module has no signature
            signature(module.forward).bind(None)
    except TypeError as error:
        raise InputError(
            f"the module must take the images alone ({error}); put it in a module whose forward adds the rest"
        ) from None


def given_by(module: nn.Module, features: ModuleFeatures) -> object:
    """On a copy of the images, which a module may change in place."""
    images = features.detail[0].clone()
    return replayed(module, features.calls, images) if features.calls else module(images)


def _agree(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first.float(), second.float(), 1e-3, 1e-3, equal_nan=True)


def padded(images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    return F.pad(images, (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate")


def _unpadded(level: Tensor, size: tuple[int, ...], padded: tuple[int, ...]) -> Tensor:
    rows, columns = (
        math.ceil(own * side / whole) for own, side, whole in zip(level.shape[2:], size, padded, strict=True)
    )
    return level[..., :rows, :columns]
