"""From images in [0, 1] to what a module takes."""

from contextlib import ExitStack, suppress

from torch import Tensor, nn

from denseuq.config.recipe import OwnModule
from denseuq.errors import InputError
from denseuq.methods.modules.calls import EndReached, sampling_from
from denseuq.methods.modules.network import padded

GREY = (0.299, 0.587, 0.114)


class Preprocessing:
    def __init__(self, module: nn.Module, settings: OwnModule) -> None:
        self._module, self._settings = module, settings
        self._convolutions = [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]
        self._channels: dict[int, int] = {}  # that the module takes, by those of the images

    def __call__(self, images: Tensor) -> Tensor:
        given = images.shape[1]
        if given not in self._channels:
            # A module may check its input's sides or channels before any convolution.
            trials = (fit(each) for each in (images[:1], images[:1, [0, 0, 0]]) for fit in (Tensor.clone, padded))
            self._channels[given] = next(filter(None, map(self._channels_for, trials)), given)
        images = _with_channels(images, self._channels[given])
        mean, std = (images.new_tensor(each)[:, None, None] for each in (self._settings.mean, self._settings.std))
        if {len(mean), len(std)} - {1, images.shape[1]}:
            raise InputError(f"mean and std need one number, or one for each of the {images.shape[1]} channels")
        return self._in_its_type((images - mean) / std)

    def _in_its_type(self, images: Tensor) -> Tensor:
        """And in the plain memory order, or a module's `view` may fail."""
        return images.contiguous().to(self._convolutions[0].weight.dtype if self._convolutions else images.dtype)

    def _channels_for(self, image: Tensor) -> int | None:
        """The module runs up to its first convolution, which decides if it gets the image's channels."""
        channels = None

        def stop(layer: nn.Conv2d, inputs: tuple[Tensor, ...]) -> None:
            nonlocal channels
            channels = layer.in_channels if inputs[0].shape[1] == image.shape[1] else image.shape[1]
            raise EndReached

        if self._convolutions:
            # Any error shows again in the real pass.
            with suppress(EndReached, Exception), sampling_from(self._module, 0, image.device), ExitStack() as hooks:
                for layer in self._convolutions:
                    hooks.enter_context(layer.register_forward_pre_hook(stop))
                self._module(self._in_its_type(image))
        return channels


def _with_channels(images: Tensor, wanted: int) -> Tensor:
    given = images.shape[1]
    if given == wanted:
        return images
    if given not in (1, 3, 4) or wanted not in (1, 3):
        raise InputError(
            f"the module takes {wanted} channels, and the images have {given}; give float tensors shaped "
            f"(batch, {wanted}, height, width)"
        )
    colours = images[:, :3].expand(-1, 3, -1, -1)  # without any transparency
    return colours if wanted == 3 else (colours * images.new_tensor(GREY)[:, None, None]).sum(1, keepdim=True)
