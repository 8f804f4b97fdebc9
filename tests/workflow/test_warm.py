"""Jobs that fork from a warm process behave as those that start cold."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from project import text_of, wait_for

from denseuq.study import warm

pytestmark = pytest.mark.audit

JOB = "train/sod/tiny/md/seed0"
TRAIN = (sys.executable, "-m", "denseuq.study", JOB)


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/jobs")
        listener.listen()
        params = Path(__file__).parents[2] / "params.yaml"
        command = [sys.executable, "-m", warm.__name__, str(listener.fileno()), params]
        with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]) as process:
            yield process, {warm.ADDRESS: address}
            process.stdin.close()
            assert process.wait(30) == 0


def workers(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def test_a_cold_start_gives_the_weights_of_a_warm_one(finished, project):
    project.run(*TRAIN, **{warm.ADDRESS: str(project / "nothing")})
    assert project.weights("md") == finished.weights("md")


def test_an_error_reaches_the_caller(project, server):
    assert "has no such job" in project.run(*TRAIN[:-1], "train/other", fails=True, **server[1])


@pytest.mark.parametrize("how", ["terminate", "kill", "kill the worker"])
def test_a_job_and_its_worker_end_together(project, server, how):
    project.set("recipes.demo.training.epochs=100000")
    (log := project / f"logs/demo/{JOB}.log").unlink()
    job = project.start(*TRAIN, **server[1])
    wait_for(lambda: "epoch 2," in text_of(log))
    (worker,) = workers(server[0])
    os.kill(int(worker), signal.SIGKILL) if how == "kill the worker" else getattr(job, how)()
    output = job.communicate(timeout=60)[0]
    assert job.returncode and {"terminate": "and saved", "kill": "", "kill the worker": "was killed"}[how] in output
    wait_for(lambda: not workers(server[0]), 30)
