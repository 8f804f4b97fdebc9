"""A user's program, written against the manual of release f3435ee. It may be added to, but nothing in it may change.

It runs in the folder that the archive unpacks to. Each part returns what it saw, as JSON values.
"""

import csv
import json
import warnings
from pathlib import Path

import numpy as np
import torch
from program_fea731d import command

import denseuq

FOLDERS = {"binary": "masks", "sod": "masks", "multiclass": "classes", "depth": "depth", "deblur": "blur"}
MAPS = (
    *("mean", "total", "aleatoric", "epistemic", "latent", "noise", "mask", "novelty"),
    *("relative", "relative_shape", "covered", "lower", "upper"),
)
# Each stored guarantee, with its task and its run.
GUARANTEED = {
    "binary": ("binary", "runs/binary-md"),
    "adaptive": ("binary", "runs/binary-md"),
    "multiclass": ("multiclass", "runs/multiclass-md"),
    "depth": ("depth", "runs/depth-md"),
    "int8": ("binary", "runs/frozen-md"),
}


def data(task, part="test"):
    return Path(f"own/{FOLDERS[task]}-{part}")


def first_image(task):
    return min((data(task) / "images").iterdir())


def training(task, method, out, folder=None):
    folder = folder or data(task, "train")
    return f"train {folder} --task {task} --method {method} --out {out} --recipe mini --params params.yaml"


def network(seed=0):
    """Return a user's module, with weights that are the same on every machine."""
    layers = torch.nn.Conv2d(3, 4, 3, padding=1), torch.nn.ReLU(), torch.nn.Dropout(0.2), torch.nn.Conv2d(4, 1, 1)
    module = torch.nn.Sequential(*layers)
    rng = np.random.default_rng(seed)
    for weight in module.parameters():
        weight.data = torch.tensor(rng.integers(-64, 64, weight.shape) / 64, dtype=torch.float32)
    return module


def seen(maps):
    """Return each map's shape and mean."""
    planes = {name: np.asarray(plane) for name in MAPS if (plane := getattr(maps, name)) is not None}
    return {name: [*plane.shape, float(plane.mean())] for name, plane in planes.items()}


def rows_of(table):
    return list(csv.DictReader(Path(table).read_text().splitlines()))


def stored_runs():
    found = {}
    for run in sorted([*Path("runs").glob("[!.]*-*"), *Path("results/mini/runs").glob("*/*/*/seed0")]):
        model = denseuq.load(run, device="cpu", precision="float32")
        maps = model.predict(first_image(model.task))
        found[run.as_posix()] = {"task": model.task, "method": model.method, **seen(maps)}
    image = first_image("binary")
    found["module"] = seen(denseuq.load("runs/module", module=network(1)).predict(image))
    found["auto"] = seen(denseuq.load("runs/frozen-md").predict(image))
    found["draws"] = seen(denseuq.load("runs/binary-md", draws=5).predict([image, image], seed=2)[1])
    found["samples"] = list(denseuq.load("runs/binary-mixture").draws(image, 4).shape)
    for task, calibrator in ("binary", "dense"), ("multiclass", "temperature"), ("depth", "variance"):
        found[calibrator] = seen(denseuq.load(f"runs/{task}-md").predict(first_image(task), calibrator=calibrator))
    return found


def stored_guarantees():
    found = {}
    for name, (task, run) in GUARANTEED.items():
        file = f"guarantees/{name}.json"
        guarantee = denseuq.Guarantee.load(file)
        keys = ("promise", "alpha", "delta", "threshold", "multiple", "risk", "set_size")
        found[name] = {key: getattr(guarantee, key) for key in keys}
        assert guarantee.promise in str(guarantee)
        found[name]["sets"] = seen(denseuq.load(run).predict(first_image(task), guarantee=file))
        command(f"predict {run} {data(task)} --out new/{name} --guarantee {file} --no-panels")
        scores = json.loads(command(f"score new/{name} {data(task)} --task {task} --guarantee {file} --json"))
        found[name]["set_size_scored"] = scores["set_size"]
        found[name]["risk_scored"] = scores["risk"]
    wrapped = denseuq.wrap(network(), task="binary", method="tta")
    guarantee = denseuq.Guarantee.load("guarantees/wrapped.json")
    return found | {"wrapped": seen(guarantee.apply(wrapped.predict(first_image("binary"))))}


def stored_predictions():
    found = {}
    for task in "binary", "multiclass", "depth":
        found[task] = json.loads(command(f"score predictions/{task} {data(task)} --task {task} --square 8 --json"))
    command("score predictions/annotated own/annotated --task binary --per-image new/scores.csv")
    found["ged"] = [float(row["ged"]) for row in rows_of("new/scores.csv")]
    found["aligned"] = json.loads(command(f"score predictions/depth {data('depth')} --task depth --align --json"))["n"]

    # A guarantee from the release's predictions serves the predictions of today.
    options = "--task binary --alpha 0.3 --out new/guarantee.json"
    command(f"conformalize predictions/binary {data('binary')} {options}")
    found["threshold"] = denseuq.Guarantee.load("new/guarantee.json").threshold
    command(f"predict runs/binary-md {data('binary')} --out predictions/binary --guarantee new/guarantee.json")
    found["review"] = [[row["rank"], row["image"]] for row in rows_of("predictions/binary/review.csv")]
    return found


