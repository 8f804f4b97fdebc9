"""Data folders, with their files saved in the many ways that people save them."""

import json

import imagecodecs
import numpy as np
import tifffile
from PIL import Image

from denseuq.checking import check
from denseuq.config.labels import Labels
from denseuq.data.findings import Findings, messages
from denseuq.data.folder import open_folder
from denseuq.data.pairs import list_files
from denseuq.tasks.registry import task_of
from denseuq.tasks.scoring import ScoringOptions


def with_palette(indices, colours):
    """`colours` go by index."""
    image, palette = Image.fromarray(np.uint8(indices)), np.zeros((max(colours) + 1, 3), np.uint8)
    palette[list(colours)] = list(colours.values())
    image.putpalette(palette.tobytes())
    return image


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, content, **options)
    elif content.ndim == 3 and content.dtype == np.uint16:
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(content)))
    else:
        Image.fromarray(content).save(path, **options)
    return path


def photograph(seed, size=(24, 32)):
    return np.random.default_rng(seed).integers(256, size=(*size, 3), dtype=np.uint8)


def folder_of(root, targets, suffix=".png", declared=None):
    """A data folder with these targets, named 0, 1 and so on."""
    for number, target in enumerate(targets):
        save(root / f"images/{number}.png", photograph(number, np.asarray(target).shape[:2]))
        save(root / f"targets/{number}{suffix}", target)
    if declared:
        declare(root, declared)
    return root


def declare(root, declared):
    (root / "dataset.yaml").write_text(declared if isinstance(declared, str) else json.dumps(declared))


def checked(root, task="binary", **flags):
    """What `denseuq check` finds: the number of pairs, and its lines, problems and warnings."""
    pairs, found = check(root, task_of(task, Labels(**flags)))
    return pairs, found.read_as, messages(found.problems), messages(found.warnings)


def targets_in(root, task="binary", **flags):
    """With the warnings. Any problem is raised."""
    data = open_folder(root, task_of(task, Labels(**flags)).targets)
    targets = [target.only() for _, _, target in data.read(1)]
    data.findings.require_none()
    return targets, messages(data.findings.warnings)


def predictions_in(folder, root, task="binary"):
    """As `denseuq score` reads them against the data folder `root`, with the warnings."""
    targets, findings, paths = open_folder(root, task_of(task).targets).targets, Findings(), list_files(folder)
    read = targets.task.scoring.predictions(paths, targets, ScoringOptions(), findings).read
    findings.require_none()
    return [read(path) for path in paths], messages(findings.warnings)
