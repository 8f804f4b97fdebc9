"""This module brings MLflow up to date with a study. Doing so twice changes nothing."""

import logging
import os
import time
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock

from denseuq.errors import InputError
from denseuq.provenance.hashing import digest_of
from denseuq.study.layout import STATE, Layout
from denseuq.study.tracking.entries import Entry, entries, experiment_name, run_name

DEFAULT_URI = "sqlite:///mlflow.db"


def track(study: str) -> int:
    """Copy a study's runs to MLflow, as `denseuq track` does, and return their number."""
    try:
        return sync(Layout(study))
    except ImportError:
        raise InputError("MLflow is not installed; install the `study` extra") from None
    except Exception as error:  # MLflow passes on those of its many back ends
        raise InputError(f"cannot write to MLflow; check MLFLOW_TRACKING_URI ({error})") from error


def _client() -> Any:
    """Return a client that is quiet, reports no usage, and gives up quickly."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # MLflow's own settings wait for minutes on a server that is down.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    with warnings.catch_warnings(action="ignore"):
        from mlflow import MlflowClient
    for name in "mlflow", "alembic":
        logging.getLogger(name).setLevel(logging.WARNING)
    if artifacts := _local_artifacts():
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(DEFAULT_URI, artifacts)  # the first one sets the database up
    return MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or DEFAULT_URI)


def _local_artifacts() -> str | None:
    """Return the folder for figures, or None if a server has its own place for them.

    It is a URI, since MLflow pastes a plain path into SQL and decodes any % in it.
    """
    return None if os.environ.get("MLFLOW_TRACKING_URI") else Path("mlruns").absolute().as_uri()


def sync(layout: Layout, unfinished: str = "RUNNING") -> int:
    """Copy the runs to MLflow, and return their number. Trainings under way get the status `unfinished`."""
    STATE.mkdir(parents=True, exist_ok=True)
    with FileLock(STATE / "tracking.lock"):  # SQLite gets one writer at a time
        client = _client()
        name = experiment_name(layout.study)
        experiment = client.get_experiment_by_name(name)
        if experiment and experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        experiment_id = experiment.experiment_id if experiment else client.create_experiment(name, _local_artifacts())
        # On a shared server, the runs of other checkouts are not ours to replace.
        project = digest_of(str(Path.cwd()))[:12]
        ours = client.search_runs([experiment_id], f"tags.`denseuq.project` = '{project}'", max_results=50_000)
        wanted = entries(layout)
        for entry in wanted:
            named = [run for run in ours if run.data.tags.get("denseuq.name") == run_name(entry.labels)]
            current = next((run for run in named if run.data.tags["denseuq.run_id"] == entry.run_id), None)
            for superseded in (run for run in named if run is not current):
                client.delete_run(superseded.info.run_id)
            _update(client, current or _create(client, experiment_id, project, entry), entry, unfinished)
    return len(wanted)


def _create(client: Any, experiment_id: str, project: str, entry: Entry) -> Any:
    name = run_name(entry.labels)
    tags = {"denseuq.run_id": entry.run_id, "denseuq.name": name, "denseuq.project": project, **entry.labels}
    start = entry.times[0] if entry.times else None
    return client.create_run(experiment_id, start, {key: str(value) for key, value in tags.items()}, name)


def _update(client: Any, run: Any, entry: Entry, unfinished: str) -> None:
    """Send whatever the tracker's run lacks of this entry."""
    from mlflow.entities import Metric, Param, RunTag

    status = "FINISHED" if entry.times else unfinished
    state = digest_of([asdict(entry), status])
    if run.data.tags.get("denseuq.synced") == state:
        return
    run_id = run.info.run_id
    now = round(time.time() * 1000)
    new_epochs = [epoch for epoch in entry.history if epoch["epoch"] > run.data.metrics.get("epoch", 0)]
    metrics = [Metric(key, value, now, int(e["step"])) for e in new_epochs for key, value in e.items() if key != "step"]
    metrics += [Metric(key, value, now, 0) for key, value in entry.scores.items() if run.data.metrics.get(key) != value]
    params = [Param(key, str(value)) for key, value in _flattened(entry.settings)]
    client.log_batch(run_id, metrics, params, [RunTag(key, value) for key, value in entry.tags.items()])
    for path in entry.figures:
        client.log_artifact(run_id, path, "figures")
    if status == "RUNNING":
        client.update_run(run_id, status)
    else:
        client.set_terminated(run_id, status, entry.times[1] if entry.times else None)
    client.set_tag(run_id, "denseuq.synced", state)


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in _flattened(value))
        else:
            yield key, value
