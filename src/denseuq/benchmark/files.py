"""This benchmark times the command that users run, on the CPU, from photographs on disk to their maps on disk."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import transformers
from huggingface_hub.constants import HF_HOME
from PIL import Image

from denseuq.benchmark.subjects import DRAWS, median_seconds, settings_of
from denseuq.config.study import Scenes
from denseuq.data.findings import Findings
from denseuq.data.images import read_image, resize
from denseuq.data.listing import find_images
from denseuq.data.scenes import draw_scene
from denseuq.engine.description import Description, read_description
from denseuq.engine.device import CPU
from denseuq.engine.runs import Run, copied, load_model, save_run
from denseuq.errors import InputError
from denseuq.export.precision import why_not_int8
from denseuq.methods.configured import ConfiguredModel
from denseuq.methods.novelty import summarised
from denseuq.networks.network import fetch_encoder
from denseuq.networks.split_network import Inputs

PHOTOGRAPHS = 30
PHOTOGRAPH_SIZE = (300, 400)
DINOV2_SMALL = {"hidden_size": 384, "num_attention_heads": 6, "patch_size": 14, "image_size": 518}


def file_to_file(repeats: int, run: Path | None = None, images: Path | None = None) -> dict[str, float]:
    """Return the timings of a run. By default it is `md` in `laptop` with random weights, on generated pictures."""
    if run and (reason := why_not_int8(read_description(run).settings)):
        raise InputError(f"{run}: {reason}, and the benchmark compares it with float32")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        findings = Findings()
        files = list(find_images([images or _photographs(folder / "photographs")], findings))
        findings.require_none()
        if len(files) < 2:
            raise InputError(f"{images}: give a folder of several photographs")
        run = run or untrained_run(folder)

        def predicting(count: int, precision: str, *options: str) -> Callable[[], None]:
            arguments = "predict", run, *files[:count], "--out", folder / "maps", "--precision", precision, *options
            return partial(_python, folder, "-m", "denseuq", *arguments)

        commands: dict[str, Callable[[], object]] = {
            "import_torch": partial(_python, folder, "-c", "import torch"),
            "first_image": predicting(1, "int8"),
            "first_image_float32": predicting(1, "float32"),
            "with_panels": predicting(len(files), "int8"),
            "int8": predicting(len(files), "int8", "--no-panels"),
            "float32": predicting(len(files), "float32", "--no-panels"),
        }
        commands["first_image"]()  # which prepares the int8 model
        seconds = median_seconds(commands | _passes(run, files[0]), repeats, CPU)

    # A further image costs what all of them take beyond the first.
    starts = {"with_panels": "first_image", "int8": "first_image", "float32": "first_image_float32"}
    seconds |= {name: (seconds[name] - seconds[first]) / (len(files) - 1) for name, first in starts.items()}
    seconds["encoder"] /= DRAWS
    return {f"{name}_seconds": value for name, value in seconds.items()} | {
        "images": len(files),
        "gain_from_reuse": seconds["baseline"] / seconds["float32"],
        "gain_from_arithmetic": seconds["float32"] / seconds["int8"],
    }


def _python(folder: Path, *arguments: object) -> None:
    """Run Python in a fresh process, on the CPU and with `folder` as its cache. The model hub's stays where it is."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "XDG_CACHE_HOME": str(folder), "HF_HOME": HF_HOME}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace"))


def _passes(run: Path, file: Path) -> dict[str, Callable[[], object]]:
    """Return two functions that each make ten passes in float32: of the encoder alone, and of the whole network."""
    model = load_model(run)
    image = CPU.image(torch.tensor(resize(read_image(file), model.settings.network.size or ())[None]))
    encoder, whole = (partial(each, Inputs(image)) for each in (model.networks[0].with_encoding, model.plain_pass))
    encoder()  # which loads it
    return {"encoder": partial(_ten_times, encoder), "baseline": partial(_ten_times, whole)}


@torch.no_grad()
def _ten_times(one: Callable[[], object]) -> None:
    for _ in range(DRAWS):
        one()


def _photographs(folder: Path) -> Path:
    """Write generated photographs into the folder, and return it."""
    folder.mkdir()
    for index in range(PHOTOGRAPHS):
        scene = draw_scene(Scenes(count=PHOTOGRAPHS, seed=0, side=PHOTOGRAPH_SIZE[1]), index)
        Image.fromarray(resize(scene.image, PHOTOGRAPH_SIZE)).save(folder / f"{index}.jpg")
    return folder


def untrained_run(folder: Path) -> Path:
    """Save `md` in the `laptop` recipe with random weights, and return the run's folder."""
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    transformers.Dinov2Model(transformers.Dinov2Config(**DINOV2_SMALL)).save_pretrained(folder / "encoder")
    settings = settings_of("md", {"network": {"encoder": {"name": str(folder / "encoder")}}}, "laptop")
    identity = fetch_encoder(settings.network)
    channels = DINOV2_SMALL["hidden_size"]
    description = Description(settings=settings, encoder=identity, training_images=1, validation_names=[], history=[])
    novelty = summarised(torch.randn(8 * channels, channels), [torch.randn(channels, channels) for _ in range(4)])
    weights = copied(ConfiguredModel(settings, identity, 1).state_dict())
    save_run(Run(description, weights, novelty=novelty), folder / "run")
    return folder / "run"
