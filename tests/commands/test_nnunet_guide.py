"""The guide from nnU-Net's folds to volumes with their intervals runs as it is written."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import pytest
from folds import UPRIGHT, guess, read_volume, truth, write_as_nnunet, write_volume
from guides import blocks_of

PLACING = ((1.0, 1.0, 2.0), *UPRIGHT[1:])


def write_cases(home, name, cases):
    for case in cases:
        true = truth(case)
        for fold in range(2):
            write_as_nnunet(home / name / f"fold_{fold}", f"case{case}", guess(true, [case, fold]), PLACING)
        yield f"case{case}", true


@pytest.mark.audit
def test_it_gives_volumes_with_intervals_and_a_review_page(tmp_path):
    for stem, true in write_cases(tmp_path, "held-out", range(19)):
        write_volume(tmp_path / f"labelsTs/{stem}.nii.gz", true, PLACING)
    truths = dict(write_cases(tmp_path, "new", range(19, 29)))
    for stem, true in truths.items():
        write_volume(tmp_path / f"new-scans/{stem}_0000.nii.gz", true.astype("float32") * 300, PLACING)
    script = "".join(blocks_of("docs/scans.md", "From nnU-Net to a volume with its interval"))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True)

    rows = list(csv.DictReader((tmp_path / "volumes.csv").read_text().splitlines()))
    assert len(rows) == 20 and {row["unit"] for row in rows} == {"mm3"}
    covered = 0
    for row in rows:
        stem, number = row["image"], int(row["class"])
        assert float(row["size"]) == 2 * (read_volume(tmp_path / f"new-maps/{stem}.nii.gz") == number).sum()
        low, high = float(row["size_low"]), float(row["size_high"])
        assert 0 < low < high < 2 * truths[stem].size  # it is not the interval that holds everything
        covered += low <= 2 * (truths[stem] == number).sum() <= high
    assert covered >= 16
    page = (tmp_path / "scans-to-check/review.html").read_text()
    assert all(stem in page for stem in truths)
