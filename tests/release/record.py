"""Make the archive of release f3435ee. Run it with that release's code: python tests/release/record.py OUT.tar.xz"""

import json
import lzma
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import program_f3435ee as program
import torch
from PIL import Image
from program_f3435ee import command, data, training
from transformers import Dinov2Config, Dinov2Model

import denseuq
from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.training.resuming import Resumable

PLUGIN = """import torch


def perturb(features, generator, strength):
    images = len(features) if generator is None else 1
    return features * (1 + strength * torch.randn(images, features.shape[1], 1, 1, generator=generator))
"""
FACTORY = """from torch import nn


def build(width):
    return nn.Sequential(nn.Conv2d(3, width, 5, padding=2), nn.ReLU(), nn.Dropout(0.2), nn.Conv2d(width, 1, 1))
"""
DECLARATIONS = r"""format: denseuq-dataset
version: 1
class_names: [sky, ground, blob, stripes]
class_colours: [blue, "#008000", [255, 0, 0], white]
ignore_colour: black
mask_suffix: _classes
window: [0, 1020]
groups: '^(patient\d+)_'
"""
# The archive of fea731d has the other methods.
METHODS = ("md", "jitter", "laplace", "ssn", "mixture")
# The pictures would double its size.
LEFT_OUT = (".snakemake", "__pycache__", "cache", "logs", "panels", "hooks")


def commit():
    subprocess.run(["git", "add", "--all"], check=True)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *author, "commit", "--quiet", "--message", "A step"], check=True)


def make_published_study():
    command("init .")
    Path("params.yaml").rename("released.yaml")
    shutil.copy(Path(__file__).with_name("every-key.yaml"), "params.yaml")
    Path("denseuq_jitter.py").write_text(PLUGIN)
    Path("denseuq_net.py").write_text(FACTORY)
    subprocess.run(["git", "init", "--quiet"], check=True)
    commit()
    subprocess.run([sys.executable, "-m", "snakemake", "claims"], check=True)
    command("publish")
    shutil.rmtree("results/mini/figures")


def make_data():
    for seed, (task, kind) in enumerate(program.FOLDERS.items()):
        if not data(task).exists():
            write_scenes(Scenes(kind=kind, count=12, seed=20 + seed, side=40), data(task, "train"))
            write_scenes(Scenes(kind=kind, count=4, seed=30 + seed, side=32), data(task))

    shutil.copytree(data("binary") / "images", "own/annotated/images")
    for annotator, shift in ("first", 0), ("second", 2):
        Path(f"own/annotated/targets/{annotator}").mkdir(parents=True)
        for path in data("binary").glob("targets/*"):
            mask = np.roll(Image.open(path), shift, 0)
            Image.fromarray(mask).save(f"own/annotated/targets/{annotator}/{path.name}")

    colours = np.zeros((256, 3), np.uint8)
    colours[:4] = (0, 0, 255), (0, 128, 0), (255, 0, 0), (255, 255, 255)
    for side in "images", "targets":
        Path("own/declared", side).mkdir(parents=True)
    Path("own/declared/dataset.yaml").write_text(DECLARATIONS)
    for number, path in enumerate(sorted(data("multiclass").glob("images/*"))):
        stem = f"patient{number // 2}_{number}"
        Image.fromarray(4 * np.uint16(Image.open(path).convert("L"))).save(f"own/declared/images/{stem}.png")
        classes = np.asarray(Image.open(data("multiclass") / "targets" / path.name))
        Image.fromarray(colours[classes]).save(f"own/declared/targets/{stem}_classes.png")


def make_runs():
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=8, image_size=32)
    Dinov2Model(config).save_pretrained("vit")
    for method in METHODS:
        command(training("binary", method, f"runs/binary-{method}"))
    for task in "multiclass", "depth", "deblur":
        command(training(task, "md", f"runs/{task}-md"))
    command(training("multiclass", "tta", "runs/multiclass-tta"))
    command(training("binary", "base", "runs/unet-base") + " --variant unet")
    command(training("binary", "md", "runs/factory-md") + " --variant module")
    checked_in_int8 = " --variant frozen --set training.precision=auto --set training.validation_fraction=0.85"
    command(training("binary", "md", "runs/frozen-md") + checked_in_int8)
    assert Path("runs/frozen-md/precision.json").exists()
    options = {"task": "binary", "method": "md", "size": 32, "epochs": 1}
    denseuq.train(data("binary", "train"), out="runs/module", module=program.network(), **options)


def make_predictions_and_guarantees():
    for task in "binary", "multiclass", "depth":
        command(f"predict runs/{task}-md {data(task)} --out predictions/{task}")
    command("predict runs/binary-mixture own/annotated --samples 16 --out predictions/annotated")
    command(f"predict runs/frozen-md {data('binary')} --out predictions/int8")
    fitted = {
        "binary": "binary --alpha 0.3",
        "adaptive": "binary --alpha 0.5 --delta 0.2 --adaptive",
        "multiclass": "multiclass --alpha 0.3",
        "depth": "depth --alpha 0.3",
        "int8": "int8 --alpha 0.3",
    }
    for name, options in fitted.items():
        task, _ = program.GUARANTEED[name]
        command(f"conformalize predictions/{options} {data(task)} --task {task} --out guarantees/{name}.json")
    shutil.rmtree("predictions/int8")
    wrapped = denseuq.wrap(program.network(), task="binary", method="tta")
    wrapped.conformalize(data("binary"), alpha=0.3).save("guarantees/wrapped.json")
    command("export runs/binary-md --out exports/md.onnx")


def make_checkpoint():
    after_step = Resumable.after_step

    def interrupt(callback, state):
        if state.step == 4:
            signal.raise_signal(signal.SIGINT)
        after_step(callback, state)

    with patch.object(Resumable, "after_step", interrupt):
        command(training("binary", "md", "runs/resumed"), status=1)


def anonymous(entry):
    if Path(entry.name).name in LEFT_OUT:
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(out):
    torch.set_num_threads(1)
    sys.path.append("")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as stored, tempfile.TemporaryDirectory() as used:
        with chdir(stored):
            make_published_study()
            make_data()
            make_runs()
            make_predictions_and_guarantees()
            make_checkpoint()
        expected = {}
        for part in program.PARTS:
            with chdir(shutil.copytree(stored, Path(used, part.__name__))):
                expected[part.__name__] = part()
        Path(stored, "expected.json").write_text(json.dumps(expected))
        with tarfile.open(out, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            archive.add(stored, ".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
