import json
import os
import re
import shutil
import signal

import pytest
from local_slurm import AVAILABLE, local_slurm
from project import Project, text_of, wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.skipif(not AVAILABLE, reason="needs root, and SLURM and munge")]

RUN = "sod/dinov2-small/md/seed0"
# 200 steps of at least 0.4 s are more than one allocation of a minute, on any machine.
SLOW_LOSS = """
import os, time
quick_loss = StructureLoss.loss
def loss(*arguments):
    time.sleep(0.4 * ("SLURM_JOB_ID" in os.environ))
    return quick_loss(*arguments)
StructureLoss.loss = loss
"""
QUICK_POLLING = ("--slurm-init-seconds-before-status-checks=2", "--seconds-between-status-checks=1")


SITE, PROFILE = "profiles/slurm/site.yaml", ("--profile", "profiles/slurm")
CURE = "was given a GPU and cannot use it"


@pytest.fixture(scope="module")
def cluster():
    with local_slurm() as running:
        yield running


def with_its_tools(cluster, project):
    return os.pathsep.join([str(cluster.tools), project.environment()["PATH"]])


def test_a_gpu_job_asks_as_the_site_says_and_fails_at_once_if_it_cannot_use_its_gpu(cluster, tmp_path):
    project = Project.create(tmp_path / "project")
    project.set("studies.demo={methods: [base], threads: 8}")
    gpu_site = "gpu_partition: accelerated, gres: 'gpu:1', constraint: big, gpu_constraint: fast, qos: long"
    project.set(f"cluster={{{gpu_site}, time_limit_minutes: 240}}", file=SITE)
    command = (*cluster.prefix, "snakemake", *QUICK_POLLING, *PROFILE, "--cores=8", "--retries=0")
    cluster.requests.write_text("")
    project.run(*command, fails=True, PATH=with_its_tools(cluster, project))
    log = text_of(project / "logs/demo/train/sod/tiny/base/seed0.log")
    assert CURE in log and "set cluster.gpu to false" in log and "steps on" not in log

    requests = cluster.requests.read_text().splitlines()
    (training,) = (line for line in requests if "rule_train" in line)
    assert all(f" {flag} " in training for flag in ("-p accelerated", "--gres=gpu:1", "-C fast", "--qos=long"))
    assert "--gpus" not in training and all(" -C big --qos=long " in line for line in requests if line != training)
    minutes = [int(re.search(r" -t (\d+) ", line)[1]) for line in requests]
    assert max(minutes) == 240 and len(minutes) >= 3


def test_the_doctor_asks_slurm_and_trains_a_step_on_a_node(cluster, tmp_path):
    project = Project.create(tmp_path / "project")

    def doctor(site, fails=True):
        settings = "--config=cluster.time_limit_minutes=240", f"--config=cluster={{{site}}}"
        command = (*cluster.prefix, "denseuq", "doctor", *PROFILE, *settings)
        return project.run(*command, fails=fails, PATH=with_its_tools(cluster, project))

    healthy = doctor(f"gpu: false, node_scratch: {tmp_path}", fails=False)
    assert "trained a step (cpu" in healthy and "warning: SLURM_CONF is set" in healthy
    assert re.search(f"(?s)accepts .*--gpus=1\n.*problem: the trial job failed: the job {CURE}", doctor("gpu: true"))
    wrong = doctor("constraint: absent, gpu_constraint: fast, gpu_partition: accelerated, time_limit_minutes: 241")
    assert "Invalid feature" in wrong and "problems: 2" in wrong and "trial" not in wrong
    assert cluster.ask("squeue", "--noheader") == ""


