"""The guides and the tutorial, run as they are written, from an installed package and outside the checkout."""

import ast
import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import yaml
from guides import blocks_of
from packaging.requirements import Requirement
from packaging.version import Version
from PIL import Image
from support import ROOT
from uv import find_uv_bin

from denseuq.config.section import merged
from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes

pytestmark = pytest.mark.package


def shell_in(venv, home, **variables):
    """Return a function that runs a script in this environment, by default in `home`, and gives what it printed."""
    environment = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "MLFLOW_TRACKING_URI")}
    environment |= {"PATH": f"{venv}/bin:{os.defpath}", **variables}
    environment["OMP_NUM_THREADS"] = "1"  # beside other tests, a second thread spends its time waiting for a core

    def run(script, folder=home):
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout + done.stderr

    return run


def floors():
    """Return the lowest version that pyproject.toml allows of each of the library's dependencies."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lowest = {}
    for dependency in map(Requirement, project["dependencies"]):
        bounds = [bound.version for bound in dependency.specifier if bound.operator == ">="]
        assert bounds, f"{dependency.name} has no floor"
        lowest[dependency.name] = bounds[0]
    return lowest


def check_the_ready_models(home, run):
    """On NASA's portrait of an astronaut, who stands before a wall and a flag."""
    home.mkdir()
    Image.fromarray(skimage.data.astronaut()).save(home / "photo.jpg")
    command, program = blocks_of("docs/index.md", "Get maps for a photograph")
    (bounds,) = blocks_of("docs/index.md", "The ready models")
    run(command, home)
    run(f"HF_HUB_OFFLINE=1 {command.strip()}", home)
    maps, suit, wall = np.load(home / "maps/photo.npz"), np.s_[300:400, 100:250], np.s_[10:100, 320:370]
    assert maps["mean"][suit].mean() > 0.9 > 0.1 > maps["mean"][wall].mean()
    assert maps["epistemic"].max() > 0 and (home / "maps/panels/photo.png").exists()
    run("denseuq review maps --images photo.jpg --out page", home)
    assert "class Viewer" in (home / "page/review.html").read_text()
    (home / "program.py").write_text(f"{program}assert abs(maps.mean[{suit}].mean() - 1) < 0.2")
    run("python program.py", home)
    run(bounds, home)
    (case,) = csv.DictReader((home / "cases.csv").read_text().splitlines())
    assert 0 < float(case["size_low"]) < float(case["size"]) < float(case["size_high"]) and float(case["dice_low"]) > 0


def check_the_tutorial(home):
    cells = [cell for cell in json.loads((home / "tutorial.ipynb").read_text())["cells"] if "outputs" in cell]
    maps, _, comparison = cells[2:]
    assert sum(len(cell["source"]) for cell in cells[2:]) <= 15
    assert "image/png" in maps["outputs"][-1]["data"]
    scores = ast.literal_eval("".join(comparison["outputs"][-1]["data"]["text/plain"]))
    assert all(scores[name]["dice"] > 0.6 and scores[name]["error_auroc"] > 0.8 for name in ("mine", "md"))
    assert "Paired differences" in next(home.glob("*/comparison/report.html")).read_text()


def test_timm_encoders(tmp_path):
    """Apart from our environment, since timm brings torchvision."""
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", tmp_path / "timm"]
    subprocess.run([*install, "timm==1.0.32", "torchvision==0.28.0"], check=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "timm"), "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, ROOT / "tests/package/with_timm.py"], cwd=tmp_path, env=environment, check=True)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="some of the floors have no wheel for a later Python")
def test_the_lowest_versions(tmp_path):
    """Run a ready model for the first time, with every dependency but torch at its floor.

    PyPI has the floor of torch for Linux only with 3 GB of CUDA. So torch is the pinned one, which pip has at hand.
    """
    venv, cache = tmp_path / "venv", tmp_path / "cache"
    hub = os.environ.get("HF_HOME", Path(os.environ["XDG_CACHE_HOME"], "huggingface"))
    versions = floors() | {"torch": Version(version("torch")).public}
    lowest = [f"{name}=={number}" for name, number in versions.items()]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-deps", "--no-compile", f"torch=={versions['torch']}"], check=True)
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "--python", venv, ROOT, *lowest], check=True)
    check_the_ready_models(tmp_path / "first picture", shell_in(venv, tmp_path, XDG_CACHE_HOME=cache, HF_HOME=hub))
    assert list(cache.glob("denseuq/*.onnx"))


def test_the_guide(tmp_path):
    checkout, home, venv = tmp_path / "checkout", tmp_path / "a new folder", tmp_path / "venv"
    run = shell_in(venv, home, PIP_CONSTRAINT=ROOT / "requirements.txt")
    unversioned = shutil.ignore_patterns(
        ".venv", ".git", ".snakemake", "results", "cache", "logs", "mlflow.db", "mlruns"
    )
    shutil.copytree(ROOT, checkout, ignore=unversioned)
    for name, count in ("my-data", 16), ("my-test-data", 4), ("new", 3):
        write_scenes(Scenes(count=count, seed=count), home / name)
    (home / "new/images").rename(home / "new-photos")
    (install,) = blocks_of("docs/index.md", "Install")
    (train,) = blocks_of("docs/your-data.md", "Check, train and predict")
    (score,) = blocks_of("docs/your-data.md", "Score the predictions")
    (encoder,) = blocks_of("docs/your-data.md", "Change the training")
    (init,) = blocks_of("docs/study.md", "Run a study")
    (own_data,) = blocks_of("docs/study.md", "Your own data")
    plugin, own_method, study = blocks_of("docs/study.md", "Your own method")

    # From a wheel, without the workflow's tools.
    run(f"{sys.executable} -m venv {venv} && pip wheel -q --no-deps {checkout} && pip install -q --no-compile *.whl")
    check_the_ready_models(tmp_path / "first picture", run)
    printed = run(train.replace("--method md", "--method md --epochs 10"))  # the floor on the steps takes minutes
    assert all(text in printed for text in ("encoding will take about", "md will take about", "dice", "ece"))
    assert len((home / "my-maps/review.csv").read_text().splitlines()) == 4
    assert re.search(r"error_ap .* edge", run(score)) and (home / "scores.csv").exists()
    assert "site-packages" in run("python -c 'import denseuq; print(denseuq.__file__)'")
    shutil.copy(ROOT / "docs/tutorial.ipynb", home)
    run(f"pip install -q nbclient ipykernel && TMPDIR='{home}' jupyter execute --inplace tutorial.ipynb")
    check_the_tutorial(home)
    run(encoder)
    assert "microsoft/resnet-50" in (home / "runs/resnet/run.json").read_text()

    # From a checkout, with them.
    run(f"pip uninstall -qy denseuq && {install}", checkout)
    shutil.rmtree(checkout)
    run(init)
    params = yaml.safe_load((home / "my-study/params.yaml").read_text())
    for block in own_data, own_method:
        params = merged(params, yaml.safe_load(block))
    (home / "my-study/params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
    (home / "my-study/denseuq_jitter.py").write_text(plugin)
    assert "train/binary/dinov2-small/md/seed2" in run("cd my-study && snakemake -n --config study=photos")
    run(study, home / "my-study")

    results = home / "my-study/results/demo"
    assert all("mine" in table.read_text() for table in results.glob("tables/*.md"))
    rows = csv.DictReader((results / "metrics.csv").read_text().splitlines())
    scores = {
        r["metric"]: float(r["value"])
        for r in rows
        if (r["method"], r["dataset"], r["condition"]) == ("jitter", "mine", "clean")
    }
    assert scores["mean_f"] > 0.6 and scores["error_auroc_epistemic"] > 0.7
    assert "problems: 0" in run("cd my-study && denseuq verify && git init -q && dvc status")
    (home / "my-study/denseuq_jitter.py").write_text(plugin.replace("1 + ", "1 - "))
    assert "jitter/seed0 (code changed: denseuq_jitter)" in run("cd my-study && ! denseuq verify")
