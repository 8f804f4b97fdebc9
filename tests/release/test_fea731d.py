"""What was written against release fea731d, and what was stored with it, still work."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import program_fea731d as program
import pytest
from releases import assert_holds, assert_same_scores, extract, unpacked
from support import ROOT

import denseuq

pytestmark = pytest.mark.release


@pytest.fixture
def released(tmp_path, monkeypatch):
    with unpacked("fea731d", tmp_path, monkeypatch) as project:
        yield project


@pytest.fixture
def upgraded(released):
    """The project after the step in docs/upgrading.md, which replaces the Snakefile and the rules."""
    program.command("init new")
    shutil.copy(released / "new/Snakefile", released.root)
    shutil.copytree(released / "new/workflow", released / "workflow", dirs_exist_ok=True)
    return released


def aligned_by_the_release(folder):
    """On these miniatures, RealBlur's alignment ends elsewhere on each kind of CPU. So the release runs on this one."""
    source = subprocess.run(
        ["git", "archive", "fea731d", "src", "params.yaml"], cwd=ROOT, capture_output=True, check=False
    )
    if source.returncode:
        pytest.skip("this checkout's history does not reach the release")
    with tarfile.open(fileobj=io.BytesIO(source.stdout)) as archive:
        extract(archive, folder)
    script = "import json, program_fea731d as program; print(json.dumps(program.stored_predictions()['deblur']))"
    paths = {"PYTHONPATH": os.pathsep.join([str(folder / "src"), str(Path(__file__).parent)])}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], env=os.environ | paths))


@pytest.mark.parametrize("part", program.PARTS)
def test_the_program_sees_what_it_saw(released, part, tmp_path_factory):
    expected = json.loads((released / "expected.json").read_text())[part.__name__]
    if part is program.stored_predictions:
        expected["deblur"] = aligned_by_the_release(tmp_path_factory.mktemp("release"))
    assert_holds(part(), expected)


def test_an_interrupted_training_carries_on(released, caplog):
    program.command(program.training("sod", "md", "runs/resumed"))
    assert "resumed at step 4" in caplog.text
    resumed, unbroken = (
        denseuq.load(f"runs/{run}").predict(program.first_image("sod")) for run in ("resumed", "sod-md")
    )
    np.testing.assert_allclose(resumed.mean, unbroken.mean, atol=2e-3)


def test_a_finished_study_is_kept_and_extended(upgraded):
    before = upgraded.metrics(None, "mini")
    upgraded.run("denseuq", "keep", "--reason", "An upgrade")
    assert upgraded.due("claims") <= {"tables/all", "figures/all", "report/all"}
    upgraded.run("snakemake", "--config", "tasks=sod", "variants=tiny", "methods=se", "seeds=0")
    after = upgraded.metrics(None, "mini")
    assert_same_scores(after, before)
    assert any(row["method"] == "se" for row in after)
    assert "problems: 0" in upgraded.run("denseuq", "verify", "--study", "mini")


def test_its_targets_and_its_site_settings_are_still_understood(upgraded):
    for target in "all", "fetch", "summaries":
        upgraded.run("snakemake", "-n", target, "--configfile", "profiles/slurm/site.yaml")
    (upgraded / "released.yaml").replace(upgraded / "params.yaml")
    assert "train/sod/tiny/distilled/seed0" in upgraded.due()
