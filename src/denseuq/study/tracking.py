"""MLflow is a view of the study. Jobs write plain files, and this module copies them to the tracker.

Doing so twice changes nothing. While Snakemake runs, one process follows the study: python -m denseuq.study.tracking.
"""

import csv
import logging
import os
import select
import sys
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from denseuq.errors import InputError
from denseuq.files import read_json
from denseuq.provenance.hashing import digest_of
from denseuq.provenance.record import Record
from denseuq.study.layout import STATE, History, Layout

DEFAULT_URI = "sqlite:///mlflow.db"
SECONDS_BETWEEN_PASSES = 10


@dataclass(frozen=True)
class Entry:
    run_id: str
    labels: dict[str, Any]
    settings: dict[str, Any]
    history: list[dict[str, float]]
    # Start and end, in milliseconds since 1970; None while it trains.
    times: tuple[int, int] | None = None
    tags: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    figures: dict[str, str] = field(default_factory=dict)  # path to hash


def experiment_name(study: str) -> str:
    return f"denseuq {study}"


def run_name(labels: Mapping[str, Any]) -> str:
    """Return a run's name for people, such as "sod md seed 0 (tiny)"."""
    part = f", on {labels['percent']}% of the images" if "percent" in labels else ""
    if "same_epochs" in labels:
        part = f", on {labels['same_epochs']}% of the images for the same epochs"
    if "few_images" in labels:
        part = f", on {labels['few_images']} images"
    if "without" in labels:
        part = f", without {labels['without']}"
    if "labels" in labels:
        part = f", with the labels {labels['labels']}"
    return "{task} {method} seed {seed} ({variant})".format_map(labels) + part


def entries(layout: Layout) -> list[Entry]:
    """Return an entry for each task, method and seed: the training under way if there is one, else the finished run."""
    study = History(layout)
    metrics = layout.outputs("tables")["metrics"]
    rows: list[dict[str, str]] = []
    found = {}
    # Jobs replace these files while this reads them; the next pass sees the new ones.
    with suppress(FileNotFoundError):
        rows = list(csv.DictReader(metrics.read_text(encoding="utf-8").splitlines()))
    for record in study.latest.values():
        if record.stage == "train":
            with suppress(FileNotFoundError):
                found[run_name(record.labels)] = _finished(record, study, rows)
    for path in layout.live_files():
        with suppress(FileNotFoundError):
            live = Entry(**read_json(path))
            done = found.get(run_name(live.labels))
            if done is None or done.times is None or done.run_id != live.run_id:
                found[run_name(live.labels)] = live
    return list(found.values())


def _finished(record: Record, study: History, rows: list[dict[str, str]]) -> Entry:
    """Return the entry of a finished training. `rows` are those of metrics.csv."""
    assert record.mlflow is not None
    run_id = record.mlflow["run_id"]
    folder = Path(record.outputs["run"].path)
    tags = {
        "checkpoint": folder.as_posix(),
        "checkpoint.sha256": (record.outputs["run"].files or {})["weights.safetensors"],
        "device": record.device,
        **{f"data.{name}": sha256 for name, sha256 in study.data_hashes(study.of_run(record)).items()},
        **{f"pretrained.{key}": value for key, value in (record.pretrained or {}).items()},
    }
    if record.git:
        tags |= {"mlflow.source.git.commit": record.git.commit, "git.dirty": str(record.git.dirty)}
    scores = {
        f"{row['dataset']}/{row['metric']}": float(row["value"])
        for row in rows
        if row["run_id"] == run_id and row["condition"] == "clean"
    }
    figures = {}
    if scores and "figures/all" in study.latest:
        output = study.latest["figures/all"].outputs["figures"]
        task = record.labels["task"]
        files = {Path(output.path, name): sha256 for name, sha256 in (output.files or {}).items()}
        figures = {
            str(path): sha256 for path, sha256 in files.items() if path.name.split("_")[1] == task and path.exists()
        }
    end = datetime.fromisoformat(record.finished).timestamp()
    times = round((end - record.seconds) * 1000), round(end * 1000)
    history = read_json(folder / "run.json")["history"]
    return Entry(run_id, dict(record.labels), record.params, history, times, tags, scores, figures)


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


def follow(layout: Layout) -> None:
    """Copy the runs to MLflow every few seconds, and once more when standard input closes, as Snakemake ends."""
    running = True
    warned = False
    while running:
        running = not select.select([sys.stdin], [], [], SECONDS_BETWEEN_PASSES)[0]
        try:
            sync(layout, "RUNNING" if running else "KILLED")
        except Exception as error:  # whatever is wrong with the tracker, the study goes on
            if not warned or not running:
                print(
                    f"warning: MLflow is not up to date ({str(error).splitlines()[0][:200]}). Nothing is lost: "
                    f"`denseuq track --study {layout.study}` catches up.",
                    file=sys.stderr,
                )
            warned = True


if __name__ == "__main__":
    follow(Layout(sys.argv[1]))
