"""Running a frozen encoder once over a data set, for every method to share."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from denseuq.data.store import write_store
from denseuq.engine.batches import chunks, open_dataset
from denseuq.engine.device import Device
from denseuq.networks.network import Trunk
from denseuq.work import progress

BATCH_SIZE = 4


@torch.inference_mode()
def encode(prepared: Path, out: Path, encoder: nn.Module, views: Sequence[str], device: Device) -> None:
    """Store the four features of each view of each image, as float16 (height, width, channels)."""
    trunk = Trunk(encoder)
    with open_dataset(prepared) as data, write_store(out, "features") as store:
        batches = chunks(range(len(data.prepared.names)), BATCH_SIZE)
        for indices in progress(batches, "encoding", len(batches), announce=True):
            for view in views:
                image = data.batch(indices, [view == "flipped"] * len(indices)).inputs(device).image
                with device.autocast():
                    levels = [level.permute(0, 2, 3, 1).contiguous().cpu() for level in trunk.encode(image)]
                for row, index in enumerate(indices):
                    store.add(f"{index}/{view}", {f"s{n}": s[row].numpy() for n, s in enumerate(levels, 1)})
