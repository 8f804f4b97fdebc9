"""Running a frozen encoder once over a data set, for every method to share."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from denseuq.data.prepared import open_prepared
from denseuq.data.store import GrowingStore
from denseuq.engine.device import CPU, Device
from denseuq.export.onnx_backend import OnnxBackend
from denseuq.networks.split_network import Trunk
from denseuq.work import chunks, progress

log = logging.getLogger(__name__)
BATCH_SIZE = 4
PART = 64  # the most batches that a stop loses

Levels = dict[str, np.ndarray]


def encode(
    prepared: Path,
    out: Path,
    encoder: nn.Module,
    views: Sequence[str],
    device: Device,
    checkpoint: Path,
    *,
    int8: bool = False,
) -> None:
    """Store the four features of each view of each image, as float16 (height, width, channels).

    They grow in the folder `checkpoint`, from where another attempt carries on.
    """
    store = GrowingStore(checkpoint)
    with open_prepared(prepared) as images:
        # A scan's slices and patches are too many to keep, so its encoder runs live.
        left = range(store.notes.get("images", 0), 0 if "scans" in images.header else len(images.names))
        if store.notes:
            log.info("resumed, with %d images left to encode", len(left))
        if int8 and left and not device.is_gpu:
            levels_of = _in_int8(Trunk(encoder), images.array(0, "image"))
        else:
            levels_of = partial(_in_torch, device.place(Trunk(encoder)), device)
        batches = chunks(left, BATCH_SIZE)
        each = progress(batches, "encoding", len(batches), announce=True)
        for _ in range(0, len(batches), PART):
            with store.part() as writer:
                for indices in islice(each, PART):
                    stacked = np.stack([images.array(index, "image") for index in indices])
                    for view in views:
                        found = levels_of(stacked[:, :, ::-1].copy() if view == "flipped" else stacked)
                        for index, levels in zip(indices, found, strict=True):
                            writer.add(f"{index}/{view}", levels)
                    store.notes["images"] = indices[-1] + 1
    store.finish(out, "features")


def _levels(trunk: Trunk, device: Device, stacked: Tensor) -> dict[str, Tensor]:
    with device.autocast():
        return {f"s{n}": level.permute(0, 2, 3, 1) for n, level in enumerate(trunk.encode(device.image(stacked)), 1)}


@torch.inference_mode()
def _in_torch(trunk: Trunk, device: Device, stacked: np.ndarray) -> list[Levels]:
    levels = {
        name: s.contiguous().cpu().numpy() for name, s in _levels(trunk, device, torch.from_numpy(stacked)).items()
    }
    return [{name: level[row] for name, level in levels.items()} for row in range(len(stacked))]


def _in_int8(trunk: Trunk, example: np.ndarray) -> Callable[[np.ndarray], list[Levels]]:
    from denseuq.export.conversion import converted, for_a_batch, quantised

    def of_one(pixels: Tensor) -> dict[str, Tensor]:
        return {name: level[0] for name, level in _levels(trunk, CPU, pixels[None]).items()}

    model = quantised(converted(of_one, torch.tensor(example), "network.encoder.int8_cache"))
    compiled = OnnxBackend(for_a_batch(model, {}), torch.get_num_threads())
    return lambda stacked: list(map(compiled.arrays, stacked))
