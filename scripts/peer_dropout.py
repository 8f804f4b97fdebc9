"""Time torch-uncertainty's MC dropout around the benchmark's network: python scripts/peer_dropout.py

Only its one module is loaded, so `pip install --no-deps torch-uncertainty einops` is enough.
"""

import runpy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from denseuq import decompose
from denseuq.allocator import keep_freed_memory
from denseuq.benchmark.sampling import DRAWS, plain_loop
from denseuq.benchmark.subjects import PLAIN, in_turn, pictures, settings_of, untrained
from denseuq.engine.device import Device
from denseuq.engine.sampling import sample
from denseuq.networks.seam import Inputs


class WithDropout(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.dropout = network, nn.Dropout(0.3)

    def forward(self, image: Tensor) -> Tensor:
        features = self.network.trunk(image)
        return self.network.heads[0](replace(features, levels=list(map(self.dropout, features.levels))))[0]


@torch.no_grad()
def main() -> None:
    keep_freed_memory()
    peer = runpy.run_path(Path(find_spec("torch_uncertainty").origin).with_name("methods") / "mc_dropout.py")
    device, settings = Device.best(), settings_of("md", PLAIN)
    stored = torch.tensor(pictures(settings, 1)[0]["image"][None])
    ours, plain = (untrained(settings, stored.permute(0, 3, 1, 2) / 255).to(device.target) for _ in range(2))
    image, network = device.image(stored), WithDropout(plain.networks[0])

    def through_the_peer(on_batch: bool) -> object:
        return decompose(peer["mc_dropout"](network, DRAWS, on_batch=on_batch).eval()(image.contiguous()).sigmoid())

    rivals = {
        "torch-uncertainty, one batch": partial(through_the_peer, True),
        "torch-uncertainty, a loop": partial(through_the_peer, False),
        "the plain loop, channels last": partial(plain_loop, device.place(ours), image),
        "denseuq": partial(sample, ours, Inputs(image), device, 0),
    }
    for name, seconds in in_turn(rivals, 3, device).items():
        print(f"{name}: {seconds:.2f} s")


if __name__ == "__main__":
    main()
