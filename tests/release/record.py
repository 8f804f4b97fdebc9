"""Make the archive of a release. Run it with that release's code: python tests/release/record.py OUT.tar.xz"""

import json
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

import program
import torch
import yaml
from transformers import Dinov2Config, Dinov2Model

from denseuq.engine.resuming import Resumable

PLUGIN = """import torch


def perturb(features, generator, strength):
    images = len(features) if generator is None else 1
    return features * (1 + strength * torch.randn(images, features.shape[1], 1, 1, generator=generator))
"""
# The pictures would double its size.
LEFT_OUT = (".snakemake", "__pycache__", "cache", "logs", "panels", "review")


def make_study():
    program.command("init .")
    Path("params.yaml").rename("released.yaml")
    shutil.copy(Path(__file__).with_name("every-key.yaml"), "params.yaml")
    Path("denseuq_jitter.py").write_text(PLUGIN)
    subprocess.run([sys.executable, "-m", "snakemake", "claims"], check=True)
    shutil.rmtree("results/mini/figures")


def make_runs():
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=8, image_size=32)
    Dinov2Model(config).save_pretrained("vit")
    for method in yaml.safe_load(Path("params.yaml").read_text())["methods"]:
        program.command(program.training("sod", method, f"runs/sod-{method}"))
    program.command(program.training("cod", "md", "runs/cod-md") + " --variant frozen")
    for task in "depth", "deblur":
        for method in "md", "kendall_gal":
            program.command(program.training(task, method, f"runs/{task}-{method}"))
    for task in "sod", "depth", "deblur":
        program.command(f"predict runs/{task}-md {program.data(task)}/images --out predictions/{task}")


def make_checkpoint():
    after_step = Resumable.after_step

    def interrupt(callback, state):
        if state.step == 4:
            signal.raise_signal(signal.SIGINT)
        after_step(callback, state)

    with patch.object(Resumable, "after_step", interrupt):
        program.command(program.training("sod", "md", "runs/resumed"), status=1)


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
            make_study()
            make_runs()
            make_checkpoint()
        with chdir(shutil.copytree(stored, used, dirs_exist_ok=True)):
            expected = {part.__name__: part() for part in program.PARTS}
        Path(stored, "expected.json").write_text(json.dumps(expected))
        with tarfile.open(out, "w:xz") as archive:
            archive.add(stored, ".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
