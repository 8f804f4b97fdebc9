"""The generator of docs/reference/. `make docs` checks that the pages themselves are up to date."""

import csv
from importlib import import_module

import pytest
from support import ROOT

from denseuq.config.method import DropoutWeights
from denseuq.data import decoding


@pytest.fixture
def reference(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"scripts.manual.reference.{name}")


def test_a_limit_follows_its_constant(reference, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_PIXELS", 7_000_000)
    monkeypatch.setattr(decoding, "MOST_CHANNELS", 1234)
    _, limits = reference("docstrings").details("data.decoding")
    assert limits.splitlines()[2:4] == [
        "| 7 million | The pixels of a photograph |",
        "| 1,234 | The channels of an image |",
    ]


def test_a_setting_has_its_bounds_and_needs_a_docstring(reference, monkeypatch):
    keys = reference("keys")
    assert [row[:3] for row in keys.rows(DropoutWeights)] == [
        ("rate", "A number (at least 0, at most 0.99)", "Required"),
        ("draws", "A whole number (above 0)", "`10`"),
    ]
    monkeypatch.setattr(keys, "of_fields", lambda _: {"rate": "It has one."})
    with pytest.raises(keys.MissingText, match=r"DropoutWeights\.draws"):
        list(keys.rows(DropoutWeights))


def test_a_format_needs_its_text(reference, monkeypatch):
    formats = reference("formats")
    monkeypatch.delitem(formats.FORMATS, "training.resuming")
    with pytest.raises(formats.MissingText, match=r"training\.resuming"):
        list(formats.blocks())


def test_a_score_needs_exactly_one_definition(reference):
    scores = reference("scores")
    scores.require_defined(["ece", "aurc_epistemic", "iou_class_3"], ["ece, aurc", "iou", "iou_class_<n>"])
    for keys in ["ece"], ["ece_top", "ece_top, ace"]:
        with pytest.raises(scores.MissingText, match="ece_top"):
            scores.require_defined(["ece_top"], keys)


def test_every_published_score_is_defined(reference):
    scores = reference("scores")
    published = set()
    for table in ROOT.glob("results/*/metrics.csv"):
        published |= {row["metric"] for row in csv.DictReader(table.read_text("utf-8").splitlines())}
    assert "ece" in published
    scores.require_defined(published, [key for texts in scores.definitions().values() for key in texts])


def test_a_changed_or_missing_page_is_out_of_date(reference, tmp_path):
    pages = {tmp_path / name: "new\n" for name in ("same", "changed", "missing")}
    (tmp_path / "same").write_text("new\n")
    (tmp_path / "changed").write_text("old\n")
    assert [path.name for path in reference("__main__").outdated(pages)] == ["changed", "missing"]
