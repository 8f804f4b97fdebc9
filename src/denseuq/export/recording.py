"""A run as one ONNX model, with the draws of seed 0 and the decomposition inside."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from denseuq.config.study import Scenes
from denseuq.data.images import Size, resize
from denseuq.data.scenes import draw_scene
from denseuq.engine.description import model_name
from denseuq.engine.device import CPU
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import in_metres
from denseuq.errors import InputError
from denseuq.export.conversion import converted, for_a_batch, quantised
from denseuq.export.onnx_backend import FORMAT, PROPERTY, SEED, VERSION, OnnxBackend
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.enlarging import enlarge_first
from denseuq.uncertainty.maps import Moments, planes_of

TOLERANCE = 1e-3


@torch.autocast("cpu", enabled=False)
def exported(run: Path, size: Size, *, int8: bool) -> bytes:
    """Return the run as an ONNX model, or raise if in float32 that gives other maps for a new image."""
    model = CPU.place(load_model(run))
    enlarge_first(model)
    recorded, other = (_scene(size, number) for number in range(2))
    single = converted(partial(_maps, model), recorded, run)
    about = {
        "format": FORMAT,
        "version": VERSION,
        "model": model_name(run),
        "task": model.settings.task,
        "precision": "int8" if int8 else "float32",
        "scale_variance": model.scale_variance,
    }
    properties = {PROPERTY: json.dumps({key: value for key, value in about.items() if value is not None})}
    content = for_a_batch(single, properties)
    try:
        found = OnnxBackend(content).arrays(other.numpy())
    except Exception as error:  # its errors have no common class
        raise InputError(f"{run}: its network does something that ONNX Runtime cannot ({error})") from error
    _require_the_same(found, _maps(model, other), run)
    return for_a_batch(quantised(single), properties) if int8 else content


def _scene(size: Size, number: int) -> Tensor:
    return torch.tensor(resize(draw_scene(Scenes(count=2, seed=0), number).image, size))


@torch.no_grad()
def _maps(model: ConfiguredModel, pixels: Tensor) -> dict[str, Tensor]:
    """Return the maps of one (height, width, 3) image. Those that every method has come first."""
    image = CPU.image(pixels[None])
    moments = model(image, SEED, CPU.draws_at_once(image))
    maps = Moments(**in_metres(planes_of(moments), model.settings.network.depth_unit)).decompose()
    of_the_image = {} if moments.image_novelty is None else {"image_novelty": moments.image_novelty}
    return {name: plane[0].float() for name, plane in (planes_of(maps) | of_the_image).items()}


def _require_the_same(found: dict[str, np.ndarray], expected: dict[str, Tensor], run: Path) -> None:
    # Where an encoder's features are all but equal, their novelty is mostly rounding.
    for name in (name for name in expected if "novelty" not in name):
        plane = expected[name].numpy()
        if not np.abs(found[name] - plane).max() <= TOLERANCE * max(plane.max(), 1):
            raise InputError(
                f"{run}: exported, it gives another `{name}`. That happens where a network or a plugin chooses its "
                "steps by the values in the image"
            )
