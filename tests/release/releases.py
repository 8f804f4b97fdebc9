"""What the tests of every release share."""

import sys
import tarfile
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
from project import Project
from support import ROOT

from denseuq.study.recomputing import KEY


def extract(archive, folder):
    """Unpack an archive of our own. Debian 12's Python has no filters for that."""
    archive.extraction_filter = getattr(tarfile, "data_filter", None)
    archive.extractall(folder)


@contextmanager
def unpacked(release, folder, monkeypatch):
    """Yield a project that the release's `init` made, so that its Snakefile and rules are the release's too."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        extract(archive, folder)
    (folder / "src").symlink_to(ROOT / "src")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with chdir(folder):
        yield Project(folder)
    for plugin in "denseuq_jitter", "denseuq_net":
        sys.modules.pop(plugin, None)


def assert_holds(found, expected, place=""):
    """Assert that all that was expected is found. A later release may add keys."""
    if isinstance(expected, dict):
        assert expected.keys() <= found.keys(), place
        for key in expected:
            assert_holds(found[key], expected[key], f"{place}/{key}")
    elif isinstance(expected, list):
        for number, pair in enumerate(zip(found, expected, strict=True)):
            assert_holds(*pair, f"{place}/{number}")
    else:
        assert found == (pytest.approx(expected, 2e-3, 1e-5) if isinstance(expected, float) else expected), place


def assert_same_scores(rows, released_rows):
    """Assert that metrics.csv still has each released row. Its interval is what the release called t_*."""
    found = {tuple(map(row.get, KEY)): row for row in rows}
    for old in released_rows:
        expected = {column: old[column] for column in ("value", "n", "run_id")}
        if "t_low" in old:
            expected |= {"ci_low": old["t_low"], "ci_high": old["t_high"]}
        key = tuple(map(old.get, KEY))
        assert_holds(found[key], expected, str(key))
