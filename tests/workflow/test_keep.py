import json
import shutil

import pytest
from project import RESULTS, SUMMARIES, jobs_of, run_folder, sampling_jobs

pytestmark = pytest.mark.audit

KEEP = ("denseuq", "keep", "--reason", "It changes nothing")
OBJECTIVE = "src/denseuq/tasks/binary/objective.py"
TRAININGS = {f"train/sod/tiny/{method}/seed0" for method in ("base", "md")}


def scale_the_loss(project, factor):
    with (project / OBJECTIVE).open("a") as file:
        file.write(
            f"\nplain_loss = StructureLoss.loss\nStructureLoss.loss = lambda *given: {factor} * plain_loss(*given)\n"
        )


def rewrite_records(project, change):
    for path in (project / RESULTS / "provenance").rglob("*.json"):
        path.write_text(json.dumps(change(json.loads(path.read_text()))))


def listed(word, output):
    return {line.split()[1].rstrip(":") for line in output.splitlines() if line.startswith(word)}


def test_a_renamed_variable_is_kept_for_that_state_of_the_code(project):
    project.replace("src/denseuq/training/loop.py", "fitted", "learnt_from")
    project.replace("src/denseuq/files.py", "litter", "debris")
    assert "out of date: results/demo/runs" in project.run("denseuq", "verify", fails=True)
    shutil.rmtree(project / "cache")
    first = listed("kept", project.run(*KEEP, "--stage", "train"))
    assert first == TRAININGS | {"generate/salient-scenes-train", "prepare/sod/salient-scenes-train"}
    assert "unchecked" not in project.run(*KEEP)
    assert project.due() == SUMMARIES
    project.run("snakemake")
    assert "checked (jobs: 18): It changes nothing" in (verified := project.run("denseuq", "verify"))
    assert "not checked: 0" in verified
    tree = project.run("denseuq", "lineage", RESULTS / "metrics.csv")
    assert "denseuq.training.loop, denseuq.files changed: It changes nothing (checked)" in tree

    # Rebuilding a cache under the accepted code must not outdate what rests on it.
    project.run("snakemake", "cache/demo/prepared/sod/salient-scenes-train.npz")
    assert project.due() == set()
    project.edit_source("training/loop.py")
    assert jobs_of("base", "md") <= project.due()


@pytest.mark.parametrize(
    ("factor", "elsewhere", "refused"), [(-1, True, True), (1.0001, False, True), (1.0001, True, False)]
)
def test_another_loss_is_refused_unless_another_cpu_could_have_rounded_so(project, factor, elsewhere, refused):
    scale_the_loss(project, factor)
    if elsewhere:
        rewrite_records(project, lambda record: record | {"cpu": "another"})
    output = project.run(*KEEP, fails=refused)
    assert listed("refused", output) == (TRAININGS if refused else set())
    assert project.due() == (jobs_of("base", "md") | SUMMARIES if refused else set())


def test_only_the_jobs_that_differ_are_refused(project):
    project.replace("src/denseuq/engine/sampling.py", "(part, seed,", "(part, seed + 1,")
    output = project.run(*KEEP, fails=True)
    assert listed("refused", output) == {job for job in sampling_jobs("md") if job.startswith(("infer", "calibrate"))}
    assert project.due() == sampling_jobs("md") | SUMMARIES


@pytest.mark.parametrize(
    ("module", "old", "new", "stage"),
    [
        ("metrics/ranking.py", "bits, wrong, error)", "bits, wrong, error / 2)", "evaluate"),
        ("training/schedule.py", "learning_rate * done / WARM_UP_SHARE", "learning_rate * done", "train"),
        ("training/schedule.py", "len(indices), size):", "len(indices) - 1, size):", "train"),
        ("data/duplicates.py", "NEAR = 0.7", "NEAR = 0.75", "leaks"),
        ("study/stages/sampled.py", "history[-1]", "history[0]", "infer"),
    ],
    ids=["score", "warm-up", "last batch", "leak threshold", "header"],
)
def test_a_small_change_of_meaning_is_refused(project, module, old, new, stage):
    project.replace(f"src/denseuq/{module}", old, new)
    assert {job.partition("/")[0] for job in listed("refused", project.run(*KEEP, fails=True))} == {stage}


def test_what_cannot_be_rehearsed_is_refused(project):
    project.edit_source("engine/sampling.py")
    shutil.rmtree(project / run_folder("md"))
    assert f"could not be checked: {run_folder('md')} is not on this machine" in project.run(*KEEP, fails=True)


def test_a_record_with_no_fingerprint_is_kept_unchecked(project):
    rewrite_records(project, lambda record: {key: value for key, value in record.items() if key != "fingerprint"})
    scale_the_loss(project, -1)
    assert "kept train/sod/tiny/md/seed0 (unchecked" in project.run(*KEEP)
    assert "after a code change, unchecked (jobs: 6)" in project.run("denseuq", "verify")
    assert "It changes nothing (unchecked)" in project.run("denseuq", "lineage", run_folder("md"))


def test_a_cache_can_be_kept_before_any_result_rests_on_it(project):
    for stage in "train", "evaluate", "tables", "figures", "report":
        shutil.rmtree(project / RESULTS / "provenance" / stage)
    project.edit_source("data/prepared.py")
    assert "prepare/sod/salient-scenes-train" in listed("kept", project.run(*KEEP))
