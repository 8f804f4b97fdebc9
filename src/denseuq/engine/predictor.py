"""Maps for new images from a stored run."""

import math
import os
from numbers import Integral
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from denseuq.data.findings import Findings
from denseuq.data.images import Size, as_rgb, resize
from denseuq.data.pixels import MOST_VALUES, Pixels, from_array, from_pillow, read_pixels
from denseuq.engine.calibration import calibration_of
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model, read_description
from denseuq.engine.sampling import ready_to_predict, sample, whole_samples
from denseuq.errors import InputError
from denseuq.networks.seam import Inputs
from denseuq.uncertainty.maps import MOST_SAMPLES, SAMPLES, Maps

Picture = str | os.PathLike[str] | Image.Image | np.ndarray


class Predictor:
    """What `denseuq.load` returns."""

    def __init__(self, folder: Path) -> None:
        self._model = load_model(folder)
        self._device = Device.best(self._model.settings.training.precision)
        ready_to_predict(self._model, self._device)
        self._calibration = calibration_of(folder)
        self._window = read_description(folder).window
        self.task = self._model.settings.task
        self.method = self._model.settings.method_name

    def predict(self, image: Picture, seed: int = 0, calibrator: str | None = None) -> Maps[np.ndarray]:
        """Float32 maps at the size of `image`: a file, a Pillow image, or a uint8 RGB or grey array.

        A run that was trained on images of more than 8 bits reads such files and arrays through its stored window.
        `calibrator` is smoothing, temperature, logit or dense for masks and classes, and else variance.
        """
        inputs, size = self._inputs(image)
        (moments,) = sample(self._model, inputs, self._device, seed)
        task = self._model.task
        maps = task.scoring.resize_maps(moments.decompose(), size)
        maps = task.scoring.with_relative_maps(maps, self._model.scale_variance)
        return maps if calibrator is None else task.calibrators.apply(self._calibration, calibrator, maps)

    def draws(self, image: Picture, count: int = SAMPLES, seed: int = 0) -> np.ndarray:
        """`count` whole and equally likely answers, shaped (count, height, width) at the size of `image`.

        They are boolean masks, class numbers, metres, or colours on a last axis. A method with fewer draws than
        that repeats them, so `base` gives the same answer each time.
        """
        if not isinstance(count, Integral) or not 1 <= count <= MOST_SAMPLES:
            raise InputError(f"the number of samples must be a whole number from 1 to {MOST_SAMPLES}, not {count!r}")
        inputs, size = self._inputs(image)
        if count * math.prod(size) > MOST_VALUES:
            raise InputError(f"{count} samples of this image exceed {MOST_VALUES:,} pixels; ask for fewer")
        return whole_samples(self._model, inputs, self._device, seed, int(count), size)[0]

    def _inputs(self, image: Picture) -> tuple[Inputs, Size]:
        """At the network's size, and the image's own."""
        source = image if isinstance(image, str | os.PathLike) else "the image"
        pixels = as_rgb(self._pixels(image), source, self._window, findings := Findings())
        findings.report()
        small = torch.tensor(resize(pixels, self._model.settings.network.size or pixels.shape[:2])[None])
        return Inputs(self._device.image(small)), pixels.shape[:2]

    def _pixels(self, image: Picture) -> Pixels:
        if isinstance(image, Image.Image):
            return from_pillow(image)
        if not isinstance(image, np.ndarray):
            return read_pixels(Path(image))
        is_readable = image.dtype == np.uint8 or self._window
        if not is_readable or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)) or not image.size:
            raise InputError(f"an image array must be uint8 (height, width, 3), not {image.dtype} {image.shape}")
        return from_array(image, "the image")


def load(run: str | os.PathLike[str]) -> Predictor:
    """Open a folder written by `denseuq train`, or one under `results/<study>/runs`."""
    return Predictor(Path(run))
