import hashlib
import json
import re
import shutil

import pytest
from project import RESULTS, SUMMARIES, Project, jobs_of, run_folder
from support import ROOT

from denseuq.provenance.hashing import Hasher
from denseuq.provenance.publication import Publication, read_publication
from denseuq.provenance.record import read_record

pytestmark = pytest.mark.audit

STATISTICS = RESULTS / "statistics/sod/tiny/base/seed0/salient-scenes-test.npz"
PINS = RESULTS / "published.json"
VERIFY = ("denseuq", "verify")


@pytest.fixture(scope="module")
def published(finished, tmp_path_factory):
    """As a clone has it, with no data, weights or maps, and with later code."""
    project = finished.copy(tmp_path_factory.mktemp("published") / "project")
    project.run("git", "init", "--quiet")
    assert "commit the code" in project.run("denseuq", "publish", fails=True)
    project.commit()
    project.run("denseuq", "publish")
    project.commit()
    for folder in RESULTS / "runs", RESULTS / "maps", RESULTS / "figures", "data", "cache", ".snakemake":
        shutil.rmtree(project / folder)
    project.edit_source("files.py")
    return project


@pytest.fixture
def clone(published, tmp_path):
    return published.copy(tmp_path / "clone")


def test_later_code_and_settings_are_no_failure(clone):
    commit = clone.run("git", "rev-parse", "HEAD~").strip()
    clone.set("methods.md.weights.rate=0.2")
    clone.replace("src/denseuq/report/formats.py", "toprule", "hline")
    output = clone.run(*VERIFY)
    assert f"published at commit {commit} (jobs: 21)\n  the code has moved on since (jobs: 21)" in output
    assert "recomputed: 33," in output and clone.stale() <= SUMMARIES
    assert f"published at {commit[:10]}" in clone.run("denseuq", "lineage", RESULTS / "metrics.csv")

    before = clone.metrics()
    clone.run("snakemake", "summaries")
    assert clone.metrics() == before and {row["condition"] for row in before} == {"clean"}
    clone.run(*VERIFY)

    # `se` is not published, and would need the weights of `base`.
    clone.run("snakemake", "-n", "--config", "methods=base,md,se", "--", "summaries")
    assert "has no results" in clone.run("snakemake", "--config", "study=laptop", "--", "summaries", fails=True)

    for folder in list((clone / RESULTS).glob("**/sod/tiny/base")):
        shutil.rmtree(folder)
    clone.run("snakemake", "summaries")
    assert clone.metrics() == [row for row in before if row["method"] == "md"]
    assert "methods: [md]" in (clone / RESULTS / "config.yaml").read_text()


