import json
import os
import shutil
import signal
import socket
import sqlite3
import sys
from contextlib import closing

import pytest
from project import run_folder, wait_for

pytestmark = pytest.mark.audit

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def runs_of(project):
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{project / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("denseuq demo")
    found = client.search_runs([experiment.experiment_id])
    assert len(found) == len({run.info.run_name for run in found})
    return client, {run.info.run_name: run for run in found}


def statuses_with_curves(project):
    """Read past MLflow, whose client would try to set up a database that is still being made."""
    query = (
        "select name, status from runs join metrics using (run_uuid) where key = 'loss' and lifecycle_stage = 'active'"
    )
    try:
        with closing(sqlite3.connect(f"file:{project / 'mlflow.db'}?mode=ro", uri=True)) as database:
            return dict(database.execute(query))
    except sqlite3.OperationalError:
        return {}


def test_a_run_shows_its_settings_curve_scores_figures_and_data(project):
    for _ in range(2):
        assert "Runs in MLflow: 2" in project.run("denseuq", "track")
    client, runs = runs_of(project)
    assert runs.keys() == {"sod base seed 0 (tiny)", "sod md seed 0 (tiny)"}
    run, rows = runs["sod md seed 0 (tiny)"], [row for row in project.metrics() if row["method"] == "md"]
    history = json.loads((project / run_folder("md") / "run.json").read_text())["history"]
    assert run.info.status == "FINISHED" and run.data.params["method.weights.rate"] == "0.3"
    assert [point.value for point in client.get_metric_history(run.info.run_id, "loss")] == [e["loss"] for e in history]
    assert all(run.data.metrics[f"{row['dataset']}/{row['metric']}"] == float(row["value"]) for row in rows)
    assert run.data.tags["denseuq.run_id"] == rows[0]["run_id"]
    for name in "salient-scenes-train", "salient-scenes-test":
        assert run.data.tags[f"data.{name}"] == project.record(f"generate/{name}")["outputs"]["folder"]["sha256"]
    assert len(client.list_artifacts(run.info.run_id, "figures")) == 3

    # A training that replaces it can be watched while it runs, and shows how it ended.
    project.set("tracking=true", "methods.md.training.epochs=100000")
    process = project.start("setsid", "snakemake")
    try:
        wait_for(lambda: statuses_with_curves(project).get("sod md seed 0 (tiny)") == "RUNNING")
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.communicate()
    assert {name: run.info.status for name, run in runs_of(project)[1].items()} == {
        "sod base seed 0 (tiny)": "FINISHED",
        "sod md seed 0 (tiny)": "KILLED",
    }


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_browser_shows_runs_under_readable_names(project, tmp_path):
    project.run("denseuq", "track")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (tmp_path / "ui.log").open("w") as log:
        ui = ("mlflow", "ui", "--workers=1", f"--port={port}", "--backend-store-uri=sqlite:///mlflow.db")
        server = project.start("setsid", *ui, output=log, **quiet)
    try:
        wait_for(lambda: "Uvicorn running" in (tmp_path / "ui.log").read_text(), 120)
        page = project.run(
            *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
            *("--disable-background-networking", "--disable-component-update", *["--no-sandbox"] * (os.geteuid() == 0)),
            *(f"--user-data-dir={tmp_path / 'browser'}", "--window-size=1600,900", "--virtual-time-budget=30000"),
            *("--dump-dom", f"http://127.0.0.1:{port}/#/experiments/1/runs"),
        )
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
    assert "denseuq demo" in page and "sod base seed 0 (tiny)" in page and "sod md seed 0 (tiny)" in page


def test_any_folder_can_hold_the_project(finished, tmp_path):
    project = finished.copy(tmp_path / 'it\'s "100%20" 猫')
    assert project.run("denseuq", "track").endswith("Runs in MLflow: 2\n")
    assert len(list((project / "mlruns").rglob("*.png"))) == 6 and len(list(tmp_path.iterdir())) == 1


@pytest.fixture
def refusing_address():
    """A loopback port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def test_an_unreachable_tracker_loses_nothing(project, refusing_address):
    project.set("tracking=true", "methods.md.weights.rate=0.1")
    output = project.run("snakemake", run_folder("md"), MLFLOW_TRACKING_URI=refusing_address)
    assert "denseuq track --study demo" in output and "Traceback" not in output
    assert project.record("train/sod/tiny/md/seed0")["params"]["method"]["weights"]["rate"] == 0.1
    assert not (project / "mlflow.db").exists()


def test_usage_reporting_is_off(finished, refusing_address):
    script = "from denseuq.study.tracking import _client, os; _client(); "
    script += "print(os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    assert finished.run(sys.executable, "-c", script, MLFLOW_TRACKING_URI=refusing_address).endswith("true\n")
    assert "analytics = false" in (finished / ".dvc/config").read_text()
