"""What a user of Snakemake expects of a workflow."""

import re
import shutil
import zipfile
from itertools import pairwise

import pytest
import yaml
from project import RESULTS, SUMMARIES, jobs_of, run_folder, sampling_jobs, wait_for
from support import ROOT

pytestmark = pytest.mark.audit

CHAIN = ("generate", "prepare", "train", "infer", "decompose", "evaluate", "report", "all")


def add_own_rule(project, reads):
    with (project / "Snakefile").open("a") as file:
        file.write(
            f'\n\nrule mine:\n    input: "{reads}"\n    output: "mine.txt"\n    shell: "ls {{input}} > {{output}}"\n'
        )


def test_a_finished_study_shows_its_whole_chain_and_is_current(finished):
    assert set(pairwise(CHAIN)) | {("calibrate", "evaluate")} <= finished.rule_edges()
    for narrowed in (), ("--config", "methods=md"):
        rows = [line.split("\t") for line in finished.run("snakemake", "--summary", *narrowed).splitlines()]
        states = {row[0]: tuple(row[-2:]) for row in rows if row[0].startswith(("results", "cache", "data"))}
        assert set(states.values()) == {("ok", "no update"), ("pipe file", "no update")}
        assert states[str(run_folder("base"))] == states[str(RESULTS / "metrics.csv")] == ("ok", "no update")
    assert "good condition" in finished.run("snakemake", "--lint")
    assert (finished / "logs/demo/train/sod/tiny/md/seed0.benchmark.tsv").read_text().startswith("s\t")


def test_snakemakes_report_holds_the_tables_and_leaves_out_the_large_figures(finished, tmp_path):
    finished.run("snakemake", "--report", tmp_path / "report.zip")
    with zipfile.ZipFile(tmp_path / "report.zip") as report:
        held = {name.rpartition("/")[2] for name in report.namelist()}
    figures = {path.name for path in (finished / RESULTS / "figures").glob("*.png")}
    assert len(figures) == 3 and not figures & held and {"metrics.csv", "accuracy_sod.csv"} <= held


def test_a_file_inside_a_folder_can_be_asked_for_by_name(project):
    table = RESULTS / "tables/accuracy_sod.tex"
    written = (project / table).read_bytes()
    assert project.due(table, run_folder("md") / "run.json") == set()
    assert project.due("--force", table) == {"tables/all"}
    misspelt = project.run("snakemake", RESULTS / "tables/acuracy_sod.tex", fails=True)
    assert "did you mean 'accuracy_sod.tex'" in misspelt
    (project / table).unlink()
    project.run("snakemake", table, RESULTS / "tables/table2_sod.md")
    assert (project / table).read_bytes() == written


def test_a_run_that_the_study_does_not_list_can_be_asked_for_by_name(project):
    assert project.due(RESULTS / "runs/sod/tiny/md/50percent/seed7") == {"train/sod/tiny/md/50percent/seed7"}
    assert "did you mean 'cvae'" in project.run("snakemake", run_folder("cvea"), fails=True)
    project.run("snakemake", RESULTS / "statistics/sod/tiny/se/seed0/salient-scenes-test.npz")
    assert project.due() == SUMMARIES


def test_the_rules_paths_fit_every_kind_of_job(project):
    project.set("studies.demo.experiments.shifted_to.sod=[camouflaged-scenes-test]")
    stages = {job.partition("/")[0] for job in project.due("claims", "--config", "seeds=0")}
    assert {"corrupt", "probe", "train"} <= stages
    project.replace("workflow/rules/train.smk", "<cache>/prepared/", "<cache>/elsewhere/")
    assert "none of its input patterns matches" in project.run("snakemake", "-n", fails=True)


def test_an_edited_shell_command_reruns_its_rule(project):
    project.replace("workflow/rules/calibrate.smk", '"{params.command}', '"nice {params.command}')
    assert project.due() == sampling_jobs("base", "md") | SUMMARIES


def test_forcing_a_rule_leaves_the_methods_that_were_not_chosen(finished):
    assert finished.due("--forcerun", "train", "--config", "methods=md") == jobs_of("md") | SUMMARIES


def test_a_stale_job_runs_although_a_cache_far_above_it_is_rebuilt(project):
    (project / "cache/demo/prepared/sod/salient-scenes-train.npz").unlink()
    project.set("claims.change=0.2")
    rebuilt = "cache/demo/prepared/sod/salient-scenes-train.npz"
    assert project.due(rebuilt, "all") == {"prepare/sod/salient-scenes-train", "tables/all", "report/all"}


