import signal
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
