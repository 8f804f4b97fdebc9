"""This module runs a model on pictures, in the back end that suits it, for Python, the commands and the study.

Torch is imported only once it is needed, and a run that predicts in int8 may never need it.
"""

import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from denseuq.arguments import as_text
from denseuq.calibration.stored import Calibration
from denseuq.config.recipe import OwnModule
from denseuq.data.decoding import MOST_VALUES
from denseuq.data.duplicates import short_digest
from denseuq.data.images import Picture
from denseuq.data.reader import ImageReader
from denseuq.engine.description import Use, calibration_of, model_name, read_description
from denseuq.errors import FileError, InputError
from denseuq.export.cache import int8_model
from denseuq.export.onnx_backend import SEED, OnnxBackend
from denseuq.export.precision import is_int8
from denseuq.io.case import Case
from denseuq.io.examples import Example
from denseuq.io.in_memory import case_of
from denseuq.io.intake import Intake
from denseuq.tasks.registry import task_of
from denseuq.uncertainty.maps import FEW_SAMPLES, SAMPLES, Maps, Origin, PredictionSource
from denseuq.work import usable_cores

if TYPE_CHECKING:
    import torch

    from denseuq.engine.device import Device
    from denseuq.engine.torch_backend import TorchBackend
    from denseuq.methods.modules.building import GivenModule


class Prediction(NamedTuple):
    picture: Picture
    maps: Maps[np.ndarray]  # at the picture's size, and with their origin
    uncalibrated: Maps[np.ndarray]


