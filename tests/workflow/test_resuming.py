import os
import signal
import subprocess
import sys

import pytest
from project import text_of, wait_for

pytestmark = pytest.mark.audit

JOB = "train/sod/tiny/base/seed0"
TRAIN = (sys.executable, "-m", "denseuq.study", JOB)
LONGER = "recipes.demo.training.epochs=60"


@pytest.fixture(scope="module")
def unbroken(finished, tmp_path_factory):
    project = finished.copy(tmp_path_factory.mktemp("unbroken") / "project")
    project.set(LONGER)
    project.run(*TRAIN)
    return project


def run_files(project):
    return project.record(JOB)["outputs"]["run"]["files"]


@pytest.mark.parametrize(("how", "minutes"), [(signal.SIGKILL, 0), (signal.SIGTERM, 5)])
def test_a_killed_training_ends_with_the_same_weights_snapshots_and_history(project, unbroken, how, minutes):
    project.set(LONGER, f"checkpoint_minutes={minutes}")
    log = project / f"logs/demo/{JOB}.log"
    log.unlink()
    process = project.start(*TRAIN)
    wait_for(lambda: "epoch 12," in text_of(log))
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[0] and process.returncode != 0
    assert JOB in project.due()

    project.run(*TRAIN)
    assert 20 < project.record(JOB)["resumed_at_step"] < 120
    assert run_files(project) == run_files(unbroken)
    assert not list((project / "cache/demo/checkpoints").iterdir())


SCORED = "sod/tiny/md/seed0/salient-scenes-test"
# The first attempt stalls at its 19th image, in the middle of a batch.
STALLING = """
import os, time
from itertools import count
plain, calls = _decomposed, count()
def _decomposed(moments):
    time.sleep(600 * (next(calls) == 18 and "STALL" in os.environ))
    return plain(moments)
"""


@pytest.mark.parametrize(("keep_maps", "last"), [(False, "evaluate"), (True, "decompose")])
def test_a_study_that_is_killed_while_it_samples_carries_on_to_the_same_bytes(project, keep_maps, last):
    project.set("scenes.salient-scenes-test.count=30", "checkpoint_minutes=0", f"keep_maps={keep_maps}")
    with (project / "src/denseuq/study/stages/decompose.py").open("a") as file:
        file.write(STALLING)
    command = "snakemake", f"results/demo/statistics/{SCORED}.npz"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = project.environment(STALL="1")
    study = subprocess.Popen(command, cwd=project.root, env=environment, start_new_session=True, **quiet)
    try:
        wait_for(lambda: "saved 18 images" in text_of(project / f"logs/demo/{last}/{SCORED}.log"))
    finally:
        os.killpg(study.pid, signal.SIGKILL)
        study.wait()
    left = [path for name in ("moments", "maps") for path in (project / "cache/demo" / name).rglob("*.npz")]
    assert left and all(path.is_fifo() for path in left)

    def hashes():
        outputs = project.record(f"evaluate/{SCORED}")["outputs"] | project.record(f"{last}/{SCORED}")["outputs"]
        return {role: output["sha256"] for role, output in outputs.items()}

    project.run(*command)
    assert project.record(f"infer/{SCORED}")["resumed_at_step"] == 18
    assert not list((project / "cache/demo/checkpoints").iterdir())
    resumed = hashes()
    project.set("checkpoint_minutes=5")
    project.run(*command, "--forcerun", "infer")
    assert "resumed_at_step" not in project.record(f"infer/{SCORED}") and hashes() == resumed


def test_scoring_in_two_processes_gives_the_same_bytes_as_in_one(project):
    project.set("scenes.salient-scenes-test.count=40", "keep_maps=true")
    project.run("snakemake", f"results/demo/statistics/{SCORED}.npz")
    alone = project.record(f"evaluate/{SCORED}")
    with (project / "src/denseuq/study/stages/processes.py").open("a") as file:
        file.write(
            "\nif multiprocessing.current_process().name != 'MainProcess':\n    print('a process of the pool')\n"
        )
    output = project.run(sys.executable, "-m", "denseuq.study", f"evaluate/{SCORED}", "--threads=2")
    assert output.count("a process of the pool") == 2
    assert project.record(f"evaluate/{SCORED}")["outputs"] == alone["outputs"]
