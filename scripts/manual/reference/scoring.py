"""This module finds out which scores each task has, by scoring a few generated cases as a user would."""

import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from typer.testing import CliRunner

import denseuq
from denseuq.cli import app
from denseuq.tasks.registry import task_of

CASES, SIDE, DRAWS = 20, 24, 3


def scores_of(task: str) -> set[str]:
    """Return the names of the scores that a task has, with any annotators, samples, guarantees and volumes."""
    logging.disable()  # the commands warn that so few cases say little
    with tempfile.TemporaryDirectory() as name:
        found = _of_images(task, Path(name))
    logging.disable(logging.NOTSET)
    return (found | _of_volumes(task)) - {"n"}


def _case(task: str, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[denseuq.Maps, np.ndarray]:
    """Return the maps of a noisy prediction of a box, and its target."""
    box = np.zeros(shape, np.uint8)
    box[(slice(2, rng.integers(8, SIDE - 4)),) * len(shape)] = 1
    draws = 0.2 + 0.6 * box + rng.uniform(-0.15, 0.15, (DRAWS, DRAWS, *shape))
    draws[..., -2:, -2:] = 0.7  # a false object
    match task:
        case "multiclass":
            return denseuq.decompose(np.stack([1 - draws, draws], -1), class_axis=-1), box
        case "depth":
            return denseuq.decompose(2 + draws, "variance", 0.01), 2.2 + 0.6 * box
        case "deblur":
            maps = denseuq.decompose(draws, "variance", 0.01)
            return replace(maps, mean=np.stack([maps.mean] * 3, -1)), np.stack([51 + 153 * box] * 3, -1)
    return denseuq.decompose(draws, spatial_axes=len(shape)), box


def _of_images(task: str, folder: Path) -> set[str]:
    rng = np.random.default_rng(0)
    segments = task_of(task).likelihood != "gaussian"
    for part in "maps", "data/images", "data/targets/first", "data/targets/second":
        (folder / part).mkdir(parents=True)
    for case in range(CASES):
        maps, target = _case(task, (SIDE, SIDE), rng)
        further = {"samples": maps.draws(4)} if segments else {"scale": 0.1}
        planes = {name: plane for name, plane in vars(maps).items() if plane is not None}
        np.savez(folder / f"maps/{case}.npz", **planes, **further)
        Image.fromarray(rng.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(folder / f"data/images/{case}.png")
        np.save(folder / f"data/targets/first/{case}.npy", target)
        np.save(folder / f"data/targets/second/{case}.npy", np.roll(target, 1, 0))
    inputs = [str(folder / "maps"), str(folder / "data"), "--task", task]
    guarantees = []
    for of in ("pixels", "size", "dice", "objects") if segments else ("pixels",):
        _run("conformalize", *inputs, "--alpha", "0.3", "--of", of, "--out", str(folder / f"{of}.json"))
        guarantees += ["--guarantee", str(folder / f"{of}.json")]
    return set(json.loads(_run("score", *inputs, *guarantees, "--json")))


def _of_volumes(task: str) -> set[str]:
    if task_of(task).likelihood == "gaussian":
        return set()
    rng = np.random.default_rng(0)
    evaluator = denseuq.Evaluator(task, spatial_axes=3)
    for _ in range(3):
        evaluator.update(*_case(task, (SIDE,) * 3, rng))
    return set(evaluator.scores())


def _run(*arguments: str) -> str:
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout
