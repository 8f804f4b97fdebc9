"""A user's program, written against release fea731d. It may be added to, but nothing in it may change.

It runs in the folder that the archive unpacks to. Each part returns what it saw, as JSON values.
"""

import csv
import io
import json
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image

import denseuq

SCENES = {"sod": "masks", "cod": "masks", "depth": "depth", "deblur": "blur"}
MAPS = ("mean", "total", "aleatoric", "epistemic", "latent", "noise")


def command(line, status=0):
    """As `python -m denseuq`, but in this process, so that torch is imported only once."""
    with patch.object(sys, "argv", ["denseuq", *line.split()]), redirect_stdout(io.StringIO()) as printed:
        try:
            runpy.run_module("denseuq", run_name="__main__")
        except SystemExit as stop:
            assert int(bool(stop.code)) == status, f"denseuq {line}: {stop.code}\n{printed.getvalue()}"
    return printed.getvalue()


def data(task, part="test"):
    return Path(f"data/generated/mini/{SCENES[task]}-{part}")


def first_image(task):
    return min((data(task) / "images").iterdir())


def training(task, method, out):
    return f"train {data(task, 'train')} --task {task} --method {method} --out {out} --recipe mini --params params.yaml"


def seen(maps):
    """Each map's shape and mean, and one of its pixels."""
    planes = {name: np.asarray(plane) for name in MAPS if (plane := getattr(maps, name)) is not None}
    return {name: [*p.shape, float(p.mean()), float(p.flat[p.size // 3])] for name, p in planes.items()}


def stored_runs():
    found = {}
    for run in sorted([*Path("runs").glob("[!.]*"), *Path("results/mini/runs").glob("*/*/*/seed0")]):
        model = denseuq.load(run=run)
        maps = model.predict(image=first_image(model.task), seed=1)
        assert isinstance(maps, denseuq.Maps)
        found[run.as_posix()] = {"task": model.task, "method": model.method, **seen(maps)}
    return found


def stored_calibrations():
    masks, image = denseuq.load("runs/sod-md"), Image.open(first_image("sod"))
    names = ("smoothing", "temperature", "logit", "dense")
    found = {name: seen(masks.predict(image, calibrator=name)) for name in names}
    depth = denseuq.load("results/mini/runs/depth/tiny/md/seed0")
    return found | {"variance": seen(depth.predict(np.array(Image.open(first_image("depth"))), 0, "variance"))}


def stored_predictions():
    options = {
        "sod": f"--images {data('sod')}/images --thresholds 0.5 0.5",
        "depth": "--depth-scale 1000 --square 8",
        "deblur": "--square 8 --protocol realblur",
    }
    return {
        task: json.loads(command(f"score predictions/{task} {data(task)}/targets --task {task} {more} --json"))
        for task, more in options.items()
    }


def functions():
    draws = np.random.default_rng(0).random((3, 2, 16, 16))
    masks = denseuq.decompose(draws)
    depths = denseuq.decompose(samples=torch.tensor(draws + 1), measure="variance", noise=torch.tensor(draws / 2))
    own = denseuq.Maps(masks.mean, masks.total, masks.aleatoric, masks.epistemic, masks.latent, noise=None)
    found = {"entropy": seen(masks), "variance": seen(depths)}
    found["score"] = denseuq.score(pairs=[(own, draws[0, 0] > 0.5)], task="sod")

    torch.manual_seed(0)
    modules = [torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Conv2d(3, 2, 3, padding=1)) for _ in range(2)]
    images = torch.rand(2, 3, 16, 16)
    for method, options in {"base": {}, "md": {"draws": 4, "seed": 1}, "tta": {"scales": (1, 2)}}.items():
        maps = denseuq.sample(modules[0], images, task="cod", method=method, read=lambda y: y[:, :1], **options)
        found[method] = seen(maps)
    pairs = denseuq.sample(
        modules=modules, images=images, task="depth", method="ensemble", read=lambda y: (y[:, :1], y[:, 1:].exp())
    )
    try:
        denseuq.decompose(draws + 1)
    except denseuq.InputError as error:
        found["refusal"] = isinstance(error, ValueError)
    return found | {"ensemble": seen(pairs)}


def commands():
    assert command("--version").startswith("denseuq ")
    assert all(flag in command("bench --help") for flag in ("--repeats", "--training", "--json"))
    found = {"check": json.loads(command(f"check {data('depth')} --task depth --depth-scale 1000 --json"))}

    command(
        training("depth", "md", "new/depth") + " --depth-scale 1000 --epochs 1 --seed 2 --set training.batch_size=2"
    )
    command(training("cod", "jitter", "new/cod") + " --variant frozen --epochs 1")
    command(f"train {data('sod')} --task sod --method md --out new/sod --recipe demo --params released.yaml --epochs 1")
    for task in "depth", "cod", "sod":
        found[task] = json.loads(Path(f"new/{task}/run.json").read_text())["settings"]

    # Over the prediction that the release wrote.
    images, out = data("depth") / "images", Path("predictions/depth")
    command(f"predict runs/depth-md {images} --out {out} --seed 1 --depth-scale 1000 --calibrator variance")
    with (out / "review.csv").open() as table, np.load(out / f"{first_image('depth').stem}.npz") as arrays:
        found["review"] = [row | {"score": float(row["score"])} for row in csv.DictReader(table)]
        found["arrays"] = {name: float(array.mean()) for name, array in arrays.items()}
    found["files"] = {path.as_posix(): True for path in out.rglob("*.*")}

    command("init new/project")
    return found | {"init": Path("new/project/Snakefile").is_file()}


def study():
    cell = "--task sod --variant tiny --method md --dataset masks-test --seed 0"
    tree = json.loads(command(f"lineage results/mini/metrics.csv {cell} --json"))

    def outline(node):
        made_by = {key: node["made_by"][key] for key in ("job", "identity", "labels", "params", "sources", "outputs")}
        inputs = {child["path"]: outline(child) for child in node["inputs"]}
        return {"sha256": node["sha256"], "made_by": made_by, "warns": isinstance(node["warnings"], list), **inputs}

    command("keep --study mini --stage train --reason upgrade")
    command("keep --reason upgrade")
    return {"lineage": outline(tree), "track": command("track --study mini")}


PARTS = (stored_runs, stored_calibrations, stored_predictions, functions, commands, study)
