"""A few seeded steps of each task and of each choice on each axis, and the maps and scores that they lead to.

To record new cases, or cases that a change is meant to alter: PYTHONPATH=tests python tests/golden/cases.py NAME...
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from fingerprint import fingerprint_of
from support import SCENE_KINDS, small_runs

import denseuq
from denseuq.config.study import Scenes
from denseuq.data.scenes import write_scenes
from denseuq.training.folder import train_run

RECORDED = Path(__file__).with_name("fingerprints.json")
# Between them they hold every kind of weights, latent, noise, refinement and taught but a plugin.
METHODS = (
    *("base", "md", "de", "se", "masksembles", "ensemble", "tta", "cvae", "cgan", "abp", "ebm", "bcvae"),
    *("ebm_output", "ecvae", "dual_head", "dual_head_free", "kendall_gal", "consistency", "distilled"),
)
AUGMENTED = "training.augment={crop: 0.1, rotate: 15, colour: 0.3}"
OF_THE_RELEASE = {f"{task}-{method}": (task, method) for task in ("sod", "depth", "deblur") for method in METHODS} | {
    "sod-smoothed": ("sod", "smoothed"),
    "cod-augmented": ("cod", "md", AUGMENTED, "training.gradient_clip=0.1", "network.decoder={kind: light, width: 8}"),
    "depth-augmented": ("depth", "md", AUGMENTED, "network.depth_unit=8", "training.schedule=constant"),
    "deblur-deepdeblur": ("deblur", "md", "network.encoder={kind: deepdeblur, width: 4, blocks: 2}"),
    "deblur-mprnet": ("deblur", "md", "network.encoder={kind: mprnet, width: 8, blocks: 2}"),
    "deblur-augmented": ("deblur", "md", "training.augment={turn: true, swap_colours: true, reblur: 0.5}"),
    "binary-patches": (
        "binary",
        "md",
        "network={size: null, tile: 32, cut_tiles: true, decoder: {kind: fine, width: 8}}",
        "training.patch=[32, 32]",
    ),
    "multiclass-augmented": ("multiclass", "bgan", AUGMENTED, "network.decoder={kind: fine, width: 8}"),
    **{
        f"multiclass-{method}": ("multiclass", method)
        for method in ("kendall_gal", "consistency", "distilled", "smoothed")
    },
}
CHAINS = "stratified: false, candidates: 1, evidence: 30, steps: 5, step_size: 0.4"
RELEASED_LATENTS = {
    **dict.fromkeys(["cvae", "bcvae", "ecvae", "distilled"], "stratified: false, evidence: 100"),
    **dict.fromkeys(["cgan", "bgan"], "stratified: false, candidates: 1, weight: 0.1"),
    **dict.fromkeys(["abp", "ebm"], CHAINS),
}


def as_released(task, method, *changes):
    """With the settings that a params.yaml of that release has."""
    latent = [f"method.latent={{{RELEASED_LATENTS[method]}}}"] if method in RELEASED_LATENTS else []
    return task, method, "training.probability_readout=false", *latent, *changes


UNET = "network={encoder: {kind: unet, width: 8}, decoder: {kind: unet, width: 8}}"
LATER_METHODS = ("base", "cvae", "cgan", "abp", "ebm", "ecvae", "distilled", "ssn", "mixture", "homoscedastic")
CASES = {name: as_released(*case) for name, case in OF_THE_RELEASE.items()} | {
    **{f"binary-{method}": ("binary", method, UNET) for method in LATER_METHODS},
    **{
        f"{task}-laplace": (task, "laplace", "method.weights={kind: laplace, evidence: 1000, prior_precision: 100}")
        for task in ("multiclass", "deblur")
    },
    "binary-white_noise": ("binary", "white_noise"),
    "depth-folds": ("depth", "base", "training.variance_folds=2"),
    **{f"binary-paper-{method}": ("binary", method, "network.latent_networks=paper") for method in ("cvae", "cgan")},
    **{f"{task}-{method}": (task, method) for task in ("multiclass", "depth") for method in ("ssn", "mixture")},
}
# At the demo's rate, rounding would grow faster than the tolerance allows.
GENTLY = ("training.learning_rate=3e-4", "training.validation_fraction=0.2")
# The gain is a small difference of two losses, and mostly rounding after so few steps.
UNSTEADY = {"epoch", "posterior_gain"}
PLANES = ("mean", "total", "aleatoric", "epistemic", "latent", "noise", "mask")


def fingerprint(case, folder):
    task, method, *changes = CASES[case]
    write_scenes(Scenes(kind=SCENE_KINDS[task], count=10, seed=7, side=40), folder / "scenes")
    train_run(folder / "scenes", folder / "run", small_runs(method, *GENTLY, *changes, task=task))
    history = json.loads((folder / "run/run.json").read_text())["history"]
    maps = denseuq.load(folder / "run").predict(min((folder / "scenes/images").iterdir()))
    arrays = {f"run.{name}": np.array([epoch[name] for epoch in history]) for name in history[0].keys() - UNSTEADY}
    planes = {name: plane for name in PLANES if (plane := getattr(maps, name)) is not None}
    return fingerprint_of(arrays | {f"maps.{name}": plane for name, plane in planes.items()})


if __name__ == "__main__":
    torch.set_num_threads(1)
    recorded = json.loads(RECORDED.read_text())
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            recorded[name] = fingerprint(name, Path(scratch))
    lines = (f"{json.dumps(name)}: {json.dumps(recorded[name])}" for name in CASES)
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
