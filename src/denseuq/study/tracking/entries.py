"""What the tracker should show, read from a study's files."""

import csv
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from denseuq.files import read_json
from denseuq.provenance.record import Record
from denseuq.study.layout import Layout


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
    part = f", on {labels['percent']}% of the images" if "percent" in labels else ""
    if "same_epochs" in labels:
        part = f", on {labels['same_epochs']}% of the images for the same epochs"
    if "labels" in labels:
        part = f", with the labels {labels['labels']}"
    return "{task} {method} seed {seed} ({variant})".format_map(labels) + part


def entries(layout: Layout) -> list[Entry]:
    """One per task x method x seed: the training under way if there is one, else the finished run."""
    records = {record.job: record for record in layout.records()}
    metrics = layout.outputs("tables")["metrics"]
    rows: list[dict[str, str]] = []
    found = {}
    # Jobs replace these files while this reads them; the next pass sees the new ones.
    with suppress(FileNotFoundError):
        rows = list(csv.DictReader(metrics.read_text(encoding="utf-8").splitlines()))
    for record in records.values():
        if record.stage == "train":
            with suppress(FileNotFoundError):
                found[run_name(record.labels)] = _finished(record, records, rows)
    for path in layout.live_files():
        with suppress(FileNotFoundError):
            live = Entry(**read_json(path))
            if (done := found.get(run_name(live.labels))) is None or done.times is None or done.run_id != live.run_id:
                found[run_name(live.labels)] = live
    return list(found.values())


def _finished(record: Record, records: Mapping[str, Record], rows: list[dict[str, str]]) -> Entry:
    assert record.mlflow is not None
    run_id, folder = record.mlflow["run_id"], Path(record.outputs["run"].path)
    of_run = [other for other in records.values() if other.mlflow == record.mlflow]
    tags = {
        "checkpoint": folder.as_posix(),
        "checkpoint.sha256": (record.outputs["run"].files or {})["weights.safetensors"],
        "device": record.device,
        **{f"data.{name}": sha256 for other in of_run for name, sha256 in data_hashes(other, records)},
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
    if scores and (drawn := records.get("figures/all")):
        output, task = drawn.outputs["figures"], record.labels["task"]
        files = {Path(output.path, name): sha256 for name, sha256 in (output.files or {}).items()}
        figures = {
            str(path): sha256 for path, sha256 in files.items() if path.name.split("_")[1] == task and path.exists()
        }
    end = datetime.fromisoformat(record.finished).timestamp()
    times = round((end - record.seconds) * 1000), round(end * 1000)
    history = read_json(folder / "run.json")["history"]
    return Entry(run_id, dict(record.labels), record.params, history, times, tags, scores, figures)


def data_hashes(record: Record, records: Mapping[str, Record]) -> Iterator[tuple[str, str]]:
    for role, used in record.inputs.items():
        if role == "data":
            yield str(record.labels["dataset"]), used.sha256
        elif used.producer and used.producer in records:
            yield from data_hashes(records[used.producer], records)
