"""A study on one machine: four stand-in GPUs, many cores, and a kill."""

import os
import shutil
import signal
import subprocess
from collections import Counter
from itertools import combinations

import pytest
from project import Project, text_of, wait_for

pytestmark = pytest.mark.audit

CARDS = [f"GPU-{letter}" for letter in "abcd"]
# It holds its share until so many trainings have begun, and then for a second.
STAND_IN_TRAINING = """
import os, time
from pathlib import Path

def run(work):
    work.site.take_gpu()
    began = time.time()
    Path(f"began-{work.labels['seed']}").touch()
    while len(list(Path().glob("began-*"))) < int(os.environ["TOGETHER"]) and time.time() < began + 120:
        time.sleep(0.1)
    time.sleep(1)
    work.outputs["run"].mkdir(parents=True)
    (work.outputs["run"] / "held").write_text(f"{os.environ['CUDA_VISIBLE_DEVICES']} {began} {time.time()}")
"""


def train_on_four_cards(tmp_path, seeds, together, *settings):
    """Return each training's card, and the times from which and until which it held that."""
    project = Project.create(tmp_path / "project")
    project.set("studies.demo.threads=8", *settings)
    lines = "".join(f"echo '{number}, {name}, 16000, 0'\n" for number, name in enumerate(CARDS))
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{lines}")
    (tmp_path / "nvidia-smi").chmod(0o755)
    with (project / "src/denseuq/engine/cuda.py").open("a") as file:
        file.write("\ndef why_unusable():\n    return None\n")
    (project / "src/denseuq/study/stages/train.py").write_text(STAND_IN_TRAINING)
    runs = [f"results/demo/runs/sod/tiny/base/seed{seed}" for seed in range(seeds)]
    environment = {"PATH": f"{tmp_path}:{project.environment()['PATH']}", "CUDA_VISIBLE_DEVICES": ",".join(CARDS)}
    cores = "--cores=16" if seeds < 16 else "--cores=64"
    project.run("snakemake", *runs, cores, TOGETHER=str(together), TMPDIR=str(tmp_path), **environment)
    held = [(project / run / "held").read_text().split() for run in runs]
    return [(card, float(began), float(ended)) for card, began, ended in held]


def test_sixteen_small_trainings_keep_four_cards_busy_and_share_them(tmp_path):
    held = train_on_four_cards(tmp_path, 16, 16, "studies.demo.threads=1")
    assert Counter(card for card, *_ in held) == dict.fromkeys(CARDS, 4)
    assert max(began for _, began, _ in held) < min(ended for *_, ended in held)


def test_large_trainings_use_every_card_and_never_share_one(tmp_path):
    held = train_on_four_cards(tmp_path, 6, 4, "recipes.demo={network: {size: [512, 512]}, training: {batch_size: 64}}")
    first = sorted(held, key=lambda each: each[1])[:4]
    assert sorted(card for card, *_ in first) == CARDS and first[-1][1] < min(ended for *_, ended in first)
    for (card, began, ended), (other, other_began, other_ended) in combinations(held, 2):
        assert card != other or ended <= other_began or other_ended <= began


# It fails unless all eight scorings are running at once.
STAND_IN_SCORING = (
    "touch began-{wildcards.dataset}; all_began() {{ test $(ls began-* | wc -l) = 8; }}; "
    "for _ in $(seq 300); do all_began && break; sleep 0.2; done; all_began; cat {input.maps}; touch {output}"
)


def test_a_stream_on_every_core_leaves_none_waiting_for_a_thread(project):
    stand_ins = {"infer": "echo > {output}", "decompose": "cat {input} > {output}", "evaluate": STAND_IN_SCORING}
    for stage, command in stand_ins.items():
        project.replace(f"workflow/rules/{stage}.smk", "exec {params.command} --threads {threads}", command)
    copies = [f"copy{number}" for number in range(8)]
    tests = f"studies.demo.tasks.sod.test=[{', '.join(copies)}]"
    shutil.copytree(project / "data/generated/demo/salient-scenes-test", project / "own")
    project.set(tests, *(f"datasets.{name}.path=own" for name in copies))
    files = [f"results/demo/statistics/sod/tiny/base/seed0/{name}.npz" for name in copies]
    project.run("snakemake", "--until", "leaks", "superpixels", "--config", "methods=base")
    project.run("timeout", "120", "snakemake", "--cores=8", *files)
    assert all((project / file).exists() for file in files)


def test_a_killed_study_needs_no_unlocking_and_a_running_one_stays_locked(project):
    project.set("recipes.demo.training.epochs=100000")
    log = project / "logs/demo/train/sod/tiny/base/seed0.log"
    log.unlink()
    command = "snakemake", "results/demo/runs/sod/tiny/base/seed0"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    study = subprocess.Popen(command, cwd=project.root, env=project.environment(), start_new_session=True, **quiet)
    try:
        wait_for(lambda: "epoch 1," in text_of(log))
        assert "LockException" in project.run(*command, fails=True)
        study.kill()
        study.wait()
        assert "LockException" in project.run(*command, fails=True)  # its training is still running
    finally:
        os.killpg(study.pid, signal.SIGKILL)
    assert list((project / ".snakemake/locks").iterdir())
    project.set("recipes.demo.training.epochs=1")
    project.run(*command)


def test_the_lock_of_a_study_on_a_cluster_stays_since_its_jobs_may_be_running(project):
    run = "results/demo/runs/sod/tiny/base/seed5"
    (project / ".snakemake/denseuq/running").write_text("")
    (project / ".snakemake/locks").mkdir(exist_ok=True)
    (project / ".snakemake/locks/0.output.lock").write_text(f"{run}\n")
    assert "LockException" in project.run("snakemake", run, fails=True)
