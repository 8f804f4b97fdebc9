import hashlib
import json
import shutil

import pytest
from project import RESULTS, Project, jobs_of, run_folder
from support import ROOT

pytestmark = pytest.mark.audit

STATISTICS = RESULTS / "statistics/sod/tiny/base/seed0/salient-scenes-test.npz"
VERIFY = ("denseuq", "verify")


@pytest.fixture(scope="module")
def published(finished, tmp_path_factory):
    """As a clone has it, with no data, weights or maps, and with later code."""
    project = finished.copy(tmp_path_factory.mktemp("published") / "project")
    project.run("git", "init", "--quiet")
    assert "commit the code" in project.run("denseuq", "publish", fails=True)
    project.commit()
    project.run("denseuq", "publish")
    for folder in RESULTS / "runs", RESULTS / "maps", RESULTS / "figures", "data", "cache", ".snakemake":
        shutil.rmtree(project / folder)
    project.edit_source("files.py")
    return project


@pytest.fixture
def clone(published, tmp_path):
    return published.copy(tmp_path / "clone")


def test_later_code_and_settings_are_no_failure(clone):
    commit = clone.run("git", "rev-parse", "HEAD").strip()
    clone.set("methods.md.weights.rate=0.2")
    clone.replace("src/denseuq/report/formats.py", "toprule", "hline")
    output = clone.run(*VERIFY)
    assert f"published at commit {commit} (jobs: 21)\n  the code has moved on since (jobs: 21)" in output
    assert "the settings or the data have moved on since" in output
    assert "table2_sod.tex, which today's code writes in another way" in output and "recomputed: 21," in output
    assert f"published at {commit[:10]}" in clone.run("denseuq", "lineage", RESULTS / "metrics.csv")

    before = clone.metrics()
    clone.run("snakemake", "summaries")
    assert clone.metrics() == before and {row["condition"] for row in before} == {"clean"}
    clone.run(*VERIFY)

    for folder in list((clone / RESULTS).glob("**/sod/tiny/base")):
        shutil.rmtree(folder)
    clone.run("snakemake", "summaries")
    assert clone.metrics() == [row for row in before if row["method"] == "md"]
    assert "methods: [md]" in (clone / RESULTS / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("module", "code"), [("ranking", '"error_auroc": auroc'), ("bootstrap", "math.sqrt(unbiased)")]
)
def test_later_code_must_still_give_the_published_numbers(clone, module, code):
    clone.replace(f"src/denseuq/metrics/{module}.py", code, f"{code} / 2")
    assert f"wrong: {RESULTS}/metrics.csv" in clone.run(*VERIFY, fails=True)


def test_a_forged_or_a_deleted_record_is_caught(clone):
    honest, record = (
        (clone / STATISTICS).read_bytes(),
        "provenance/evaluate/sod/tiny/base/seed0/salient-scenes-test.json",
    )
    (clone / STATISTICS).write_bytes(honest + b"!")
    clone.replace(RESULTS / record, *(hashlib.sha256(content).hexdigest() for content in (honest, honest + b"!")))
    for lost in "provenance/report/all.json", "report.html":
        (clone / RESULTS / lost).unlink()
    output = clone.run(*VERIFY, fails=True)
    assert f"out of date: {STATISTICS}" in output and f"missing: {RESULTS}/provenance/report/all.json" in output


def test_one_method_can_be_run_again_and_published_beside_the_rest(clone):
    before = clone.metrics()
    assert not clone.due("--config", "methods=md") & jobs_of("base")
    clone.run("snakemake", "--config", "methods=md")
    assert [row for row in clone.metrics() if row["method"] == "base"] == [r for r in before if r["method"] == "base"]
    output = clone.run(*VERIFY)
    assert f"not on this machine: the published part of {RESULTS}/runs" in output and "recomputed: 30" in output

    clone.commit()
    clone.run("denseuq", "publish")
    first, second = sorted(json.loads((clone / RESULTS / "published.json").read_text())["commits"].values(), key=len)
    assert first.keys() == jobs_of("base") and jobs_of("md") <= second.keys()

    # Results on other images do not pass for a comparison.
    clone.set("scenes.salient-scenes-test.seed=9")
    clone.run("snakemake", "--config", "methods=md")
    assert {(row["method"], row["condition"]) for row in clone.metrics()} == {("base", "outdated"), ("md", "clean")}


def test_results_whose_weights_were_replaced_are_named_and_not_published_again(clone):
    clone.set("methods.md.weights.rate=0.2")
    clone.run("snakemake", run_folder("md"))
    output = clone.run(*VERIFY)
    assert f"superseded: {run_folder('md')}.calibration.json was made from an earlier {run_folder('md')}" in output
    assert "changed since they were published: " in output
    clone.commit()
    assert "superseded" in clone.run("denseuq", "publish", fails=True)


def test_maps_that_an_earlier_run_kept_are_no_failure(project):
    project.run("snakemake", "--config", "keep_maps=true", "methods=md")
    project.run("snakemake", "--forcerun", "infer", "--config", "methods=md")
    assert "left by an earlier run with keep_maps" in project.run(*VERIFY)


def test_duts_outlives_a_change_to_the_training_loop_but_not_to_its_statistics(tmp_path):
    project = Project.create(tmp_path)
    shutil.copy(ROOT / "params.yaml", project.root)
    shutil.copytree(ROOT / "results/duts", project / "results/duts")
    project.replace("src/denseuq/training/loop.py", "state.optimiser.zero_grad()", "pass")
    assert "published at commit fea731d" in project.run(*VERIFY, "--study", "duts")
    path = min((project / "results/duts/statistics").rglob("*.npz"))
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    assert f"edited: {path.relative_to(project.root)}" in project.run(*VERIFY, "--study", "duts", fails=True)
