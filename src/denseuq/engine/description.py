"""What a run's folder says of itself. Reading it needs no torch."""

from pathlib import Path
from typing import Literal

from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.config.labels import Labels, Window
from denseuq.config.run import RunSettings
from denseuq.config.section import Section
from denseuq.errors import InputError
from denseuq.files import sha256_of
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task

FORMAT, VERSION = "denseuq-run", 2
DESCRIPTION, WEIGHTS, SNAPSHOTS = "run.json", "weights.safetensors", "snapshots.safetensors"
NOVELTY, CALIBRATION = "novelty.safetensors", "calibration.json"

Use = Literal["training", "validation", "unlabelled"]


class Description(Section):
    settings: RunSettings
    encoder: EncoderIdentity | None = None
    networks: int = 1
    run_id: str | None = None  # given by a study
    training_images: int
    unlabelled_images: int | None = None  # beside those
    validation_names: list[str]
    # One entry per epoch: `epoch`, `step`, `learning_rate`, `loss` and so on.
    history: list[dict[str, float]]
    depth_scale: float | None = None  # of the training targets, if it was given
    window: Window | None = None  # of the training images, if they had more than 8 bits
    sha256: dict[str, str] | None = None  # of each file of weights; version 1 has none
    # The digest of each image at the network's size, and what it served for. Version 1 has none.
    seen: dict[str, Use] | None = None

    @property
    def images(self) -> int:
        return self.training_images + (self.unlabelled_images or 0) + len(self.validation_names)

    def task(self, depth_scale: float | None = None) -> Task:
        """By default with the depth scale of the training."""
        scale = {"depth_scale": self.depth_scale if depth_scale is None else depth_scale}
        return task_of(self.settings.task, Labels.among((self.settings.labels or Labels()).plain() | scale))


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder}: not a run, since it has no {DESCRIPTION}; give the --out of denseuq train")
    return Description.read_stored(path, FORMAT, VERSION)


def require_intact(folder: Path, name: str) -> None:
    """Safetensors has no checksum, so damaged weights, or another run's, would load and give wrong maps."""
    if not (folder / name).is_file():
        raise InputError(f"{folder / name}: missing; restore it or train again")
    if (hashes := read_description(folder).sha256) and hashes.get(name) != sha256_of(folder / name):
        raise InputError(f"{folder / name}: damaged, or not of the run that {DESCRIPTION} describes; restore it")


def model_name(folder: Path) -> str:
    """Which its predictions carry."""
    require_intact(folder, WEIGHTS)
    return f"{read_description(folder).settings.method_name} {sha256_of(folder / WEIGHTS)[:12]}"


def calibration_of(run: Path) -> Calibration:
    """It lies in the run's folder or, in a study, where another job writes it, beside that folder."""
    folder = run.resolve()
    found = (
        read_calibration(p)
        for p in (folder / CALIBRATION, folder.with_name(f"{folder.name}.{CALIBRATION}"))
        if p.exists()
    )
    return next((each for each in found if each.run_id == read_description(run).run_id), Calibration())
