"""Time ten draws of a ResNet-50 U-Net with a named trunk, beside torch-uncertainty: python scripts/peer_module.py

It needs `pip install segmentation-models-pytorch einops` and `pip install --no-deps torch-uncertainty`.
"""

import runpy
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch import nn

import denseuq
from denseuq.allocator import keep_freed_memory
from denseuq.benchmark.subjects import median_seconds
from denseuq.engine.device import Device

DRAWS = 10
SIDE = 352
REPEATS = 5


@torch.no_grad()
def main() -> None:
    keep_freed_memory()
    peer = runpy.run_path(Path(find_spec("torch_uncertainty").origin).with_name("methods") / "mc_dropout.py")
    device = Device.best("float32")
    torch.manual_seed(0)
    unet = smp.Unet("resnet50", encoder_weights=None)
    image = torch.rand(1, 3, SIDE, SIDE, device=device.target)
    for block in unet.decoder.blocks:
        block.conv2.append(nn.Dropout2d(0.2))
    for _ in range(20):  # so that the running statistics suit the random weights
        unet.to(device.target)(torch.rand(2, 3, 64, 64, device=device.target))
    unet.eval()
    model = denseuq.wrap(unet, task="binary", method="md", draws=DRAWS, trunk="encoder")

    def through_the_peer(on_batch: bool) -> denseuq.Maps:
        torch.manual_seed(0)
        draws = peer["mc_dropout"](unet, DRAWS, on_batch=on_batch).eval()(image).sigmoid()
        unet.eval()
        return denseuq.decompose(draws, draw_axes=1)

    ours = model.predict(image)
    loop = through_the_peer(on_batch=False)
    errors = (np.abs(getattr(ours, name) - getattr(loop, name).cpu().numpy()).max() for name in ("mean", "epistemic"))
    print(f"largest difference from the loop: {max(errors):.1e}; mean epistemic map: {ours.epistemic.mean():.3f}")
    rivals = {
        "the trunk alone": partial(unet.encoder, image),
        "torch-uncertainty, one batch": partial(through_the_peer, True),
        "torch-uncertainty, a loop": partial(through_the_peer, False),
        "denseuq": partial(model.predict, image),
    }
    seconds = median_seconds(rivals, REPEATS, device)
    for name, taken in seconds.items():
        print(f"{name}: {taken:.3f} s")
    share = DRAWS * seconds["the trunk alone"] / seconds["torch-uncertainty, a loop"]
    print(f"the trunk's share, {share:.2f}, predicts a ratio of {DRAWS / (share + DRAWS * (1 - share)):.2f}")
    print(f"measured against the loop: {seconds['torch-uncertainty, a loop'] / seconds['denseuq']:.2f}")


if __name__ == "__main__":
    main()
