"""denseuq predict: maps, a prediction and a picture for each image."""

from pathlib import Path

import numpy as np

from denseuq.data.images import read_image, write_image
from denseuq.data.layouts import layout_of
from denseuq.data.pairs import list_files
from denseuq.engine.calibration import calibration_of
from denseuq.engine.predictor import load
from denseuq.engine.runs import read_description
from denseuq.errors import InputError
from denseuq.files import atomic
from denseuq.report.panels import draw_panel
from denseuq.tasks import scoring_of, with_scale
from denseuq.uncertainty.maps import planes_of
from denseuq.work import progress


def predict(
    run: Path,
    sources: list[Path],
    out: Path,
    seed: int,
    depth_scale: float | None = None,
    calibrator: str | None = None,
) -> tuple[int, list[str]]:
    """The number of images done, and a message for each that could not be read."""
    images = _images(sources)
    _refuse_clashes(images, out)
    predictor = load(run)
    scoring, description = scoring_of(predictor.task), read_description(run)
    to_image = with_scale(
        scoring.to_image, predictor.task, description.depth_scale if depth_scale is None else depth_scale
    )
    calibration = calibration_of(run)
    if calibrator is not None:
        calibration.require(calibrator)
    factor = (calibrator and calibration.variance_factor) or 1
    scale = {"scale": np.float32(factor * calibration.variance_scale)} if calibration.variance_scale else {}
    problems = []
    for path in progress(images, "predicting", len(images)):
        try:
            pixels = read_image(path)
        except InputError as error:
            problems.append(str(error))
            continue
        maps = predictor.predict(pixels, seed, calibrator)
        arrays, prediction, panel = _outputs(path, out)
        with atomic(arrays) as partial:
            np.savez_compressed(partial, allow_pickle=False, **planes_of(maps), **scale)
        write_image(prediction, to_image(maps.mean))
        draw_panel(panel, pixels, scoring.to_display(maps.mean, maps.mean), maps, scoring.UNIT)
    return len(images) - len(problems), problems


def _outputs(image: Path, out: Path) -> tuple[Path, Path, Path]:
    return out / f"{image.stem}.npz", out / f"{image.stem}.png", out / "panels" / f"{image.stem}.png"


def _images(sources: list[Path]) -> list[Path]:
    images: dict[Path, Path] = {}
    for source in sources:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        found = list_files((layout_of(source) or [source])[0]) if source.is_dir() else [source]
        if not found:
            raise InputError(f"{source}: holds no images (subfolders are not searched)")
        images |= {path.absolute(): path for path in found}
    return list(images.values())


def _refuse_clashes(images: list[Path], out: Path) -> None:
    inputs = {path.resolve() for path in images}
    claimed: dict[str, Path] = {}
    problems = []
    for path in images:
        # Ignoring case, as the file systems of macOS and Windows do.
        if (first := claimed.setdefault(path.stem.casefold(), path)) is not path:
            problems.append(f"{first} and {path} would both be written as {path.stem}.png; rename one")
        arrays, prediction, panel = _outputs(path, out)
        if inputs & {prediction.resolve(), panel.resolve()}:
            problems.append(f"{path}: its prediction would overwrite an input; give another --out")
        elif prediction.exists() and not arrays.exists():
            problems.append(f"{prediction}: exists, and is not an earlier prediction; give another --out")
    if problems:
        raise InputError("\n".join(problems))
