"""Measure one image's memory in a float32 training step of the paper study: python scripts/gpu_memory.py

It counts a step's memory at full size on fake tensors, which compute nothing.
"""

import torch
from torch._subclasses.fake_tensor import FakeCopyMode, FakeTensorMode

from denseuq.config.loading import load_study
from denseuq.config.run import RunSettings
from denseuq.engine.device import Device
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.passes import TrainingBatch
from denseuq.networks.network import fetch_encoder
from denseuq.networks.split_network import Inputs
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs
from denseuq.tasks.objective import TargetBatch
from denseuq.training.accumulation import MEASURED_IMAGES, bytes_per_image, images_that_fit

CARD_BYTES = 24 * 10**9
METHODS = ("base", "de", "bgan", "bebm")  # the plain one, and those that hold the most at once


def summary(run: RunSettings) -> str:
    identity = fetch_encoder(run.network) if run.network.encoder.kind != "midas" else None
    model = ConfiguredModel(run, identity, MEASURED_IMAGES)
    size = run.training.patch or run.network.size
    with FakeTensorMode(allow_non_fake_inputs=True) as fake, FakeCopyMode(fake):
        image, values = (torch.empty(MEASURED_IMAGES, channels, *size) for channels in (3, model.task.channels))
        batch = TrainingBatch(Inputs(image), TargetBatch(values, values[:, :1]), torch.arange(MEASURED_IMAGES), 1)
        per_image = bytes_per_image(model, batch, Device(torch.device("cpu"), bfloat16=False))
    fitting = min(images_that_fit(model, per_image, CARD_BYTES), run.training.batch_size)
    return f"{per_image / 1e9:.1f} GB an image, {fitting} of {run.training.batch_size} at once"


if __name__ == "__main__":
    graph = plan_runs(*load_study(PARAMS_FILE, {"study": "paper", "data": "/nowhere"}))
    for task, variant in ((task, variant) for task, arms in graph.arms.items() for variant in arms):
        for method in METHODS:
            print(f"{task} {variant} {method}: {summary(graph.settings(task, variant, method, 0))}", flush=True)
