"""A throw-away copy of the project, source included, with a study small enough to run in seconds."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import yaml
from support import ROOT

from denseuq.config.loading import parse_assignments
from denseuq.config.section import merged
from denseuq.provenance import sources
from denseuq.study.layout import PARAMS_FILE
from denseuq.study.request import Request
from denseuq.study.settings import load_settings

SMALL_STUDY = [
    "tracking=false",
    "studies.demo.methods=[base, md]",
    "recipes.demo.network.size=[32, 32]",
    "recipes.demo.training.epochs=2",
    "scenes.salient-scenes-train={count: 12, side: 40}",
    "scenes.salient-scenes-test={count: 5, side: 40}",
    "scoring={bootstrap: 50, gallery: 2, patches: {superpixels: 20}}",
]
SUMMARIES = {"tables/all", "figures/all", "report/all"}
RESULTS = Path("results/demo")


def run_folder(method):
    return RESULTS / f"runs/sod/tiny/{method}/seed0"


def scoring_jobs(*methods):
    stages = ("infer", "decompose", "evaluate")
    return {f"{stage}/sod/tiny/{method}/seed0/salient-scenes-test" for stage in stages for method in methods}


def sampling_jobs(*methods):
    return scoring_jobs(*methods) | {f"calibrate/sod/tiny/{method}/seed0" for method in methods}


def jobs_of(*methods):
    return sampling_jobs(*methods) | {f"train/sod/tiny/{method}/seed0" for method in methods}


def text_of(log):
    """Snakemake removes a job's log before each attempt."""
    try:
        return log.read_text()
    except FileNotFoundError:
        return ""


def wait_for(condition, seconds=240):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.05)
    return found


@dataclass
class Project:
    root: Path

    @classmethod
    def create(cls, root):
        root.mkdir(parents=True, exist_ok=True)
        for name in "src", "workflow", "profiles":
            shutil.copytree(ROOT / name, root / name)
        for name in "Snakefile", "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore":
            (root / name).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / name, root / name)
        params = yaml.safe_load((ROOT / "params.yaml").read_text())
        params["studies"]["demo"]["tasks"] = {"sod": params["studies"]["demo"]["tasks"]["sod"]}
        (root / "params.yaml").write_text(yaml.safe_dump(params, sort_keys=False))
        project = cls(root)
        project.set(*SMALL_STUDY)
        return project

    def copy(self, root):
        """With new modification times, as any copy or checkout has."""
        return Project(shutil.copytree(self.root, root, copy_function=shutil.copy))

    def __truediv__(self, path):
        return self.root / path

    def set(self, *assignments, file="params.yaml"):
        values = merged(yaml.safe_load((self / file).read_text()), parse_assignments(assignments))
        (self / file).write_text(yaml.safe_dump(values, sort_keys=False))

    def edit_source(self, module):
        with (self / "src/denseuq" / module).open("a") as file:
            file.write("\nEDITED = True\n")

    def replace(self, file, old, new):
        text = (self / file).read_text()
        assert old in text
        (self / file).write_text(text.replace(old, new))

    def environment(self, **extra):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("MLFLOW", "SLURM"))}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        # Bit-for-bit repeats are promised on the CPU only.
        return inherited | {"PYTHONPATH": str(self / "src"), "PATH": path, "CUDA_VISIBLE_DEVICES": ""} | extra

    def start(self, *command, output=subprocess.PIPE, **environment):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.root,
            env=self.environment(**environment),
            stdout=output,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, fails=False, **environment):
        process = self.start(*command, **environment)
        output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        return output

    def due(self, *arguments):
        """The jobs that a dry run lists."""
        return set(re.findall(r"^ *Job \d+: (\S+): ", self.run("snakemake", "-n", *arguments), re.MULTILINE))

    def stale(self, **config):
        """The jobs that have to run, as this process finds them. It hashes the project's source, but runs its own."""
        with chdir(self.root), mock.patch.object(sources, "PACKAGE", self / "src/denseuq"):
            sources._scan.cache_clear()
            try:
                return set(Request(*load_settings(PARAMS_FILE, config), ["all"], [], lambda job: None).to_run)
            finally:
                sources._scan.cache_clear()

    def rule_edges(self, *arguments):
        graph = self.run("snakemake", "--rulegraph", "dot", *arguments)
        names = dict(re.findall(r'(\d+)\[label = "(\w+)"', graph))
        return {(names[a], names[b]) for a, b in re.findall(r"(\d+) -> (\d+)", graph)}

    def record(self, job):
        return json.loads((self / RESULTS / "provenance" / f"{job}.json").read_text())

    def sources(self, job):
        shared = self / RESULTS / "provenance/sources" / f"{self.record(job)['sources']}.json"
        return json.loads(shared.read_text())["sources"]

    def metrics(self, conditions=("clean", "outdated"), study="demo"):
        rows = csv.DictReader((self / "results" / study / "metrics.csv").read_text().splitlines())
        return [row for row in rows if conditions is None or row["condition"] in conditions]

    def weights(self, method):
        return (self / run_folder(method) / "weights.safetensors").read_bytes()

    def commit(self):
        self.run("git", "add", "--all")
        self.run("git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "A step")
