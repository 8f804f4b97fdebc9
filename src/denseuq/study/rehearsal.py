"""A job in miniature: its own stage and settings, on a few of its images and for a few steps.

A job records the fingerprint of its rehearsal, and `denseuq keep` repeats it. Any change to what a rehearsal does
therefore makes `keep` refuse every result that was recorded before.
"""

import logging
import math
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from denseuq.config.section import merged
from denseuq.data.images import resize
from denseuq.data.prepared import open_prepared
from denseuq.data.store import Store, write_store
from denseuq.errors import InputError
from denseuq.files import read_json, remove, write_json
from denseuq.provenance.fingerprint import Fingerprint
from denseuq.study.graph import Graph
from denseuq.study.job import Job, Site, Work
from denseuq.study.readings import fingerprint_of_outputs

TRAINING_IMAGES, TEST_IMAGES = 6, 2
EPOCHS, BATCH_SIZE = 3, 2  # nine steps: enough for a warm-up, a short last batch and snapshots that skip some
HIGHEST_RATE = 3e-4  # at higher ones, rounding grows too fast to be told from a change
NOISE_LEVELS = np.geomspace(0.5, 128, 48)  # in grey values: from a near copy of an image to one that is unlike it
LONGEST_SIDE = 256  # for a network that takes images at their own size
# A rehearsal reads the miniatures of these stages' outputs. All else it reads as it is, trained weights included.
CACHES = ("weights", "prepare", "superpixels", "leaks", "corrupt", "encode", "withhold", "infer", "decompose")


class Rehearsals:
    """Those of one process, which makes each miniature once."""

    def __init__(self, graph: Graph, scratch: Path, ready: Mapping[str, Path] | None = None) -> None:
        """`ready` holds, by job, the folders of miniatures that were made earlier."""
        self._graph, self._scratch = graph, scratch
        self.folders = dict(ready or {})

    def fingerprint(self, job: Job, done: Work | None = None) -> Fingerprint:
        """`done` is the job's own work, if it has just run and has no record yet."""
        with _quiet():
            return fingerprint_of_outputs(self._outputs(job, done))

    def discard_other_methods(self, job: Job) -> None:
        """A study's miniature runs and maps would fill a disk together."""
        for name in list(self.folders):
            if self._graph.jobs[name].labels.get("method") not in (None, job.labels.get("method")):
                remove(self.folders.pop(name))

    def _outputs(self, job: Job, done: Work | None = None) -> dict[str, Path]:
        folder = self.folders.get(job.id) or Path(tempfile.mkdtemp(dir=self._scratch))
        outputs = {role: folder / path.name for role, path in job.outputs.items()}
        if job.id not in self.folders:
            threads, pretrained = self._circumstances(job, done)
            site = Site(threads, folder / "checkpoints", math.inf, math.inf, folder / "live.json", portable=True)
            work = Work(self._shrunk(job), job.labels, self._inputs(job, folder), outputs, "rehearsal", site)
            work.facts |= {"pretrained": pretrained} if pretrained else {}
            import_module(f"denseuq.study.stages.{job.stage}").run(work)
            if job.stage in ("prepare", "superpixels") and not self._graph.first_size(*_task_and_set(job)):
                for kind, path in outputs.items():
                    _crop(path, kind)
            self.folders[job.id] = folder
        return outputs

    def _circumstances(self, job: Job, done: Work | None) -> tuple[int, dict[str, str] | None]:
        """The job's threads, since their number changes the rounding, and the pretrained weights that it found."""
        if done:
            return done.site.threads, done.facts.get("pretrained")
        record = self._graph.layout.record(job.id)
        return (record.threads, record.pretrained) if record else (1, None)

    def _shrunk(self, job: Job) -> dict[str, Any]:
        params = job.params
        if "limit" in params:
            few = TRAINING_IMAGES if self._graph.trains_on(*_task_and_set(job)) else TEST_IMAGES
            return params | {"limit": min(params["limit"] or few, few)}
        if job.stage == "generate":
            return params | {"count": min(params["count"], TRAINING_IMAGES)}
        if job.stage == "train":
            held_out = 1 / TRAINING_IMAGES if params["training"]["validation_fraction"] else 0
            rate = min(params["training"]["learning_rate"], HIGHEST_RATE)
            training = {"epochs": EPOCHS, "min_steps": None, "batch_size": BATCH_SIZE, "validation_fraction": held_out}
            return merged(params, {"training": training | {"learning_rate": rate}})
        return params

    def _inputs(self, job: Job, folder: Path) -> dict[str, Path]:
        inputs = {role: self._input(job, role) for role in job.inputs}
        if job.stage == "leaks":
            inputs["test"] = _copies_of(inputs["train"], folder / "copies.npz")
        if job.stage == "calibrate":
            inputs["run"] = _validated_on(inputs["prepared"], inputs["run"], folder / "run")
        return inputs

    def _input(self, job: Job, role: str) -> Path:
        used = job.inputs[role]
        producer = self._graph.jobs.get(used.producer or "")
        # A network may hold a latent variable for each training image, so a training starts from a miniature too.
        starts_from = job.stage == "train" and "prepared" in job.inputs
        if producer and (producer.stage in CACHES or (starts_from and producer.stage == "train")):
            return next(path for path in self._outputs(producer).values() if path.name == used.path.name)
        # The job may have been told of other data with --config.
        record = self._graph.layout.record(job.id)
        places = [used.path, *([Path(record.inputs[role].path)] if record and role in record.inputs else [])]
        if found := next(filter(Path.exists, places), None):
            return found
        raise InputError(f"{used.path} is not on this machine")


