"""What a run's folder says of itself. Reading it needs no torch.

A run is the folder `--out` of `denseuq train`, or `runs/<task>/<variant>/<method>/seed<N>/` in a study.

File | It holds:
    `{DESCRIPTION}`: The keys below.
    `{WEIGHTS}`: The weights. A frozen encoder is not stored, and is checked by its hash.
    `{SNAPSHOTS}`: For `base`, the snapshots that `se` uses.
    `{NOVELTY}`: From version 2, the summary of the training images.

Version 4 adds how `scans` are read. An earlier run opens with `cut_tiles`, and its module with `align_corners` false.
Its novelty takes the nearest prototype alone, and one distance over all levels for an image.
"""

import logging
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from denseuq.calibration.stored import Calibration, read_calibration
from denseuq.config.labels import Labels, Window
from denseuq.config.method import migrated_method
from denseuq.config.run import RunSettings
from denseuq.config.section import Section
from denseuq.errors import InputError
from denseuq.files import read_json, sha256_of
from denseuq.networks.encoders.identity import EncoderIdentity
from denseuq.tasks.registry import task_of
from denseuq.tasks.task import Task

log = logging.getLogger(__name__)
MODELS = Path(__file__).parents[1] / "models"  # the runs that come with the package
FORMAT, VERSION = "denseuq-run", 4
DESCRIPTION, WEIGHTS, SNAPSHOTS = "run.json", "weights.safetensors", "snapshots.safetensors"
NOVELTY, CALIBRATION = "novelty.safetensors", "calibration.json"

Use = Literal["training", "validation", "unlabelled"]


class Description(Section):
    settings: RunSettings
    """The task, the method, the network and the training."""
    encoder: EncoderIdentity | None = None
    """The identity of a pretrained encoder."""
    networks: int = 1
    """The number of networks in the weights."""
    run_id: str | None = None
    """The name that a study gave the run."""
    training_images: int
    """The number of labelled training images."""
    unlabelled_images: int | None = None
    """The number of unlabelled images beside those."""
    validation_names: list[str]
    """The stems of the validation images."""
    history: list[dict[str, float]]
    """One entry for each epoch, with `epoch`, `step`, `learning_rate`, `loss` and so on."""
    depth_scale: float | None = None
    """That of the training targets, if it was given."""
    window: Window | None = None
    """That of the training images, if they had more than 8 bits."""
    sha256: dict[str, str] | None = None
    """From version 2, the hash of each file of weights."""
    seen: dict[str, Use] | None = None
    """From version 2, the digest of each image at the network's size, and what it served for."""
    has_sides: bool | None = None
    """From version 3, whether the training targets tell left from right, so that no image may be mirrored."""

    @field_validator("settings", mode="before")
    @classmethod
    def _migrate_stored_settings(cls, settings: object) -> object:
        if isinstance(settings, dict) and isinstance(settings.get("method"), dict):
            return settings | {"method": migrated_method(settings["method"])}
        return settings

    @property
    def images(self) -> int:
        return self.training_images + (self.unlabelled_images or 0) + len(self.validation_names)

    def task(self, depth_scale: float | None = None) -> Task:
        """Return the run's task, by default with the depth scale of its training."""
        scale = {"depth_scale": self.depth_scale if depth_scale is None else depth_scale}
        return task_of(self.settings.task, Labels.among((self.settings.labels or Labels()).plain() | scale))


def shipped_names() -> list[str]:
    return sorted(file.parent.name for file in MODELS.glob(f"*/{DESCRIPTION}"))


def run_folder(run: Path) -> Path:
    """Return the folder of a user's run or, if there is none, that of the shipped model of this name."""
    is_ours = str(run) in shipped_names()
    if (run / DESCRIPTION).is_file():
        if is_ours:
            log.warning("using your run in the folder %s, and not the model of that name that comes with denseuq", run)
        return run
    if is_ours:
        return MODELS / run
    raise InputError(
        f"{run}: not a run, since it has no {DESCRIPTION}; give the --out of denseuq train, "
        f"or a model that comes with denseuq: {', '.join(shipped_names())}"
    )


def read_description(folder: Path) -> Description:
    path = folder / DESCRIPTION
    if not path.is_file():
        raise InputError(f"{folder}: not a run, since it has no {DESCRIPTION}; give the --out of denseuq train")
    description = Description.read_stored(path, FORMAT, VERSION)
    if read_json(path)["version"] >= 4:
        return description
    return description.model_copy(update={"settings": _as_before_version_4(description.settings)})


def _as_before_version_4(settings: RunSettings) -> RunSettings:
    """Return the settings under which such a run learnt and was calibrated, which were then the only ones."""
    encoder = settings.network.encoder
    if encoder.kind == "module":
        settings = settings.with_network(encoder=encoder.model_copy(update={"align_corners": False}))
    return settings.with_network(cut_tiles=True) if settings.network.tile else settings


def require_intact(folder: Path, name: str) -> None:
    """Raise unless a file of weights has its recorded hash, since safetensors would load a damaged one."""
    if not (folder / name).is_file():
        raise InputError(f"{folder / name}: missing; restore it or train again")
    if (hashes := read_description(folder).sha256) and hashes.get(name) != sha256_of(folder / name):
        raise InputError(f"{folder / name}: damaged, or not of the run that {DESCRIPTION} describes; restore it")


def model_name(folder: Path) -> str:
    """Return the name of a run's model, which its predictions and its calibrators store."""
    require_intact(folder, WEIGHTS)
    return f"{read_description(folder).settings.method_name} {sha256_of(folder / WEIGHTS)[:12]}"


def calibration_of(run: Path) -> Calibration:
    """Return the run's calibrators, from its folder or, in a study, from the file beside that folder."""
    if (run / CALIBRATION).exists():
        calibration = read_calibration(run / CALIBRATION)
        if not _is_fitted_to(calibration, run):
            raise InputError(f"{run / CALIBRATION}: was fitted to another run; restore this run's own, or remove it")
        return calibration
    folder = run.resolve()
    beside = folder.with_name(f"{folder.name}.{CALIBRATION}")
    # A study may have trained the run again and not yet calibrated it.
    if beside.exists() and _is_fitted_to(calibration := read_calibration(beside), run):
        return calibration
    return Calibration()


def _is_fitted_to(calibration: Calibration, run: Path) -> bool:
    if calibration.model:
        return calibration.model == model_name(run)
    is_as_old = read_json(run / DESCRIPTION)["version"] < 3
    return is_as_old and calibration.run_id == read_description(run).run_id
