"""Every public function has an example that runs, and answers any misuse with an `InputError`."""

import doctest
import inspect
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from foreign import block
from guides import blocks_of
from PIL import Image
from torch import nn

import denseuq

PUBLIC = {name: getattr(denseuq, name) for name in denseuq.__all__}
MEMBERS = {
    "Evaluator": ("update", "compute", "reset"),
    "Guarantee": ("apply", "load", "save"),
    "Maps": ("draws", "load", "plot", "save"),
    "Predictor": ("predict", "draws", "calibrate", "conformalize", "review"),
}
PUBLIC |= {f"{owner}.{name}": getattr(PUBLIC[owner], name) for owner, names in MEMBERS.items() for name in names}
JUNK = [
    None,
    True,
    -1,
    2.5,
    float("nan"),
    "nonsense",
    b"x",
    [],
    [None],
    {},
    {1: 2},
    object(),
    np.zeros((2, 2, 2, 2, 2)),
]


def small_net():
    net = nn.Sequential()
    net.encoder, net.dropout, net.out = block(3, 4), nn.Dropout(), nn.Conv2d(4, 1, 1)
    nn.init.constant_(net.out.bias, -2)
    return net


@pytest.fixture
def place(trained, scenes_for, tmp_path, monkeypatch):
    """The files that the examples name."""
    shutil.copytree(trained("md", task="binary", count=10), tmp_path / "runs/md")
    (tmp_path / "my-data").symlink_to(scenes_for("binary", 10))
    (tmp_path / "my-test-data").symlink_to(scenes_for("binary", 6, seed=9))
    (tmp_path / "more-data").symlink_to(scenes_for("binary", 6, seed=8))
    Image.open(tmp_path / "my-data/images/scene-7-00000.png").resize((48, 48)).save(tmp_path / "photo.png")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_names_each_argument_and_its_example_runs(name, place):
    text = inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(PUBLIC[name]):
        signature = inspect.signature(PUBLIC[name])
        assert [key for key in signature.parameters if key != "self" and f"    {key}: " not in text] == []
        assert ("Returns:" in text) == (signature.return_annotation is not None)
    names = {"denseuq": denseuq, "numpy": np, "torch": torch, "my_net": small_net()}
    example = doctest.DocTestParser().get_doctest(text, names, name, None, None)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert tried and not failed


def calls():
    """Each function with arguments that work."""
    model, images = denseuq.load("runs/md"), torch.rand(1, 3, 32, 32)
    maps, of_a_module = model.predict("photo.png"), {"task": "binary", "method": "md"}

    guarantee = model.conformalize("more-data", alpha=0.5)

    def wrap(**options):
        return denseuq.wrap(**options).predict(images)

    wrap.__signature__ = inspect.signature(denseuq.wrap)
    return {
        "load": (denseuq.load, {"run": "runs/md"}),
        "wrap": (wrap, {"module": small_net(), **of_a_module}),
        "sample": (denseuq.sample, {"modules": small_net(), "images": images, **of_a_module}),
        "train": (denseuq.train, {"data": "absent", "out": "new", "module": small_net(), **of_a_module}),
        "compare": (denseuq.compare, {"models": {"a": model}, "data": "absent", "out": "new"}),
        "decompose": (denseuq.decompose, {"samples": np.full((2, 2, 3), 0.5)}),
        "score": (denseuq.score, {"pairs": [(maps, np.ones((48, 48)))], "task": "binary"}),
        "Evaluator": (denseuq.Evaluator, {"task": "binary"}),
        "update": (denseuq.Evaluator("binary").update, {"predictions": maps, "targets": np.ones((48, 48))}),
        "maps.load": (denseuq.Maps.load, {"path": "a.npz"}),
        "target": (lambda target: denseuq.score([(maps, target)], task="binary"), {"target": None}),
        "plane": (lambda mean: denseuq.score([(replace(maps, mean=mean), maps.mask)], task="binary"), {"mean": None}),
        "predict": (model.predict, {"image": "photo.png"}),
        "draws": (model.draws, {"image": "photo.png"}),
        "calibrate": (model.calibrate, {"data": "my-test-data"}),
        "batch": (
            lambda images, targets: model.calibrate([(images, targets)]),
            {"images": images, "targets": images[:, 0]},
        ),
        "review": (model.review, {"images": "photo.png", "out": "photo.png"}),
        "conformalize": (denseuq.conformalize, {"pairs": [(maps, np.ones((48, 48)))], "task": "binary", "alpha": 0.5}),
        "model.conformalize": (model.conformalize, {"data": [(images, images[:, 0])], "alpha": 0.5}),
        "guarantee.load": (denseuq.Guarantee.load, {"path": "a.json"}),
        "apply": (guarantee.apply, {"maps": maps}),
        "guarantee.save": (guarantee.save, {"path": "a.json"}),
        "maps.draws": (maps.draws, {}),
        "plot": (maps.plot, {}),
        "save": (maps.save, {"path": "a.npz"}),
        "index": (lambda index: maps[index], {"index": 0}),
    }


def test_junk_in_any_argument_works_or_raises_an_input_error(place):
    raw = []
    for name, (function, arguments) in calls().items():
        for key in inspect.signature(function).parameters:
            for junk in JUNK:
                try:
                    function(**arguments | {key: junk})
                except denseuq.InputError:
                    continue
                except Exception as error:
                    raw.append(f"{name}({key}={junk!r:.20}): {error!r:.100}")
    assert not raw, "\n".join(raw)


def maps_of(mean, total=0.5):
    return denseuq.Maps(*(np.full((8, 8), value, np.float32) for value in (mean, total, total, 0, 0)))


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([(maps_of(3), np.ones((16, 16)))], "apply a sigmoid"),
        ([(maps_of(0.5, -1), np.ones((16, 16)))], "is negative"),
        ([(maps_of(0.5, np.nan), np.ones((16, 16)))], "NaN"),
        ([(maps_of(np.nan), np.ones((8, 8)))], "NaN"),
        ([(np.ones((1, 3, 8, 8)), np.ones((1, 8, 8)))], r"must be shaped \(batch, 1, height, width\)"),
        ((maps_of(0.5), np.ones((8, 8))), "single pair"),
    ],
)
def test_score_names_the_cure(pairs, message):
    with pytest.raises(denseuq.InputError, match=message):
        denseuq.score(pairs, task="binary")


def test_score_takes_bfloat16():
    maps = denseuq.Maps(*(torch.tensor(plane).bfloat16() for plane in list(vars(maps_of(0.75)).values())[:5]))
    assert denseuq.score([(maps, torch.ones(8, 8, dtype=torch.bfloat16))], task="binary")["brier"] == 0.0625


def test_the_guide_runs_as_written(place):
    names = {"my_net": small_net()}
    Image.open("photo.png").save("photo.jpg")
    for page, heading in (
        ("README.md", "Three uses"),
        ("docs/your-model.md", "Your model"),
        ("docs/your-model.md", "Train a module"),
        ("docs/your-model.md", "Score in your own loop"),
        ("docs/acting.md", "Add a guarantee"),
    ):
        (code,) = blocks_of(page, heading, "python")
        exec(code, names)
    assert names["low"] <= names["high"]
    assert (
        names["guarantee"].alpha == 0.2
        and names["model"].method == "md"
        and all(map(Path.exists, map(Path, ("panel.png", "comparison/report.html"))))
    )
