"""Run by test_installed.py, with timm on the path."""

import sys
from pathlib import Path

import numpy as np
import torch

try:
    import torchvision  # noqa: F401
except RuntimeError:  # beside a torch without CUDA, PyPI's build cannot load its operators, which timm does not use
    for name in [name for name in sys.modules if name.startswith("torchvision")]:
        del sys.modules[name]
    for name in "nms", "qnms":
        torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")

import timm

import denseuq
from denseuq.config.recipe import PretrainedEncoder
from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.networks.encoders.pretrained import Encoder, fetch
from denseuq.networks.split_network import Trunk

IMAGE = torch.rand(1, 3, 64, 96)
SMALL = {
    "vit_tiny_patch16_224": {"depth": 4, "embed_dim": 24},
    "swin_tiny_patch4_window7_224": {"depths": (1, 1, 1, 1), "embed_dim": 24},
    "convnext_atto": {"depths": (1, 1, 1, 1)},
    "pvt_v2_b0": {"depths": (1, 1, 1, 1)},
    "mobilenetv3_small_050": {},
}


def deepest_level(name):
    settings = PretrainedEncoder(kind="pretrained", name=name, frozen=True)
    return Trunk(Encoder(settings, fetch(settings)))(IMAGE).levels[-1]


def as_by_timm(model):
    mean, deviation = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    level = model.eval().forward_intermediates((IMAGE - mean) / deviation, 1, intermediates_only=True)[0]
    return (level - level.mean(1, keepdim=True)) / (level.var(1, keepdim=True, correction=0) + 1e-5).sqrt()


published = "timm/resnet18.a1_in1k"
expected = as_by_timm(timm.create_model(f"hf-hub:{published}", pretrained=True))
torch.testing.assert_close(deepest_level(published), expected, atol=1e-2, rtol=1e-2)

write_scenes(Scenes(count=6, seed=0), Path("data"))
for number, (name, options) in enumerate(SMALL.items()):
    model = timm.create_model(name, **options)
    timm.models.save_for_hf(model, name, model_args=options, safe_serialization=True)
    if name.startswith("vit"):  # whose statistics are not ImageNet's
        any_size = timm.create_model(name, dynamic_img_size=True, **options)
        any_size.load_state_dict(model.state_dict())
        torch.testing.assert_close(deepest_level(name), as_by_timm(any_size), atol=1e-2, rtol=1e-2)
    settings = {"network.encoder.name": name, "network.encoder.frozen": bool(number % 2)}
    trained = denseuq.train(
        "data", task="binary", method="md", out=f"runs/{name}", size=64, epochs=1, settings=settings
    )
    assert np.isfinite(trained.predict(IMAGE[0]).epistemic).all()
