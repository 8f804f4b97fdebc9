"""Small folders of predictions to review, and what their page holds."""

import json
import re

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from denseuq.reviewing import review
from denseuq.tasks.registry import task_of

SIZE = (24, 32)


def smooth(seed, size=SIZE):
    """Return probabilities that differ at every pixel."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=size), 2)
    return (1 / (1 + np.exp(-2 * noise / noise.std()))).astype(np.float32)


def bar(length, sure):
    """Return a bar of so many pixels. Its expected Dice is just its probability, `sure`."""
    mean = np.zeros(SIZE, np.float32)
    mean[4, 2 : 2 + length] = sure
    return mean


def save_picture(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def save_case(root, name, mean, true=None, **maps):
    (root / "predictions").mkdir(exist_ok=True)
    np.savez(root / "predictions" / f"{name}.npz", mean=mean, **maps)
    rng = np.random.default_rng(list(name.encode()))
    save_picture(root / "images" / f"{name}.png", rng.integers(0, 256, (*mean.shape[:2], 3), np.uint8))
    if true is not None:
        save_picture(root / "targets" / f"{name}.png", true.astype(np.uint8) * 255)


def page_of(root, task="binary", source="predictions", images="images", **options):
    written = review(root / source, root / images, root / "out", task_of, task=task, **options)
    assert written.problems == []
    return written.page


def embedded(page, name):
    return json.loads(re.search(rf'<script type="application/json" id="{name}">(.*?)</script>', page.read_text())[1])


def cases_in(page):
    return {case["name"]: case for case in embedded(page, "viewer-index")["sets"][0]["cases"]}


def facts_of(page, name):
    return embedded(page, f"chunk-{cases_in(page)[name]['shared']['chunks'][0]}")["facts"]
