"""This module holds the networks that the rows need, and the plain ways to run them."""

import runpy
from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from denseuq.engine.description import run_folder
from denseuq.engine.device import CPU
from denseuq.engine.runs import load_model
from denseuq.networks.split_network import Inputs

DRAWS = 10
WIDTH = 32


@cache
def encoder_pass() -> Callable[[], object]:
    """Return a function that makes one pass of the encoder of `salient`, in float32."""
    model = load_model(run_folder(Path("salient")))
    image = CPU.image(torch.randint(256, (1, *model.settings.network.size, 3), dtype=torch.uint8))
    one_pass = torch.no_grad()(partial(model.networks[0].with_encoding, Inputs(image)))
    one_pass()  # which loads it
    return one_pass


def own_module() -> nn.Module:
    """Return a small network with random weights, whose `encoder` comes before its dropout."""

    def layer(channels: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv2d(channels, WIDTH, 3, stride, 1), nn.ReLU())

    torch.manual_seed(0)
    module = nn.Sequential()
    module.encoder = nn.Sequential(layer(3, 2), *(layer(WIDTH) for _ in range(3)))
    module.decoder = nn.Sequential(nn.Dropout2d(0.2), layer(WIDTH), nn.Conv2d(WIDTH, 1, 1), nn.Upsample(scale_factor=2))
    return module.eval()


def peer_dropout(module: nn.Module) -> Callable[[Tensor], Tensor] | None:
    """Return torch-uncertainty's ten draws of a module, or None if it is not installed."""
    if not (spec := find_spec("torch_uncertainty")):
        return None
    peer = runpy.run_path(Path(spec.origin).with_name("methods") / "mc_dropout.py")  # which needs no Lightning
    return torch.no_grad()(peer["mc_dropout"](module, DRAWS, on_batch=False).eval())
