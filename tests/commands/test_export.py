"""Exported models, and predicting in int8 without torch."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from guides import blocks_of
from PIL import Image
from platformdirs import user_cache_path
from scipy.stats import spearmanr
from support import ROOT, small_runs

import denseuq
from denseuq.benchmark import files
from denseuq.config.loading import load_params
from denseuq.data.images import read_image, resize, write_image
from denseuq.errors import InputError
from denseuq.export import conversion
from denseuq.export import recording as exporting
from denseuq.export.conversion import Tape
from denseuq.export.file import export
from denseuq.export.precision import Int8Check, is_int8
from denseuq.io.storage import as_stored
from denseuq.predicting import predict
from denseuq.training.folder import train_run
from denseuq.uncertainty.maps import planes_of

FEW = "method.weights.draws=2"
# Exporting takes seconds, so these hold each task and each source of chance with few draws.
CASES = [
    ("multiclass", "bcvae", (FEW, "method.latent.draws=2")),
    ("depth", "laplace", (FEW, "network.depth_unit=2")),
    ("deblur", "tta", ("method.weights.scales=[0.8]",)),
    ("binary", "mixture", ("method.latent.size=2",)),
    ("sod", "distilled", ()),
]
ALONE = """
import sys
import numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
outputs = session.run(None, {"image": numpy.load(sys.argv[2])})
numpy.savez(sys.argv[3], **{about.name: output for about, output in zip(session.get_outputs(), outputs)})
"""


def images_of(scenes, count=3):
    return np.stack([resize(read_image(path), (32, 32)) for path in sorted((scenes / "images").iterdir())[:count]])


def in_onnx_runtime_alone(model, images, folder):
    """With no site packages but these two."""
    (site := folder / "site").mkdir()
    for package in (Path(module.__file__).parent for module in (np, onnxruntime)):
        for part in package, package.with_suffix(".libs"):
            (site / part.name).symlink_to(part)
    np.save(folder / "images.npy", images)
    command = [sys.executable, "-S", "-c", ALONE, model, folder / "images.npy", folder / "maps.npz"]
    subprocess.run(command, cwd=site, env={}, check=True)
    return dict(np.load(folder / "maps.npz"))


def assert_the_manual_gives_the_maps_of_predict(run, model, image):
    """Follow docs/your-model.md for a photograph of another size."""
    Image.fromarray(image).resize((150, 55)).save(model.with_name("photo.jpg"))
    model.rename(model.with_name("md.onnx"))
    predictor = denseuq.load(run, device="cpu")
    _, for_all, for_entropies = blocks_of("docs/your-model.md", "Export to ONNX")
    variables = {}
    with chdir(model.parent):
        exec(for_all + ("" if predictor.task == "depth" else for_entropies), variables)
        expected = predictor.predict("photo.jpg")
    for name in "mean", "total", "aleatoric", "epistemic":
        np.testing.assert_allclose(variables["maps"][name], getattr(expected, name), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("task", "method", "changes"), CASES)
def test_an_exported_model_gives_the_maps_of_predict(task, method, changes, trained, frozen, scenes_for, tmp_path):
    changes += frozen * (task == "sod")
    run, images = trained(method, *changes, task=task, count=10), images_of(scenes_for(task, 10))
    with torch.autocast("cpu", torch.bfloat16):  # the caller's must not reach it
        assert export(run, tmp_path / "model.onnx", size=(32, 32)) == ((32, 32), False)
    found = in_onnx_runtime_alone(tmp_path / "model.onnx", images, tmp_path)
    expected = denseuq.load(run, device="cpu").predict(images)
    assert list(found)[:4] == ["mean", "total", "aleatoric", "epistemic"]
    assert expected.epistemic.any() or expected.latent.any()
    if task == "multiclass" and "mask" in found:
        found["mask"] = found["mask"].argmax(-1)
    if task != "sod":  # a tiny encoder that has barely trained has all but equal features, whose novelty is rounding
        found = {name: plane for name, plane in found.items() if "novelty" not in name}
    for name, plane in found.items():
        # Relative to each map's own size, so that a faint one cannot pass as zeros.
        np.testing.assert_allclose(plane, getattr(expected, name), atol=min(1e-3, 0.01 * plane.max()), rtol=0)
    assert str(ROOT).encode() not in (tmp_path / "model.onnx").read_bytes()
    onnx.checker.check_model(tmp_path / "model.onnx")
    if task != "deblur":
        assert_the_manual_gives_the_maps_of_predict(run, tmp_path / "model.onnx", images[0])


def test_what_cannot_be_exported_is_refused_by_name(trained, tmp_path):
    methods = load_params(ROOT / "params.yaml").methods
    refused = {name for name in methods if small_runs(name)[-1].method.predicts_with_gradients}
    assert refused == {"ebm", "ebm_output", "bebm", "ecvae", "egan", "eabp"}
    for run, out, options, message in [
        (trained("ebm", task="binary", count=10), "a.onnx", {}, "ebm takes Langevin steps"),
        (trained("md"), "weights.safetensors", {}, r"ends in \.onnx"),
        (trained("md"), "a.onnx", {"size": (64, 64)}, "takes images of 32x32"),
        (trained("md"), "a.onnx", {"precision": "int8"}, "int8 is for a frozen encoder"),
        (trained("md"), "a.onnx", {"precision": "float16"}, "unknown precision"),
    ]:
        with pytest.raises(InputError, match=message):
            export(run, tmp_path / out, **options)
    assert not list(tmp_path.iterdir())


def test_a_tape_keeps_the_draws_and_follows_its_input():
    def function(values):
        mask = torch.empty_like(values).uniform_(generator=torch.Generator()) < 0.5
        drawn.append(mask)
        doubled = values * (2.0 * mask)
        doubled[0] = values.sum()
        return {"doubled": doubled, "mask": mask}

    drawn = []
    tape, values = Tape(function, torch.zeros(5000)), torch.arange(5000.0)
    found = tape(values)
    assert torch.equal(found["mask"], drawn[0]) and found["doubled"][0] == 4999 * 2500
    assert torch.equal(found["doubled"][1:], torch.where(drawn[0], 2 * values, 0)[1:])
    assert {constant.dtype for constant in tape.buffers()} == {torch.bool}


def test_a_plugin_that_reads_values_is_refused(trained, tmp_path, monkeypatch):
    (tmp_path / "denseuq_reading.py").write_text(
        "def perturb(level, generator):\n    return level + 1000 * level[0, :, 9 % level.shape[2], 0].sum().item()"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run = trained("md", "method.weights={kind: plugin, module: denseuq_reading, draws: 1}")
    with pytest.raises(InputError, match="chooses its steps by the values"):
        export(run, tmp_path / "model.onnx")


@pytest.fixture(scope="module")
def checked(frozen, scenes, tmp_path_factory):
    """A run that was checked in int8, with its miniature encoder counted as wide."""
    run = tmp_path_factory.mktemp("int8") / "run"
    changes = *frozen, FEW, "training.precision=auto", "training.validation_fraction=0.5"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversion, "FEWEST_CHANNELS", 16)
        train_run(scenes, run, small_runs("md", *changes, epochs=20))
    return run


def test_the_check_is_what_the_two_precisions_give(checked, scenes):
    check, about = (json.loads((checked / name).read_text()) for name in ("precision.json", "run.json"))
    paths = [scenes / "images" / f"{name}.png" for name in about["validation_names"]]
    images = np.stack([resize(read_image(path), (32, 32)) for path in paths])
    exact, rounded = (denseuq.load(checked, device="cpu", precision=p).predict(images) for p in ("float32", "int8"))
    assert check["images"] == len(paths) >= 10 and 1e-4 < np.abs(exact.mean - rounded.mean).max() < 0.2
    for name in "total", "epistemic", "novelty":
        each = [
            spearmanr(a, b, axis=None)[0] for a, b in zip(getattr(exact, name), getattr(rounded, name), strict=True)
        ]
        assert check["rank_correlations"][name] == pytest.approx(np.mean(each))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, True),
        ({"accuracy_change": -0.0031}, False),
        ({"rank_correlations": {"total": 1, "epistemic": 0.98}}, False),
        ({"model": "md of other weights"}, False),
    ],
)
def test_int8_is_the_default_only_where_it_passed(checked, change, expected, tmp_path):
    run = passing(checked, tmp_path, **change)
    assert (is_int8(run, "auto"), is_int8(run, "float32"), is_int8(run, "int8")) == (expected, False, True)
    (run / "precision.json").unlink()
    assert not is_int8(run, "auto")


def passing(checked, folder, **changes):
    run, model = shutil.copytree(checked, folder / "run"), json.loads((checked / "precision.json").read_text())["model"]
    passed = {"model": model, "images": 10, "accuracy_change": -0.003, "rank_correlations": {"total": 0.981}}
    Int8Check(**passed | changes).save(run)
    return run


def test_int8_predicts_without_torch_what_python_and_the_export_give(checked, scenes, tmp_path):
    run, (image,) = passing(checked, tmp_path), images_of(scenes, 1)
    write_image(tmp_path / "a.png", image)
    command = [sys.executable, "-X", "importtime", "-m", "denseuq", "predict", run, tmp_path / "a.png"]
    command += ["--precision", "int8", "--out", tmp_path / "maps"]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).split("\n")
    }
    assert "onnxruntime" in imported and not imported & {"torch", "matplotlib", "pandas", "scipy.special._ufuncs"}
    assert export(run, tmp_path / "model.onnx") == ((32, 32), True)
    exported, stored = (
        in_onnx_runtime_alone(tmp_path / "model.onnx", image[None], tmp_path),
        np.load(tmp_path / "maps/a.npz"),
    )
    model = denseuq.load(run, device="cpu")
    maps = model.predict(image)
    for name, plane in planes_of(maps).items():
        assert np.array_equal(as_stored(name, plane, model.of_task), stored[name])
        np.testing.assert_allclose(exported[name][0], plane, atol=1e-6)
    loaded_before = denseuq.load(run, device="cpu")
    shutil.rmtree(run)
    for same in loaded_before, pickle.loads(pickle.dumps(model)):
        assert np.array_equal(same.predict(image).total, maps.total)


def test_other_draws_come_from_torch(checked, scenes, tmp_path):
    run, images = passing(checked, tmp_path), images_of(scenes, 1)
    default, exact = (denseuq.load(run, device="cpu", precision=precision) for precision in ("auto", "float32"))
    for options, is_exact in ({"seed": 1}, True), ({"draws": 3}, True), ({}, False):
        assert np.array_equal(*(model.predict(images, **options).total for model in (default, exact))) == is_exact
    with pytest.raises(InputError, match="only the method's own draws"):
        denseuq.load(run, precision="int8").predict(images, seed=1)


def test_damage_to_the_cache_is_mended_and_damage_to_the_run_is_named(checked, scenes, tmp_path, monkeypatch):
    run, image = passing(checked, tmp_path), next((scenes / "images").iterdir())
    cache = shutil.copytree(user_cache_path("denseuq"), tmp_path / "denseuq")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    file.write_bytes(whole[:-5000] + bytes(5000))
    monkeypatch.setattr(exporting, "exported", lambda *_, **__: whole)
    assert predict(run, [image], tmp_path / "out", 0, precision="int8") == (1, []) and file.read_bytes() == whole
    for name in "novelty.safetensors", "weights.safetensors":
        (run / name).write_bytes(b"")
        with pytest.raises(InputError, match=f"{name}: damaged"):
            predict(run, [image], tmp_path / "out", 0, precision="int8")


def test_without_panels_an_earlier_panel_goes(trained, scenes, tmp_path):
    image = next((scenes / "images").iterdir())
    predict(trained("base"), [image], tmp_path, 0)
    assert (tmp_path / "panels" / image.name).exists()
    predict(trained("md"), [image], tmp_path, 0, panels=False)
    assert (tmp_path / image.name).exists() and not (tmp_path / "panels" / image.name).exists()


def test_the_benchmark_takes_the_start_out_of_the_time_for_an_image(checked, scenes, monkeypatch):
    def pretend(_, *arguments):
        images = sum(str(each).endswith(".png") for each in arguments)
        now[0] += 5 + images * (4 if "float32" in arguments else 1) + images * ("--no-panels" not in arguments) / 8

    now = [0.0]
    monkeypatch.setattr(files, "_python", pretend)
    monkeypatch.setattr("denseuq.benchmark.subjects.time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(files, "_ten_times", lambda one: (one(), now.append(now.pop() + 30)))
    found = files.file_to_file(1, checked, scenes)
    assert (found["images"], found["with_panels_seconds"], found["encoder_seconds"]) == (20, 1.125, 3)
    assert (found["gain_from_reuse"], found["gain_from_arithmetic"]) == pytest.approx((7.5, 4), rel=0.01)


def test_int8_leaves_the_first_of_twelve_blocks_in_float32():
    weights = [onnx.numpy_helper.from_array(np.eye(256, dtype=np.float32), f"w{n}") for n in range(24)]
    nodes = [onnx.helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"], f"product{n}") for n in range(24)]
    ends = ([onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 256])] for name in ("x0", "x24"))
    graph = conversion.quantised(onnx.helper.make_model(onnx.helper.make_graph(nodes, "chain", *ends, weights))).graph
    assert [node.name for node in graph.node if node.op_type == "MatMul"] == ["product0", "product1"]
    assert sum(node.op_type == "MatMulInteger" for node in graph.node) == 22


def test_onnx_runtime_keeps_no_record_of_the_machine(checked, scenes, tmp_path):
    """It would store an id and its events, and try to send them. So it runs only once the switch is seen to be set."""
    environment = {key: value for key, value in os.environ.items() if key not in ("ORT_DISABLE_TELEMETRY", "CI")}
    program = "import os, denseuq; print(os.environ.get('ORT_DISABLE_TELEMETRY'))"
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "1\n"
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / ".cache")}
    (tmp_path / ".cache").mkdir()
    (tmp_path / ".cache/denseuq").symlink_to(user_cache_path("denseuq"))
    command = [
        sys.executable,
        "-m",
        "denseuq",
        "predict",
        checked,
        min(scenes.glob("images/*")),
        "--out",
        tmp_path / "maps",
    ]
    subprocess.run([*command, "--precision", "int8"], env=environment, check=True)
    assert [path.name for path in (tmp_path / ".cache").iterdir()] == ["denseuq"]
