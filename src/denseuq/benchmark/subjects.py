"""The benchmarks share the network that is timed, the pictures that it sees, and the clock."""

import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import numpy as np
import torch

from denseuq.config.loading import default_params_file, load_params
from denseuq.config.run import RunSettings
from denseuq.config.section import merged
from denseuq.config.study import Scenes
from denseuq.data.images import resize
from denseuq.data.scenes import draw_scene
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.networks.split_network import Inputs, Readout
from denseuq.tasks.registry import TIMED

# The `paper` recipe, with MiDaS's own decoder, the small latent encoders and a smaller image.
PLAIN = {"network": {"size": [352, 352], "decoder": {"dilations": [1]}, "latent_networks": "small"}}
RESNET_50 = EncoderIdentity(
    name="ResNet-50",
    revision="",
    sha256="",
    channels=[256, 512, 1024, 2048],
    architecture={},
)
LOGIT_DEVIATION = 4
DRAWS = 10


def settings_of(method: str, changes: Mapping[str, Any], recipe: str = "paper") -> RunSettings:
    """Return the settings of a method in a recipe, with these changes."""
    settings = load_params(default_params_file()).run(recipe, TIMED, method, 0)
    return RunSettings.read(merged(settings.plain(), changes), "the benchmark")


def pictures(settings: RunSettings, count: int) -> list[dict[str, np.ndarray]]:
    size = settings.network.size or (0, 0)
    scenes = (draw_scene(Scenes(count=count, seed=0, side=size[1]), index) for index in range(count))
    return [{"image": resize(s.image, size), "target": resize(s.mask * np.uint8(255), size)} for s in scenes]


@torch.no_grad()
def untrained(settings: RunSettings, image: torch.Tensor) -> ConfiguredModel:
    """Return a model with random weights, scaled so that it has sure pixels and uncertain ones to measure errors on."""
    torch.manual_seed(0)
    model = ConfiguredModel(settings, RESNET_50, images=1)
    network = model.networks[0]
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            # At full strength, random residual branches amplify any rounding as trained ones do not.
            layer.weight.fill_(0.2 if name.endswith("bn3") else 1)
    head = network.heads[0]
    logits = head(network.train().features(Inputs(image)))[0]
    readout = head.readout
    assert isinstance(readout, Readout) and readout.bias is not None
    readout.bias.sub_(logits.mean()).mul_(LOGIT_DEVIATION / logits.std())
    readout.weight.mul_(LOGIT_DEVIATION / logits.std())
    return model.eval().requires_grad_(False)


def median_seconds(rivals: Mapping[str, Callable[[], object]], repeats: int, device: Device) -> dict[str, float]:
    """Return each rival's median seconds. They take turns, so that a change in the machine's load meets all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(repeats):
        for name, run in rivals.items():
            started = time.perf_counter()
            run()
            if device.is_gpu:
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - started)
    return {name: median(times) for name, times in seconds.items()}
