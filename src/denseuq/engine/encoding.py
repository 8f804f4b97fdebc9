"""Running a frozen encoder once over a data set, for every method to share."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from denseuq.data.prepared import open_prepared
from denseuq.data.store import write_store
from denseuq.engine.device import Device
from denseuq.networks.trunk import Trunk
from denseuq.work import chunks, progress

BATCH_SIZE = 4


@torch.inference_mode()
def encode(prepared: Path, out: Path, encoder: nn.Module, views: Sequence[str], device: Device) -> None:
    """Store the four features of each view of each image, as float16 (height, width, channels)."""
    trunk = Trunk(encoder)
    with open_prepared(prepared) as images, write_store(out, "features") as store:
        batches = chunks(range(len(images.names)), BATCH_SIZE)
        for indices in progress(batches, "encoding", len(batches), announce=True):
            stacked = torch.from_numpy(np.stack([images[index]["image"] for index in indices]))
            for view in views:
                image = device.image(stacked.flip(2) if view == "flipped" else stacked)
                with device.autocast():
                    levels = [level.permute(0, 2, 3, 1).contiguous().cpu() for level in trunk.encode(image)]
                for row, index in enumerate(indices):
                    store.add(f"{index}/{view}", {f"s{n}": s[row].numpy() for n, s in enumerate(levels, 1)})