def stored_export():
    import onnxruntime

    command("export runs/binary-md --out new/md.onnx --precision float32")
    images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
    found = {}
    for file in "exports/md.onnx", "new/md.onnx":
        session = onnxruntime.InferenceSession(file)
        outputs = session.run(["mean", "total", "aleatoric", "epistemic"], {"image": images})
        about = json.loads(session.get_modelmeta().custom_metadata_map["denseuq"])
        found[file] = [about["format"], about["precision"], *(float(output.mean()) for output in outputs)]
    return found


def own_modules():
    image = first_image("binary")
    model = denseuq.wrap(network(), task="binary", method="md", draws=4, trunk="1", size=32, mean=0.5, std=0.25)
    assert model.calibrate(data("binary", "train")) is model
    maps = model.predict(image, calibrator="temperature")
    maps.plot().savefig("panel.png")
    maps.save("photo.npz")
    found = {"md": seen(maps), "saved": dict.fromkeys(np.load("photo.npz"), True)}
    found["unfamiliar"] = isinstance(maps.is_unfamiliar, bool)
    found["review"] = model.review(sorted(data("binary").glob("images/*")), out="to-check")

    members = denseuq.wrap([network(0), network(1)], task="binary", method="ensemble", device="cpu")
    views = denseuq.wrap(network(), task="binary", method="tta", scales=(0.75, 1), read=lambda out: out / 2)
    found["ensemble"] = seen(members.predict(image))
    found["tta"] = seen(views.predict(np.zeros((24, 24, 3), np.uint8)))
    guarantee = views.conformalize(data("binary"), alpha=0.3)
    guarantee.save("guarantee.json")
    found["covered"] = seen(views.predict(image, guarantee="guarantee.json"))["covered"]

    models = {"mine": members, "run": "runs/binary-md", "files": "predictions/binary"}
    compared = denseuq.compare(models, data("binary"), out="comparison")
    found["compared"] = {name: [scores["n"], scores["dice"], scores["ece"]] for name, scores in compared.items()}
    assert Path("comparison/report.html").is_file()

    settings = {"training.batch_size": 4, "training.precision": "float32"}
    options = {"task": "binary", "method": "md", "size": 32, "epochs": 1, "settings": settings}
    trained = denseuq.train(data("binary", "train"), out="new/module", module=network(), **options)
    return found | {"trained": seen(trained.predict(image))["mean"]}


def functions():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(4, 2, 3, 8, 8))
    softmax = np.exp(logits) / np.exp(logits).sum(2, keepdims=True)
    classes = denseuq.decompose(softmax, draw_axes=1, class_axis=2)
    truth = softmax[0].argmax(1)
    truth[:, 0] = 9
    scores = denseuq.score([(classes, truth)], task="multiclass", ignore_index=9)
    found = {"classes": {name: scores[name] for name in ("n", "miou", "ece", "nll", "error_ap")}}

    probabilities = rng.random((30, 8, 8))
    pairs = [(denseuq.decompose(probabilities[None], draw_axes=1), probabilities > rng.random((30, 8, 8)))]
    guarantee = denseuq.conformalize(pairs, task="binary", alpha=0.2, delta=0.1, adaptive=True)
    with warnings.catch_warnings(action="ignore"):
        scores = denseuq.score(pairs, task="binary", guarantee=guarantee)
    return found | {"guarantee": [guarantee.threshold, scores["risk"], scores["set_size"]]}


def commands():
    report = json.loads(command("check own/declared --task multiclass --json"))
    found = {"check": [report["pairs"], report["problems"]]}
    command(training("multiclass", "base", "new/declared", "own/declared") + " --epochs 1")
    command(training("binary", "md", "new/semi") + f" --unlabelled {data('binary')} --epochs 1")
    command(training("binary", "md", "new/scribbles") + " --ignore-index 7 --set training.smoothness=1 --epochs 1")
    command(training("binary", "base", "new/factory") + " --variant module --epochs 1")
    command(f"suggest runs/binary-md {data('binary')} --count 2 --out new/next.csv")
    found["suggested"] = [[row["rank"], row["image"]] for row in rows_of("new/next.csv")]
    command("predict runs/binary-mixture own/annotated --samples 4 --out new/samples --precision float32")
    found["files"] = {path.as_posix(): True for path in Path("new/samples").rglob("*.*")}
    assert all(flag in command("doctor --help") for flag in ("--study", "--profile", "--config", "--wait"))
    return found


def published_study():
    assert "problems: 0" in command("verify --study mini")
    cell = "--task multiclass --variant tiny --method md --dataset classes-test --seed 0"
    tree = json.loads(command(f"lineage results/mini/metrics.csv {cell} --json"))

    def outline(node):
        made_by = {key: node["made_by"][key] for key in ("job", "identity", "labels", "params", "sources", "outputs")}
        return {"made_by": made_by, **{child["path"]: outline(child) for child in node["inputs"]}}

    return {"sha256": tree["sha256"], "lineage": outline(tree)}


PARTS = (
    *(stored_runs, stored_guarantees, stored_predictions, stored_export),
    *(own_modules, functions, commands, published_study),
)
