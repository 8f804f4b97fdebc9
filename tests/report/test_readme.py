"""The page of a study, which is tried on copies of a small published one."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from published import published_scores
from support import ROOT

from denseuq.errors import InputError
from denseuq.provenance.record import Acceptance, GitState
from denseuq.study.layout import Layout
from denseuq.study.readme import NOTES_FILE, read_notes, readme_text, write_readme
from denseuq.study.recomputing import Comparison, compare_page

TRAINING = "train/depth/dinov2-small/laplace/seed0"


@pytest.fixture
def study(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "results/shipped-depth", tmp_path / "results/shipped-depth")
    monkeypatch.chdir(tmp_path)
    layout = Layout("shipped-depth")
    layout.readme.unlink()
    return layout


def page_of(study):
    return (ROOT / "results" / study / "README.md").read_text("utf-8")


def test_the_committed_pages_are_up_to_date_and_their_tables_exist():
    for path, text in runpy.run_path(ROOT / "scripts/study_pages.py")["pages"]().items():
        assert (ROOT / path).read_text("utf-8") == text, "run python scripts/study_pages.py"
        for target in re.findall(r"\]\((?!\.\./docs)(.+?)\)", text):
            assert (ROOT / path.parent / target).exists()


def test_each_published_study_has_notes_and_they_give_no_figure(monkeypatch):
    monkeypatch.chdir(ROOT)
    for path in Path("results").glob("*/published.json"):
        notes = read_notes(path.parent.name)
        assert notes.about
        words = re.sub(r"`.*?`|section [\d.]+", "", " ".join([notes.about, *notes.caveats]))
        assert not re.search(r"(?<![A-Za-z])\d", words)


def test_a_row_has_the_mean_of_its_seeds_for_each_map_and_control():
    (row,) = (line for line in page_of("cases").splitlines() if line.startswith("| DUTS-TE | md |"))
    metrics = ("mean_f", "mae", "ece", "nll", "error_auroc", "error_ap", "error_ap_epistemic", "error_ap_control_edge")
    seeds, *cells = row.strip("| ").split(" | ")[2:]
    for metric, cell in zip(metrics, cells, strict=True):
        values = [float(each["value"]) for each in published_scores("cases")["DUTS-TE", "md", metric]]
        assert len(values) == int(seeds)
        assert float(cell.split()[0]) == pytest.approx(sum(values) / len(values), abs=5.1e-4)


@pytest.mark.parametrize(
    ("words", "has_it", "lacks_it"),
    [
        ("All rows have one seed", "paper-small", "cases"),
        ("Some rows of the main scores have one seed", "laptop", "cases"),
        ("Some rows of the experiments (`shift` and `draws`) have one seed", "laptop", "calibration"),
        ("a sample of `DUTS-TE` (300 of 5,019) and `DUTS-TR` (1,000 of 10,553)", "cases", "shipped"),
        ("takes a sample", "more-data", "hippocampus"),
        ("also training images: 2 of `CAMO` and 13 of `CHAMELEON`", "camouflage", "cases"),
        ("other code (`d2996c7`) than the rest of the study: `cvae_1000` on `280px`.", "camouflage", "cases"),
        ("resample only 7 groups", "regression", "hippocampus"),
        ("predicted in bfloat16", "paper-small", "cases"),
        ("pretrained weights", "cases", "hippocampus"),
    ],
)
def test_a_caveat_stands_only_where_it_holds(words, has_it, lacks_it):
    assert words in page_of(has_it)
    assert words not in page_of(lacks_it)


def test_kept_and_uncommitted_jobs_are_named_and_a_reason_stays_text(study):
    decision = Acceptance(code="", changed=[], reason="<b>a | b</b>\n# c", time="")
    changes = {"accepted": [decision], "git": GitState(commit="abcdef012", dirty=True)}
    study.record(TRAINING).model_copy(update=changes).save(study.record_path(TRAINING))
    text = readme_text(study)
    assert r"Some jobs (1) were kept after a change to the code, with the reason “\<b\>a \| b\</b\>\\n# c”." in text
    assert "Some jobs (1, of `train`) ran with changes that were not committed." in text
    assert "Some jobs ran at `abcdef0`." in text


def test_notes_reach_the_page_and_a_slip_in_them_is_named(study):
    NOTES_FILE.write_text("shipped-depth: {about: Why., caveats: ['Mind `this`.']}\nother: {about: Not here.}")
    write_readme(study)
    text = study.readme.read_text("utf-8")
    assert "`shipped-depth`\n\nWhy.\n" in text and "## Caveats\n\n- Mind `this`.\n" in text and "Not here" not in text
    for slip, message in ("shipped-depth: {caveat: [a]}", "caveats"), ("[a]", "a block for each study"):
        NOTES_FILE.write_text(slip)
        with pytest.raises(InputError, match=message):
            write_readme(study)
    assert study.readme.read_text("utf-8") == text


def test_a_readme_of_the_users_own_stays(study, caplog):
    study.readme.write_text("Mine")
    write_readme(study)
    assert study.readme.read_text() == "Mine" and "is your own" in caplog.text


@pytest.mark.parametrize("pattern", ["statistics/**/*.npz", "tables/accuracy_depth.md"])
def test_no_page_is_written_from_tables_that_are_not_those_of_the_statistics(study, pattern):
    next(study.results.glob(pattern)).write_text("changed")
    write_readme(study)
    assert not study.readme.exists()


def test_only_a_number_in_a_table_makes_a_page_wrong(tmp_path):
    stored = tmp_path / "README.md"
    stored.write_text("Kept 2 jobs.\n| md | 0.81 |\n")
    assert compare_page(stored, "Kept 2 jobs.\n| md | 0.81 |\n") == Comparison()
    assert compare_page(stored, "Kept 3 jobs.\n| md | 0.81 |\n") == Comparison(reworded=1)
    assert compare_page(stored, "Kept 2 jobs.\nA new note.\n| md | 0.81 |\n") == Comparison(reworded=1)
    assert compare_page(stored, "Kept 2 jobs.\n| md | 0.18 |\n") == Comparison(2, "| md | 0.18 |")


def test_a_record_is_plain_json_with_a_line_for_each_key(study):
    path = study.record_path(TRAINING)
    record = study.record(TRAINING)
    record.save(path)
    assert study.record(TRAINING) == record
    assert len(path.read_text("utf-8").splitlines()) == len(json.loads(path.read_bytes())) + 2