class Inference:
    """This is the part of a `Predictor` that the manual does not show. It turns pictures into maps and cases."""

    def __init__(
        self,
        source: "Path | TorchBackend",
        device: "Device | torch.device | None" = None,
        module: "GivenModule | None" = None,
        precision: str = "auto",
    ) -> None:
        """Open the folder of a run, whose weights are loaded on first use, or take a wrapped module's back end."""
        self.run = source.absolute() if isinstance(source, Path) else None
        self._device = device
        self._module = module
        self._precision = precision
        self.callers = 1  # how many threads will predict at once, which must be set before the first prediction
        if isinstance(source, Path):
            if precision == "int8" and device and _has_a_gpu(device):
                raise InputError(f"int8 runs on the CPU, and not on {device}; leave the device or the precision out")
            description = read_description(source)
            self.settings = description.settings
            self.name = model_name(source)
            self.window = description.window  # of the training images, if they had more than 8 bits
            self.depth_scale = description.depth_scale  # of the training targets, if it was given
            self.seen: dict[str, Use] = description.seen or {}
            self._is_int8 = is_int8(source, precision) and (precision == "int8" or not _has_a_gpu(device))
        elif hasattr(source, "model"):
            self.in_torch = source
            self.settings = source.model.settings
            self.name = f"{self.settings.method_name} of {getattr(self.settings.network.encoder, 'name', '')}"
            self.window = None
            self.depth_scale = None
            self.seen = {}
            self._is_int8 = False
        else:
            raise InputError("make a model with denseuq.load, denseuq.wrap or denseuq.train")
        self.task = self.settings.task
        self.method = self.settings.method_name
        self.of_task = task_of(self.task, self.settings.labels)

    @cached_property
    def calibration(self) -> Calibration:
        return calibration_of(self.run) if self.run else Calibration()

    @cached_property
    def reader(self) -> ImageReader:
        """Return the reader that gives images as this model takes them."""
        network = self.settings.network
        if network.scans:
            return ImageReader(scans=network.scans, axes_of_arrays=network.scans.axes)
        own = network.encoder
        if self.run or not isinstance(own, OwnModule):
            return ImageReader(self.window, is_for_a_module=isinstance(own, OwnModule))
        axes = 3 if self.in_torch.model.takes_volumes else 2
        return ImageReader(is_for_a_module=True, is_wrapped=True, normalise=own.normalise, axes_of_arrays=axes)

    @cached_property
    def intake(self) -> Intake:
        return Intake(self.of_task, self.reader, self.settings.network.encoder)

    @cached_property
    def in_torch(self) -> "TorchBackend":
        from denseuq.engine.torch_backend import TorchBackend

        assert self.run
        return TorchBackend.of_run(self.run, self._device, self._module, self._precision)

    @cached_property
    def _in_onnx(self) -> OnnxBackend:
        assert self.run
        # Each caller computes too, and whole images keep the cores busier than the parts of one image do.
        return OnnxBackend(int8_model(self.run), max(usable_cores() - self.callers, 0) + 1)

    @property
    def _other_draws(self) -> int | None:
        return self.in_torch.draws if "in_torch" in vars(self) else None

    def backend_for(self, seed: int) -> "OnnxBackend | TorchBackend":
        """Return the back end that predicts with this seed. The int8 model holds only one set of draws."""
        if self._is_int8 and seed == SEED and not self._other_draws:
            return self._in_onnx
        if self._precision == "int8":
            raise InputError(f"int8 has only the method's own draws, of seed {SEED}; leave the precision out")
        return self.in_torch

    def loaded(self) -> Self:
        """Read all of the run now, since its folder may change or go, and return the model itself."""
        _ = self.calibration, self.in_torch, self.backend_for(SEED)
        return self

    def name_with(self, calibrator: str | None, seed: int) -> str:
        """Return the name that predictions store. It changes with the weights, precision, draws and calibrator."""
        if self.run:
            name = self.name
            details = "int8" if isinstance(self.backend_for(seed), OnnxBackend) else "float32"
        else:  # a wrapped module may have been trained or pruned since the last call
            digest, checksum = self.in_torch.digests()
            name = f"{self.name} {digest}"
            details = f"weights {checksum}"
        if calibrator is not None:
            name += self.calibration.label_of(as_text(calibrator, "calibrator"))
        if self._other_draws:
            details += f", {self._other_draws} draws"
        return f"{name} ({details})"

    def digest_of(self, picture: Picture) -> str:
        """Return the hash by which `seen` knows an image."""
        return short_digest(picture.as_input(self.settings.network.size if len(picture.size) == 2 else None))

    def has_seen(self, picture: Picture) -> bool | None:
        """Return whether the model was trained or calibrated on this image, or None if that is unknown."""
        if self.seen and self.digest_of(picture) in self.seen:
            return True
        return False if "training" in self.seen.values() else None

    def predictions(
        self, pictures: Iterable[Picture], seed: int, calibrator: str | None = None, samples: int = 0
    ) -> Iterator[Prediction]:
        """Yield the prediction of each picture, with so many `samples` at the network's size.

        Several threads may call it at once.
        """
        name = self.name_with(calibrator, seed)
        backend = self.backend_for(seed)
        task = self.of_task
        scale = self.calibration.variance_scale or None
        if scale and calibrator:
            scale = self.calibration.calibrated_variance(scale)
        for picture, small in self._small_maps(map(self.intake.checked, pictures), seed, samples):
            resized = task.scoring.resize_maps(small, picture.size)
            uncalibrated = task.scoring.with_relative_maps(resized, backend.scale_variance)
            maps = task.calibrators.apply(self.calibration, calibrator, uncalibrated) if calibrator else uncalibrated
            is_unfamiliar = None if maps.image_novelty is None else bool(maps.image_novelty > 1)
            source = PredictionSource(name, self.has_seen(picture), is_unfamiliar, task.labels.class_names)
            origin = Origin(
                task, scale, self.window, images=[picture.pixels], sources=[source], samples=small.origin.samples
            )
            origin = replace(origin, geometry=picture.geometry, valid=picture.valid, axes=len(picture.size))
            yield Prediction(picture, maps.with_origin(origin), uncalibrated.with_origin(origin))

    def _small_maps(
        self, pictures: Iterable[Picture], seed: int, samples: int
    ) -> Iterator[tuple[Picture, Maps[np.ndarray]]]:
        """Yield each picture with its maps and so many samples, both at the network's size."""
        backend = self.backend_for(seed)
        if not samples:
            yield from backend.maps(pictures, seed)
        elif isinstance(backend, OnnxBackend):  # which gives no single draws
            for picture, maps in backend.maps(pictures, seed):
                ((_, in_float32),) = self.in_torch.maps_with_samples([picture], seed, samples)
                yield picture, maps.with_origin(in_float32.origin)
        else:
            yield from backend.maps_with_samples(pictures, seed, samples)

    def samples(self, picture: Picture, count: int, seed: int, images: int = 1) -> np.ndarray:
        """Return whole answers for one picture, unless those of so many `images` would be too large."""
        if count * images * math.prod(picture.size) > MOST_VALUES:
            raise FileError(picture.name, f"its pixels times {count} samples exceed {MOST_VALUES:,}; ask for fewer")
        return self.in_torch.samples(self.intake.checked(picture), count, seed)

    def cases(
        self, examples: Iterable[Example], seed: int = 0, calibrator: str | None = None, *, with_samples: bool = False
    ) -> Iterator[Case]:
        """Yield the case of each example. With `with_samples`, masks and classes get whole answers too.

        Beside one annotator they are those of a few single draws, at the network's size.
        """
        for_maps, for_targets = tee(examples)
        count = FEW_SAMPLES if with_samples and self.of_task.likelihood != "gaussian" else 0
        predictions = self.predictions((example.picture for example in for_maps), seed, calibrator, count)
        for (picture, maps, _), example in zip(predictions, for_targets, strict=True):
            case = case_of(picture.name, maps, example.target)
            if count and example.target.annotators > 1:
                case = case._replace(samples=self.samples(picture, SAMPLES, seed))
            yield case._replace(group=example.group, has_known_numbering=example.has_known_numbering)


def _has_a_gpu(device: object) -> bool:
    """Return whether this device is a GPU or, with none given, whether torch would choose one."""
    if device:
        return not str(device).startswith("cpu")
    if not shutil.which("nvidia-smi"):
        return False
    import torch

    return torch.cuda.is_available()
