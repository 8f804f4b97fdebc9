"""`denseuq lineage` gives the tree of jobs and files from a result back to the raw data."""

import os
from collections.abc import Iterator, Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

from denseuq.errors import InputError
from denseuq.provenance.record import GitState, Record, RecordedInput
from denseuq.study.audit import Audit
from denseuq.study.layout import HASHER, PARAMS_FILE

Node = dict[str, Any]


def lineage(file: Path, narrowing: Mapping[str, str | int]) -> Node:
    """Return the tree behind a file, with only the runs that have the labels in `narrowing`.

    A node holds a file's `path` and `sha256`, the record it was `made_by`, its `warnings`, and its `inputs` as nodes.
    """
    absolute = Path(os.path.normpath(file.absolute()))
    root = next((folder for folder in absolute.parents if (folder / PARAMS_FILE).exists()), None)
    path = absolute.relative_to(root) if root else file
    # The study's name follows `results`, or else `data/generated`.
    studies = path.parts[1:2] if path.parts[:1] == ("results",) else path.parts[2:3]
    if root is None or not studies or not (root / "results" / studies[0]).is_dir():
        problem = "not a result of a study" if file.exists() else "no such file"
        raise InputError(f"{file}: {problem}; give a file under results/<study>/")
    with chdir(root):
        return _tree(file, path, narrowing, Audit(studies[0], HASHER))


def _tree(file: Path, path: Path, narrowing: Mapping[str, str | int], audit: Audit) -> Node:
    """Return the tree of a result. `file` is as the user gave it, and `path` is relative to the project."""
    record, sha256 = _maker(path, audit)
    # A table or figure of one task, such as table2_sod.md, takes nothing from the others.
    tasks = {r.labels.get("task") for r in audit.records.values()} & set(path.stem.split("_")[1:2])
    wanted = {**narrowing, "task": str(tasks.pop())} if tasks else narrowing
    inputs = [used for used in record.inputs.values() if record.labels or _matches(used, audit, wanted)]
    is_another_run = any(record.labels.get(key, wanted[key]) != value for key, value in narrowing.items())
    if is_another_run or (record.inputs and not inputs):
        given = ", ".join(f"{key} {value}" for key, value in (narrowing or wanted).items())
        raise InputError(f"{file}: comes from no run with {given}; leave the options out to see all of its runs")
    return _node(path.as_posix(), sha256, record, inputs, audit)


def _maker(path: Path, audit: Audit) -> tuple[Record, str | None]:
    """Return the record of the job that wrote this file, and the file's hash if the record lists it."""
    for record in audit.records.values():
        for output in record.outputs.values():
            if path == Path(output.path):
                return record, output.sha256
            if path.is_relative_to(output.path) and (output.files is None or path.name in output.files):
                return record, output.files[path.name] if output.files else None
    raise InputError(f"{path}: no provenance record names this file")


def _matches(used: RecordedInput, audit: Audit, wanted: Mapping[str, str | int]) -> bool:
    """Return whether an input was made by a job that has the wanted labels."""
    producer = audit.records.get(used.producer or "")
    return not wanted or (producer is not None and wanted.items() <= producer.labels.items())


def _node(path: str, sha256: str | None, record: Record, inputs: list[RecordedInput], audit: Audit) -> Node:
    """Return the node of a file that this job wrote, with the nodes of these inputs below it."""
    warnings = []
    content = audit.content(Path(path)) if record.kept and sha256 else None
    if content and content.sha256 != sha256:
        warnings.append("edited since it was written")
    if record.job in audit.stale and record is audit.records[record.job]:
        warnings.append(f"out of date: {audit.stale[record.job]}")
    for entry in record.accepted[-1:]:
        warnings.append(f"kept on purpose although {', '.join(entry.changed)} changed: {entry.reason}")
    made_by = {key: value for key, value in record.plain().items() if key not in ("inputs", "fingerprint")}
    if commit := audit.publication.commit_of(record):
        made_by["published"] = commit
    children = [_input_node(used, audit) for used in inputs]
    return {"path": path, "sha256": sha256, "made_by": made_by, "warnings": warnings, "inputs": children}


def _input_node(used: RecordedInput, audit: Audit) -> Node:
    """Return the node of an input, which is a leaf if it is raw data or its record is gone."""
    if producer := audit.history.producer_of(used):
        node = _node(used.path, used.sha256, producer, list(producer.inputs.values()), audit)
        if not producer.wrote(used.sha256):
            node["warnings"].insert(0, "the record is of another build of this cache, perhaps on other hardware")
        return node
    # The newer record would tell the story of another file.
    warnings = [f"the record of the {used.producer} that made this is gone or replaced"] if used.producer else []
    return {"path": used.path, "sha256": used.sha256, "made_by": None, "warnings": warnings, "inputs": []}


def tree_lines(node: Node, seen: set[str] | None = None) -> Iterator[str]:
    """Yield the tree as lines of text. A file that was `seen` before is only named."""
    seen = set() if seen is None else seen
    title = f"{node['path']}  {(node['sha256'] or '')[:12]}"
    if title in seen and node["made_by"]:
        yield f"{title}  (see above)"
        return
    seen.add(title)
    yield title + ("" if node["made_by"] or node["warnings"] else "  (raw data)")
    bar = "│  " if node["inputs"] else "   "
    yield from (f"{bar}{line}" for line in _details(node))
    for child in node["inputs"]:
        branch, indent = ("└─ ", "   ") if child is node["inputs"][-1] else ("├─ ", "│  ")
        first, *rest = tree_lines(child, seen)
        yield branch + first
        yield from (indent + line for line in rest)


def _details(node: Node) -> Iterator[str]:
    """Yield the lines below a file's name: its warnings, and how it was made."""
    yield from (f"! {warning}" for warning in node["warnings"])
    record = node["made_by"]
    if not record:
        return
    commit = f"commit {GitState(**record['git'])}" if "git" in record else "outside Git"
    facts = [record["finished"], f"{record['seconds']:g} s", record["device"], commit]
    if "published" in record:
        facts.append(f"published at {record['published'][:10]}")
    if "slurm_job_id" in record:
        facts.append(f"SLURM job {record['slurm_job_id']}")
    yield f"{record['job']}: {', '.join(facts)}"
    if record["job"].startswith("train/"):
        yield f"weights.safetensors {record['outputs']['run']['files']['weights.safetensors']}"
        yield "MLflow: {experiment}, {run_name}, run_id {run_id}".format_map(record["mlflow"])
    if record["job"].startswith("weights/"):
        yield "{name} at {revision}, SHA-256 {sha256}".format_map(record["pretrained"])
