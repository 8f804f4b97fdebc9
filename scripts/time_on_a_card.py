"""Time a training step of `paper`, or ten `md` draws over a folder, for full_size.py. All times are for one image."""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from denseuq.engine.device import Device

SMALL = {"network": {"size": [64, 64], "decoder": {"width": 8}}}
BATCH_SIZE = 8


def step(device: Device, arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.enlarge_first:
        import_module("denseuq.networks.enlarging").FEWEST_INPUTS = sys.maxsize  # type: ignore[attr-defined]
    benchmark = import_module(f"denseuq.benchmark.{'training' if arguments.released else 'suite'}")
    changes = {"training": {"batch_size": BATCH_SIZE, "validation_fraction": 0}} | (SMALL if arguments.small else {})
    return {"seconds": benchmark.step_seconds("base", changes, 2 if arguments.small else 100, device) / BATCH_SIZE}


def seconds_of(work: Callable[[], object]) -> float:
    """Return the seconds of a second call, since the first loads the card's kernels."""
    work()
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def folder(device: Device, arguments: argparse.Namespace) -> dict[str, Any]:
    """Time our sampling and the plain loop, both from prepared images to maps in memory, and from file to file."""
    import numpy as np
    import torch
    from PIL import Image

    from denseuq.benchmark.subjects import PLAIN, RESNET_50, pictures, settings_of, untrained
    from denseuq.benchmark.suite import plain_loop
    from denseuq.config.section import merged
    from denseuq.data.store import write_store
    from denseuq.engine.batches import open_dataset
    from denseuq.engine.description import Description
    from denseuq.engine.runs import Run, copied, load_model, save_run
    from denseuq.engine.sampling import sample_dataset
    from denseuq.networks.enlarging import enlarge_first
    from denseuq.predicting import predict
    from denseuq.uncertainty.maps import planes_of

    settings = settings_of("md", merged(PLAIN, SMALL if arguments.small else {}))
    items = pictures(settings, 8 if arguments.small else 512)
    few = items[: len(items) // 8]  # for the plain loop, whose time for an image does not depend on their number
    first = torch.tensor(items[0]["image"][None])
    plain = untrained(settings, first.permute(0, 3, 1, 2) / 255)
    description = Description(settings=settings, encoder=RESNET_50, training_images=0, validation_names=[], history=[])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        save_run(Run(description, copied(plain.state_dict())), root / "run")
        (root / "images").mkdir()
        with write_store(root / "prepared.npz", "prepared") as store:
            store.header["names"] = store.header["groups"] = list(map(str, range(len(items))))
            for number, item in enumerate(items):
                store.add(number, item)
                Image.fromarray(item["image"]).save(root / f"images/{number}.jpg")
        enlarge_first(plain.to(device.target))

        def plain_maps(pixels: np.ndarray) -> Any:
            return plain_loop(plain, device.image(torch.tensor(pixels[None])).contiguous())

        def plain_files() -> None:
            for number in range(len(few)):
                maps = plain_maps(np.asarray(Image.open(root / f"images/{number}.jpg")))
                Image.fromarray((maps.mean * 255).astype(np.uint8)).save(root / "plain.png")
                np.savez(root / "plain.npz", **planes_of(maps))

        ours = load_model(root / "run")
        with open_dataset(root / "prepared.npz", description.task().targets) as data:
            sampling = seconds_of(
                lambda: [each.decompose() for each in sample_dataset(ours, data, range(len(items)), device, 0)]
            )
        files = seconds_of(lambda: predict(root / "run", [root / "images"], root / "maps", 0, panels=False))
        return {
            "device": str(device),
            "sampling_seconds": sampling / len(items),
            "file_seconds": files / len(items),
            "plain_seconds": seconds_of(lambda: [plain_maps(item["image"]) for item in few]) / len(few),
            "plain_file_seconds": seconds_of(plain_files) / len(few),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("step", "folder"))
    parser.add_argument("out", type=Path)
    for flag in "--released", "--enlarge-first", "--small":
        parser.add_argument(flag, action="store_true")
    given = parser.parse_args()
    best = Device.best()
    if not (best.is_gpu or given.small):
        sys.exit("error: torch sees no GPU")
    found = step(best, given) if given.what == "step" else folder(best.in_float32(), given)
    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.write_text(json.dumps(found))