def test_a_rule_of_ones_own_gets_a_lost_cache_and_retrains_nothing(project):
    add_own_rule(project, "cache/demo/references/sod/salient-scenes-test.npz")
    shutil.rmtree(project / "cache")
    assert project.due("all", "mine") == {"superpixels/sod/salient-scenes-test"}
    project.run("snakemake", "all", "mine")
    assert project.due() == set()


def test_a_rule_of_ones_own_gets_no_stale_result_from_outside_the_choice(project):
    add_own_rule(project, run_folder("md"))
    project.set("methods.md.weights.rate=0.2")
    assert "not among the chosen" in project.run("snakemake", "-n", "mine", "--config", "methods=base", fails=True)


def test_deleting_outputs_leaves_the_methods_that_were_not_chosen(project):
    project.run("snakemake", "--delete-all-output", "--config", "methods=md")
    assert (project / run_folder("base")).exists() and not (project / run_folder("md")).exists()


def test_rules_that_the_study_does_not_need_may_be_removed(project):
    project.replace("Snakefile", 'include: "workflow/rules/experiments.smk"', "")
    assert project.due("all", RESULTS / "metrics.csv") == set()


def test_a_study_may_name_its_recipe(project):
    project.set("studies.mine={methods: [md], seeds: [0], tasks: {sod: {train: salient-scenes-train, test: [own]}}}")
    assert "studies.mine.recipe: unknown recipe 'mine'" in project.run("snakemake", "-n", fails=True)
    project.set("studies.mine.recipe=demo", "studies.mine.tasks.sod.test=[salient-scenes-test]")
    project.run("snakemake", "results/mine/runs/sod/tiny/md/seed0", "--config", "study=mine")
    assert (project / "results/mine/runs/sod/tiny/md/seed0/weights.safetensors").read_bytes() == project.weights("md")


def test_a_run_uses_the_settings_that_it_started_with(project, tmp_path):
    project.set("methods.md.weights.rate=0.2")
    with (tmp_path / "log").open("w") as log:
        snakemake = project.start("snakemake", output=log)
        wait_for(lambda: re.search(r"Job \d+: train/", (tmp_path / "log").read_text()))
        project.set("recipes.demo.training.learning_rate=0.001")
        assert snakemake.wait(240) == 0
    settings = yaml.safe_load((project / RESULTS / "config.yaml").read_text())
    assert settings["recipes"]["demo"]["training"]["learning_rate"] == 0.005
    assert project.record("train/sod/tiny/md/seed0")["params"]["training"]["learning_rate"] == 0.005
    assert jobs_of("base", "md") <= project.due()


def test_two_projects_can_share_a_cache(finished, tmp_path):
    projects = [finished.copy(tmp_path / name) for name in "ab"]
    for seed, project in enumerate(projects):
        project.set(f"cache={tmp_path / 'scratch'}", f"scenes.salient-scenes-train.seed={seed + 10}")
        project.run("snakemake", RESULTS / "manifests/sod/salient-scenes-train.csv.gz")
    assert len({path.read_bytes() for path in tmp_path.glob("scratch/*/demo/prepared/sod/*.npz")}) == 2
    assert projects[0].due(run_folder("md")) == {"train/sod/tiny/md/seed0"}


def test_with_apptainer_a_job_runs_in_the_image_with_its_python(project, tmp_path):
    stand_in = tmp_path / "bin/apptainer"
    stand_in.parent.mkdir()
    stand_in.write_text(
        '#!/bin/sh\n[ "$1" = --version ] && exec echo apptainer version 1.4.5\n'
        f'echo "$@" >> {tmp_path}/calls\nwhile [ "$1" != -c ]; do shift; done\nexec bash "$@"\n'
    )
    stand_in.chmod(0o755)
    (project / "denseuq.sif").touch()
    (project / RESULTS / "metrics.csv").unlink()
    deployed = "--software-deployment-method=apptainer", "--apptainer-args=--nv"
    project.run("snakemake", *deployed, PATH=f"{stand_in.parent}:{project.environment()['PATH']}")
    assert re.search(r"--nv .*denseuq\.sif .* python -m denseuq\.study .* tables/all", (tmp_path / "calls").read_text())
    assert project.due() == set()


def test_on_windows_a_study_stops_with_a_message_before_it_imports_anything(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(SystemExit, match="use WSL"):
        exec((ROOT / "Snakefile").read_text().partition("from denseuq")[0])