def test_a_study_finishes_offline_despite_a_scancel_and_the_time_limit(cluster, tmp_path):
    project = Project.create(tmp_path / "project")
    project.set(
        "study=laptop",
        "studies.laptop={methods: [md], threads: 1}",
        "studies.laptop.tasks.sod={train: salient-scenes-train, test: [salient-scenes-test]}",
        "recipes.laptop.network={size: [56, 56], decoder: {width: 16}}",
        "recipes.laptop.training={epochs: 18, min_steps: null, batch_size: 1}",
    )
    (tmp_path / "node").mkdir()
    site = f"cluster={{partition: accelerated, gpu: false, time_limit_minutes: 1, node_scratch: {tmp_path}/node}}"
    project.set(site, f"cache={tmp_path / 'scratch'}", file=SITE)
    with (project / "src/denseuq/tasks/binary/objective.py").open("a") as file:
        file.write(SLOW_LOSS)
    options = (*PROFILE, "--config", "tasks=sod")
    project.run("snakemake", "fetch", *options)
    log = project / f"logs/laptop/train/{RUN}.log"

    with (tmp_path / "snakemake.log").open("w") as output:
        command = (*cluster.prefix, "snakemake", *QUICK_POLLING, *options)
        snakemake = project.start(*command, output=output, PATH=with_its_tools(cluster, project))

        def training_once_it_logs(text):
            wait_for(lambda: snakemake.poll() is not None or text in text_of(log), 600)
            queue = cluster.ask("squeue", "--noheader", "--format=%k %i %P %m %l").splitlines()
            assert "rule_train" in str(queue), text_of(tmp_path / "snakemake.log")
            return next(row.split()[1:] for row in queue if "rule_train" in row)

        try:
            cancelled, partition, memory, limit = training_once_it_logs("epoch 1,")
            assert (partition, memory, limit) == ("accelerated", "16000M", "1:00")
            assert f"reading the images from {tmp_path}/node" in text_of(log)
            # The jobs to come must still use the settings that the study started with.
            project.set("recipes.laptop.training.learning_rate=0.1")
            cluster.ask("scancel", cancelled)
            requeued, *_ = training_once_it_logs("resumed at step")
            training_once_it_logs("near its time limit")
            assert snakemake.wait(900) == 0, (tmp_path / "snakemake.log").read_text()
        finally:
            snakemake.send_signal(signal.SIGINT)
            snakemake.wait(120)

    project.set("recipes.laptop.training.learning_rate=0.002")
    records = project / "results/laptop/provenance"
    trained, scored = (
        json.loads((records / f"{job}.json").read_text())
        for job in (f"train/{RUN}", f"evaluate/{RUN}/salient-scenes-test")
    )
    inferred = json.loads((records / f"infer/{RUN}/salient-scenes-test.json").read_text())
    # Only the scancel cost a retry: the time limit kept the job's id.
    assert (tmp_path / "snakemake.log").read_text().count("Trying to restart") == 1
    assert cancelled != requeued == trained["slurm_job_id"] and trained["resumed_at_step"] > 11
    assert inferred["slurm_job_id"] == scored["slurm_job_id"]
    assert "problems: 0" in project.run("denseuq", "verify")
    assert project.due(*options) == set()

    weights = f"results/laptop/runs/{RUN}/weights.safetensors"
    interrupted = (project / weights).read_bytes()
    shutil.rmtree((project / weights).parent)
    project.run("snakemake", f"results/laptop/runs/{RUN}", "--config", "tasks=sod")
    assert (project / weights).read_bytes() == interrupted


# Each training waits in its fourth step until the test lets it go on, and sampling outlasts one allocation.
WAITING_LOSS = """
import itertools, pathlib, time
quick_loss, calls = StructureLoss.loss, itertools.count()
def loss(*arguments):
    while next(calls) > 2 and not pathlib.Path("go").exists():
        time.sleep(0.1)
    return quick_loss(*arguments)
StructureLoss.loss = loss
"""
SLOW_DECOMPOSING = """
import time
quick = _decomposed
def _decomposed(moments):
    time.sleep(2)
    return quick(moments)
"""


def test_a_study_on_two_nodes_outlasts_preemption_a_forgetful_queue_and_long_sampling(cluster, tmp_path):
    project = Project.create(tmp_path / "project")
    project.set("studies.demo.methods=[base]", "scenes.salient-scenes-test.count=26", "checkpoint_minutes=0")
    project.set("cluster={gpu: false, time_limit_minutes: 60, memory_factor: 3}", file=SITE)  # a training fills a node
    for module, addition in ("tasks/binary/objective", WAITING_LOSS), ("study/stages/decompose", SLOW_DECOMPOSING):
        with (project / f"src/denseuq/{module}.py").open("a") as file:
            file.write(addition)
    # With `prepare` among these, `leaks` would be left for the cluster, where it might be preempted too.
    project.run("snakemake", "--until", "superpixels", "leaks")
    assert project.record("leaks/sod/salient-scenes-train/salient-scenes-test")
    # As if each job had left the queue before Snakemake next looked.
    (tmp_path / "squeue").write_text(f'#!/bin/sh\n{cluster.tools}/squeue "$@" | sed /COMPLETED/d\n')
    (tmp_path / "squeue").chmod(0o755)
    scored = "sod/tiny/base/seed0/salient-scenes-test"
    targets = f"results/demo/statistics/{scored}.npz", "results/demo/runs/sod/tiny/base/seed1"
    short = [f"{rule}:runtime=1" for rule in ("infer", "decompose", "evaluate")]
    options = *QUICK_POLLING, *PROFILE, "--retries=0", "--set-resources", *short
    logs = [project / f"logs/demo/train/sod/tiny/base/seed{seed}.log" for seed in (0, 1)]

    with (tmp_path / "snakemake.log").open("w") as output:
        path = f"{tmp_path}:{with_its_tools(cluster, project)}"
        snakemake = project.start(*cluster.prefix, "snakemake", *targets, *options, output=output, PATH=path)
        try:
            wait_for(lambda: snakemake.poll() is not None or all("epoch 1," in text_of(log) for log in logs), 600)
            assert set(cluster.ask("squeue", "--noheader", "--format=%N").split()) == {"first", "second"}
            cluster.ask("sbatch", "--partition=urgent", "--nodes=2", "--mem=60000", "--output=/dev/null", "--wrap=true")
            wait_for(lambda: "RUNNING" not in cluster.ask("squeue", "--noheader", "--partition=plain", "--format=%T"))
            (project / "go").touch()
            assert snakemake.wait(900) == 0, (tmp_path / "snakemake.log").read_text()
        finally:
            snakemake.send_signal(signal.SIGINT)
            snakemake.wait(120)

    assert (tmp_path / "snakemake.log").read_text().count("Trying to restart") == 2
    assert all(project.record(f"train/sod/tiny/base/seed{seed}")["resumed_at_step"] >= 3 for seed in (0, 1))
    assert 0 < project.record(f"infer/{scored}")["resumed_at_step"] <= 26
