"""Measure the peak memory of jobs, with ten times the images or the draws: python scripts/memory.py (Linux)"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from denseuq.config.loading import load_study
from denseuq.study.init import init
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.plan import plan_runs

SIDE = 192


def peaks(images: int, draws: int) -> dict[str, int]:
    """Return the peak memory of each stage, in MB."""
    scenes = {"count": images, "side": SIDE}
    config = {
        "tasks": "sod",
        "studies": {"demo": {"methods": ["md"]}},
        "methods": {"md": {"weights": {"draws": draws}}},
        "recipes": {"demo": {"network": {"size": [SIDE, SIDE]}, "training": {"epochs": 1}}},
        "scenes": {"salient-scenes-train": scenes, "salient-scenes-test": scenes},
    }
    found = {}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        init(Path())
        jobs = plan_runs(*load_study(PARAMS_FILE, config)).jobs.values()
        # Sampling needs all that the scoring reads. Without Snakemake, plain files take the place of the pipes.
        for job in sorted(jobs, key=lambda job: job.stage in ("infer", "decompose", "evaluate")):
            process = subprocess.Popen([sys.executable, "-m", "denseuq.study", job.id, "--config", json.dumps(config)])
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, job.id
            found[job.stage] = usage.ru_maxrss // 1024
    return {stage: found[stage] for stage in ("train", "infer", "decompose", "evaluate")}


if __name__ == "__main__":
    for images, draws in (30, 10), (300, 10), (30, 100):
        print(f"{images} images, {draws} draws:", peaks(images, draws), flush=True)
