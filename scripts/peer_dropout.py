"""Time torch-uncertainty's MC dropout around the benchmark's networks: python scripts/peer_dropout.py resnet|dinov2

Only its one module is loaded, so `pip install --no-deps torch-uncertainty einops` is enough.
"""

import runpy
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from denseuq import decompose
from denseuq.allocator import keep_freed_memory
from denseuq.benchmark.files import untrained_run
from denseuq.benchmark.subjects import DRAWS, PLAIN, median_seconds, pictures, settings_of, untrained
from denseuq.benchmark.suite import plain_loop
from denseuq.engine.device import CPU, Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import sample
from denseuq.export.onnx_backend import OnnxBackend
from denseuq.export.recording import exported
from denseuq.networks.split_network import Inputs

Rivals = dict[str, Callable[[], object]]


class WithDropout(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.dropout = nn.Dropout(0.3)

    def forward(self, image: Tensor) -> Tensor:
        features = self.network.trunk(image)
        return self.network.heads[0](replace(features, levels=list(map(self.dropout, features.levels))))[0][:, 0]


def of_the_peer(network: nn.Module, image: Tensor) -> Rivals:
    peer = runpy.run_path(Path(find_spec("torch_uncertainty").origin).with_name("methods") / "mc_dropout.py")

    def maps(on_batch: bool) -> object:
        sampler = peer["mc_dropout"](WithDropout(network), DRAWS, on_batch=on_batch).eval()
        return decompose(sampler(image.contiguous()).sigmoid())

    return {"torch-uncertainty, one batch": partial(maps, True), "torch-uncertainty, a loop": partial(maps, False)}


def on_resnet() -> dict[str, float]:
    device = Device.best()
    settings = settings_of("md", PLAIN)
    stored = torch.tensor(pictures(settings, 1)[0]["image"][None])
    ours, plain = (untrained(settings, stored.permute(0, 3, 1, 2) / 255).to(device.target) for _ in range(2))
    image = device.image(stored)
    rivals = of_the_peer(plain.networks[0], image) | {
        "the plain loop, channels last": partial(plain_loop, device.place(ours), image),
        "denseuq": partial(sample, ours, Inputs(image), device, 0),
    }
    return median_seconds(rivals, 3, device)


def on_dinov2() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        run = untrained_run(Path(folder))
        ours = CPU.place(load_model(run))
        pixels = pictures(ours.settings, 1)[0]["image"]
        image = CPU.image(torch.tensor(pixels[None]))
        rivals = of_the_peer(ours.networks[0], image) | {
            "denseuq, float32": lambda: sample(ours, Inputs(image), CPU, 0)[0].decompose(),
            "denseuq, int8": partial(OnnxBackend(exported(run, pixels.shape[:2], int8=True)).arrays, pixels),
        }
        return median_seconds(rivals, 5, CPU)


if __name__ == "__main__":
    keep_freed_memory()
    with torch.no_grad():
        for name, seconds in {"resnet": on_resnet, "dinov2": on_dinov2}[sys.argv[1]]().items():
            print(f"{name}: {seconds:.2f} s")
