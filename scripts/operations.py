"""Count the floating-point operations of a method for one image, for estimate.py.

The method's own code runs on a tiny stand-in network, which shows how many passes it makes through the trunk, through
the layers before z and through those after it. The real network then gives the cost of one pass of each. That is the
cost of the plain order of layers, so a faster order shows in the measured rate.
"""

import json
import math
from collections import Counter
from collections.abc import Callable
from functools import cache

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, flop_registry

from denseuq.config.recipe import NetworkSettings
from denseuq.config.run import RunSettings
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.losses import losses
from denseuq.methods.passes import TrainingBatch
from denseuq.networks.enlarging import enlarge_first
from denseuq.networks.network import Network, fetch_encoder
from denseuq.networks.split_network import Inputs
from denseuq.study.disk_space import FRAME, weight_draws
from denseuq.tasks.objective import TargetBatch
from denseuq.tasks.registry import TIMED

SIDE = 64
IMAGES = 2  # batch normalisation may refuse one
STAND_IN = {"size": [SIDE, SIDE], "encoder": {"kind": "tiny", "width": 4}, "decoder": {"kind": "midas", "width": 8}}
# The stand-in's layers, by a part of their names. The first that fits counts, and the method's own come last.
PARTS = {".trunk.": "trunk", ".adapters.": "bind", ".lateral_units.": "bind", "networks.": "decode", "": "own"}
WEIGHT_ARGUMENT = {torch.ops.aten.convolution: 1, torch.ops.aten.convolution_backward: 2}


class _ByPart(TorchDispatchMode):
    """This context adds up the operations of all convolutions, forward and backward, by the part that owns them."""

    def __init__(self, model: ConfiguredModel) -> None:
        super().__init__()
        self.operations = Counter[str]()
        self._parts = {
            weight.data_ptr(): next(part for mark, part in PARTS.items() if mark in name)
            for name, weight in model.named_parameters()
        }

    def __torch_dispatch__(self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None) -> object:
        result = func(*args, **kwargs or {})
        if (operator := getattr(func, "_overloadpacket", None)) in WEIGHT_ARGUMENT:
            part = self._parts.get(args[WEIGHT_ARGUMENT[operator]].data_ptr(), "own")
            self.operations[part] += flop_registry[operator](*args, out_val=result)
        return result


def passes(run: RunSettings, work: str) -> dict[str, float]:
    """Return the passes through each part for one image, and under "own" the method's own operations for each pixel.

    `work` is "training", "validating", "sampling" or "teacher". A backward pass counts as two, or as one if the weights
    need no gradient.
    """
    return _passes(run.method.model_dump_json(), run.network.latent_networks, work)


@cache
def _passes(method: str, latent_networks: str | None, work: str) -> dict[str, float]:
    values = {
        "task": TIMED,
        "method_name": "counted",
        "seed": 0,
        "method": json.loads(method),
        "network": STAND_IN | {"latent_networks": latent_networks},
        "training": {"epochs": 1, "batch_size": IMAGES, "learning_rate": 1},
    }
    run = RunSettings.read(values, "the stand-in")
    networks = weight_draws(run) if run.method.kinds["weights"] in ("snapshots", "members") else 1
    model = ConfiguredModel(run, None, IMAGES, networks).train(work == "training")
    inputs = Inputs(torch.rand(IMAGES, 3, SIDE, SIDE))
    with torch.no_grad(), _ByPart(model) as once:
        network = model.networks[0]
        network.heads[0](network.features(inputs))
    with torch.set_grad_enabled(work == "training"), _ByPart(model) as counted:
        if work == "sampling":
            model(inputs)
        elif work == "teacher":
            model.sampled_moments(inputs, 0)
        else:
            mask = inputs.image[:, :1].round()
            batch = TrainingBatch(inputs, TargetBatch(mask, torch.ones_like(mask)), torch.arange(IMAGES), 1)
            loss = losses(model, batch, run.training)["loss"]
            if work == "training":
                loss.backward()
    found = {part: counted.operations[part] / count for part, count in once.operations.items()}
    return found | {"own": counted.operations["own"] / (IMAGES * SIDE**2)}


@cache
@torch.no_grad()
def cost_of_a_pass(settings: NetworkSettings, size: tuple[int, int]) -> dict[str, float]:
    """Return the operations of one forward pass through each part of the real network, and under "own" the pixels."""
    identity = None if settings.encoder.kind == "midas" else fetch_encoder(settings)
    network = Network(settings, identity, outputs=1 if settings.decoder else 3).eval()
    enlarge_first(network)
    costs = {"own": float(math.prod(size))}
    with FakeTensorMode(allow_non_fake_inputs=True), FlopCounterMode(display=False) as counter:
        features = network.trunk(torch.zeros(1, 3, *size))
        costs["trunk"] = counter.get_total_flops()
        decode = network.heads[0].bind(features)
        costs["bind"] = counter.get_total_flops() - costs["trunk"]
        decode(None)
        costs["decode"] = counter.get_total_flops() - costs["trunk"] - costs["bind"]
    return costs


def _operations(run: RunSettings, work: str, size: tuple[int, int]) -> float:
    costs = cost_of_a_pass(run.network, size)
    return sum(count * costs[part] for part, count in passes(run, work).items())


def training_operations(run: RunSettings, *, validating: bool = False) -> float:
    """Return the operations that one image takes in a training step, or in validation."""
    return _operations(run, "validating" if validating else "training", run.training.patch or run.network.size or FRAME)


def sampling_operations(run: RunSettings, *, teacher: bool = False) -> float:
    """Return the operations behind one image's maps, or behind those of a distilled run's teacher."""
    return _operations(run, "teacher" if teacher else "sampling", run.network.size or FRAME)
