"""This page holds each stored format, with its version and its fields."""

import re
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from denseuq.calibration.stored import Calibration
from denseuq.config.section import Section
from denseuq.engine.description import Description
from denseuq.export.precision import Int8Check
from denseuq.guarantees.guarantee import Guarantee
from denseuq.provenance.publication import Publication
from denseuq.provenance.record import Record

from .docstrings import PACKAGE, MissingText, details, of_fields
from .markdown import joined, names, table


class Format(NamedTuple):
    title: str
    keys: type[Section] | None = None
    parts: tuple[str, ...] = ()  # the places that say more than its module does


# These are by the module that has their VERSION.
FORMATS = {
    "io.arrays": Format("Predictions", parts=("io.storage", "io.storage:ChosenMaps")),
    "engine.description": Format("Runs", Description),
    "calibration.stored": Format("Calibrators", Calibration),
    "export.precision": Format("The check in int8", Int8Check),
    "training.resuming": Format("Checkpoints"),
    "guarantees.guarantee": Format("Guarantees", Guarantee),
    "export.onnx_backend": Format("Exported models"),
    "provenance.record": Format("Records of jobs", Record),
    "provenance.publication": Format("Publications", Publication),
    "data.store": Format(
        "Statistics and maps of a study",
        parts=("metrics.statistics:save_statistics", "study.stages.decompose", "report.galleries"),
    ),
}
DATASET = "data.declarations"  # which has a page of its own
ASSIGNS_A_VERSION = re.compile(r"^[A-Z, ]*\bVERSION\b[A-Z, ]* = ", re.MULTILINE)


def blocks() -> Iterator[str]:
    if lacking := _modules_with_a_version() - {*FORMATS, DATASET}:
        raise MissingText(f"{min(lacking)} has a VERSION, and needs a line in the reference's FORMATS")
    yield (
        "Each file names its `format` and `version`. Earlier versions still open, and a newer one is refused. "
        "Nothing is pickled, and `numpy.load` opens every `.npz`."
    )
    yield "## What predict writes"
    yield from details("io.destination", "io.scan_files")
    for module, stored in FORMATS.items():
        yield f"## {stored.title}"
        yield f"These have {_version(module)}."
        yield from details(module, *stored.parts)
        if stored.keys:
            yield from _keys(stored.keys)
    yield "## Decisions"
    yield from details("io.review_tables:read_decisions")
    yield "## Plain files"
    yield (
        f"[`dataset.yaml`](inputs.md) has {_version(DATASET)}. The tables in CSV, `metrics.json`, `config.yaml` and "
        "the manifests have no version."
    )


def _modules_with_a_version() -> set[str]:
    files = (file for file in PACKAGE.rglob("*.py") if ASSIGNS_A_VERSION.search(file.read_text("utf-8")))
    return {".".join(file.relative_to(PACKAGE).with_suffix("").parts) for file in files}


def _version(module: str) -> str:
    constants = vars(import_module(f"denseuq.{module}"))
    version = f"version {constants['VERSION']}"
    return f"the format `{constants['FORMAT']}`, {version}" if "FORMAT" in constants else version


def _keys(section: type[Section]) -> Iterator[str]:
    """Yield a table of the keys that have a docstring, and the names of those that explain themselves."""
    texts = of_fields(section)
    if texts:
        yield table(("Key", "It holds"), ((f"`{key}`", text) for key, text in texts.items()))
    if others := [key for key in section.model_fields if key not in texts]:
        yield f"The {'other keys' if texts else 'keys'} are {joined(names(others))}."