def _task_and_set(job: Job) -> tuple[str, str]:
    return job.labels["task"], job.labels["dataset"]


def _crop(path: Path, kind: str) -> None:
    with write_store(path, kind) as cropped, Store(path, kind) as whole:
        for index in range(len(whole.names)):
            cropped.add(index, {field: array[:LONGEST_SIDE, :LONGEST_SIDE] for field, array in whole[index].items()})
        cropped.header |= whole.header


def _copies_of(prepared: Path, copies: Path) -> Path:
    """Leaks to find: an exact copy, a mirrored one, and ever noisier or more cropped ones that cross each threshold."""
    with open_prepared(prepared) as images, write_store(copies, "prepared") as store:
        image = images[0]["image"]
        # In blocks, since a thumbnail would average fine noise away.
        blocks = np.random.PCG64(0).random_raw((32, 32, 3)).astype(np.uint8)
        noise = resize(blocks, image.shape[:2]) / 128 - 1
        noisy = [(image + level * noise).clip(0, 255).astype(np.uint8) for level in NOISE_LEVELS]
        large = resize(image, (512, 512))
        cropped = [resize(large[cut:, cut:], image.shape[:2]) for cut in range(1, 49)]
        for index, copy in enumerate(leaks := [image, image[:, ::-1], *noisy, *cropped]):
            store.add(index, {"image": copy})
        store.header["names"] = [f"copy{index}" for index in range(len(leaks))]
    return copies


def _validated_on(prepared: Path, run: Path, copy: Path) -> Path:
    """The run, as if it had held out some of the miniature's images."""
    description = read_json(run / "run.json")
    with open_prepared(prepared) as images:
        names = images.names[: min(TEST_IMAGES, len(description["validation_names"]))]
    trained_on = description["training_images"] + len(description["validation_names"]) - len(names)
    write_json(copy / "run.json", description | {"validation_names": names, "training_images": trained_on})
    for weights in run.glob("*.safetensors"):
        (copy / weights.name).symlink_to(weights.absolute())
    return copy


@contextmanager
def _quiet() -> Iterator[None]:
    """Its progress and its warnings would pass for those of the job."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
