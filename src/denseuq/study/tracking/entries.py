"""This module reads from a study's files what the tracker should show."""

import csv
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from denseuq.files import read_json
from denseuq.provenance.record import Record
from denseuq.study.layout import History, Layout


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
