import json
import os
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


def test_a_study_finishes_offline_despite_a_scancel_and_the_time_limit(tmp_path):
    project = Project.create(tmp_path / "project")
    project.set(
        "study=laptop",
        "studies.laptop={methods: [md], threads: 1}",
        "studies.laptop.tasks.sod={train: salient-scenes-train, test: [salient-scenes-test]}",
        "recipes.laptop.network={size: [56, 56], decoder: {width: 16}}",
        "recipes.laptop.training={epochs: 18, min_steps: null, batch_size: 1}",
    )
    site = "cluster={partition: plain, gpu_partition: accelerated, time_limit_minutes: 1}"
    project.set(site, f"cache={tmp_path / 'scratch'}", file="profiles/slurm/site.yaml")
    with (project / "src/denseuq/tasks/binary/objective.py").open("a") as file:
        file.write(SLOW_LOSS)
    options = ("--profile", "profiles/slurm", "--config", "tasks=sod")
    project.run("snakemake", "fetch", *options)
    log = project / f"logs/laptop/train/{RUN}.log"

    with local_slurm() as cluster, (tmp_path / "snakemake.log").open("w") as output:
        path = os.pathsep.join([str(cluster.tools), project.environment()["PATH"]])
        command = (*cluster.prefix, "snakemake", *QUICK_POLLING, *options)
        snakemake = project.start(*command, output=output, PATH=path)

        def training_once_it_logs(text):
            wait_for(lambda: snakemake.poll() is not None or text in text_of(log), 600)
            queue = cluster.ask("squeue", "--noheader", "--format=%k %i %P %m %l").splitlines()
            assert "rule_train" in str(queue), text_of(tmp_path / "snakemake.log")
            return next(row.split()[1:] for row in queue if "rule_train" in row)

        try:
            cancelled, partition, memory, limit = training_once_it_logs("epoch 1,")
            assert (partition, memory, limit) == ("accelerated", "16000M", "1:00")
            assert "GRES=gpu:1(IDX:" in cluster.ask("scontrol", "--details", "show", "job", cancelled)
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