@pytest.mark.parametrize(
    ("module", "code"), [("ranking", '"error_auroc": ranking_auroc(count, wrong)'), ("bootstrap", "math.sqrt(bessel)")]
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


def forge(project, table):
    """Change a number in a table, and bring the hashes in its record and in the pins into line."""
    path = project / RESULTS / table
    path.write_text(re.sub(r"\b0\.(\d\d+)", lambda found: f"1.{found[1]}", path.read_text(), count=1))
    record = project.record("tables/all")
    for output in record["outputs"].values():
        content = Hasher().content(project / output["path"])
        output |= {"sha256": content.sha256, "files": content.files}
    record_path = project / RESULTS / "provenance/tables/all.json"
    record_path.write_text(json.dumps(record))
    ((commit, pins),) = read_publication(project / PINS).commits.items()
    forged = Publication().renewed([read_record(record_path)], commit).commits[commit]
    Publication(commits={commit: pins | forged}).save(project / PINS)


@pytest.mark.parametrize("table", ["metrics.json", *(f"tables/accuracy_sod.{kind}" for kind in ("csv", "md", "tex"))])
def test_a_forged_table_is_caught_by_the_statistics_and_by_git(clone, table):
    forge(clone, table)
    clone.commit()
    output = clone.run(*VERIFY, fails=True)
    assert f"wrong: {RESULTS / table}, line" in output and f"rewritten: {RESULTS}/provenance/tables/all.json" in output


def test_the_page_is_checked_and_neither_it_nor_the_latex_tables_need_to_be_there(clone):
    page = clone / RESULTS / "README.md"
    (commit,) = read_publication(clone / PINS).commits
    assert f"published at `{commit[:7]}`" in page.read_text()
    page.write_text(re.sub(r"\| 0\.(\d+) \(", r"| 1.\1 (", page.read_text(), count=1))
    assert f"wrong: {RESULTS}/README.md, line" in clone.run(*VERIFY, fails=True)

    page.unlink()
    first, *others = (clone / RESULTS / "tables").glob("*.tex")
    first.unlink()
    assert f"missing: {first.relative_to(clone.root)}" in clone.run(*VERIFY, fails=True)
    for table in others:
        table.unlink()
    assert "not on this machine: the LaTeX files" in clone.run(*VERIFY)


def test_a_pinned_commit_must_exist_where_git_can_tell(clone):
    (commit,) = read_publication(clone / PINS).commits
    clone.replace(PINS, commit, "1" * 40)
    assert f"no such commit: {'1' * 40}" in clone.run(*VERIFY, fails=True)
    shutil.rmtree(clone / ".git")
    assert "not checked: the commits" in clone.run(*VERIFY)
    clone.replace(PINS, "1" * 40, "0" * 40)
    assert f"no such commit: {'0' * 40}" in clone.run(*VERIFY, fails=True)


def test_a_seed_joins_from_the_published_settings_and_stays_marked(clone):
    before = clone.metrics()
    (commit,) = read_publication(clone / PINS).commits
    lineage = ("denseuq", "lineage", RESULTS / "metrics.csv", "--method", "base")
    tree = clone.run(*lineage).partition("└─")[2]
    clone.set("methods.md.weights.rate=0.2", "recipes.demo.training.epochs=3", "scenes.salient-scenes-test.seed=9")
    clone.run("snakemake", "--config", "methods=md", "seeds=0,1")
    assert [row for row in clone.metrics() if row["seed"] == "0"] == [row | {"code": commit[:7]} for row in before]
    first, second = (clone.record(f"train/sod/tiny/md/seed{seed}")["params"] for seed in (0, 1))
    assert second == first | {"seed": 1}
    scored = "evaluate/sod/tiny/{}/salient-scenes-test".format
    code = {scored("base/seed0"): commit[:7], scored("md/seed0"): commit[:7], scored("md/seed1"): "today"}
    assert clone.record("tables/all")["params"]["code"] == code
    assert clone.stale(methods="md", seeds="0,1") == set()
    assert clone.run(*lineage).partition("└─")[2] == tree
    assert f"not on this machine: the published part of {RESULTS}/runs" in clone.run(*VERIFY)

    clone.commit()
    later = clone.run("denseuq", "publish").split()[2]
    assert jobs_of("base", "md") <= read_publication(clone / PINS).commits[commit].keys()
    clone.run("snakemake", "summaries")
    assert clone.record("tables/all")["params"]["code"] == code | {scored("md/seed1"): later[:7]}
    clone.run(*VERIFY)


def test_a_new_method_comes_from_params_yaml_and_may_need_published_weights(clone):
    clone.set("methods.mine.weights={kind: dropout, rate: 0.1}")
    assert {job for job in clone.stale(methods="mine") if "/seed" in job} == jobs_of("mine")
    assert "published without its weights" in clone.run("snakemake", "-n", "--config", "methods=se", fails=True)
    assert "train/sod/tiny/base/seed1" in clone.stale(methods="se", seeds=1)


def test_a_published_result_is_renewed_only_by_deleting(clone):
    assert clone.due("--forceall") == SUMMARIES
    assert "To renew it, delete" in clone.run("snakemake", run_folder("md"), fails=True)
    with (clone / "Snakefile").open("a") as file:
        file.write(f'\n\nrule mine:\n    input: "{STATISTICS}"\n    output: touch("mine.txt")\n')
    assert clone.due("mine", "--forcerun", "evaluate") == set()

    for folder in list((clone / RESULTS).glob("**/sod/tiny/md")):
        shutil.rmtree(folder)
    assert {job for job in clone.stale() if "/seed" in job} == jobs_of("md")
    (clone / PINS).unlink()
    assert jobs_of("base", "md") <= clone.stale()


def test_results_whose_weights_were_replaced_are_named_and_not_published_again(clone):
    (clone / RESULTS / "provenance/train/sod/tiny/md/seed0.json").unlink()
    clone.run("snakemake", run_folder("md"))
    output = clone.run(*VERIFY)
    assert f"superseded: {run_folder('md')}.calibration.json was made from an earlier {run_folder('md')}" in output
    assert "changed since they were published: " in output
    clone.commit()
    assert "superseded" in clone.run("denseuq", "publish", fails=True)


def test_a_new_seed_holds_out_the_published_images_whatever_the_code_would_choose(clone, finished):
    with (clone / "src/denseuq/data/prepared.py").open("a") as file:
        file.write("\nsplit = lambda names, groups, fraction: (list(range(3, len(names))), [0, 1, 2])\n")
    run = RESULTS / "runs/sod/tiny/md/seed1"
    clone.run("snakemake", run)
    new, published = (
        json.loads((path / "run.json").read_text()) for path in (clone / run, finished / run_folder("md"))
    )
    assert new["validation_names"] == published["validation_names"]


def test_other_images_cannot_join_a_published_study(clone):
    with (clone / "src/denseuq/study/stages/generate.py").open("a") as file:
        file.write("\nScenes = lambda of=Scenes, **values: of(**values | {'count': 9})\n")
    assert "other images or another split" in clone.run("snakemake", RESULTS / "runs/sod/tiny/md/seed1", fails=True)
    assert not (clone / RESULTS / "runs").exists()


def test_maps_that_an_earlier_run_kept_are_no_failure(project):
    project.run("snakemake", "--config", "keep_maps=true", "methods=md")
    project.run("snakemake", "--forcerun", "infer", "--config", "methods=md")
    assert "left by an earlier run with keep_maps" in project.run(*VERIFY)


def test_a_study_of_the_first_release_outlives_a_change_to_the_training_loop_but_not_to_its_statistics(tmp_path):
    project = Project.create(tmp_path)
    shutil.copy(ROOT / "params.yaml", project.root)
    shutil.copytree(ROOT / "results/paper-small", project / "results/paper-small")
    project.edit_source("training/loop.py")
    assert "published at commit 0586202" in project.run(*VERIFY, "--study", "paper-small")
    path = min((project / "results/paper-small/statistics").rglob("*.npz"))
    content = bytearray(path.read_bytes())
    content[1000] ^= 1
    path.write_bytes(content)
    assert f"edited: {path.relative_to(project.root)}" in project.run(*VERIFY, "--study", "paper-small", fails=True)
