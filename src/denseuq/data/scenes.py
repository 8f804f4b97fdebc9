"""Generated scenes whose label noise is known exactly.

Each has one textured blob that is always labelled. Some have a second, striped one, which is labelled
whole with probability `label_rate`. `probability/` holds the true P(foreground) of every pixel.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from denseuq.config.study import Scenes
from denseuq.data.images import resize, write_image
from denseuq.files import atomic


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # (height, width, 3) uint8
    mask: np.ndarray  # (height, width) bool: one draw of the labels
    probability: np.ndarray  # (height, width) float


def draw_scene(settings: Scenes, index: int) -> Scene:
    rng = np.random.default_rng([settings.seed, index])
    height, width = size = (int(settings.side * rng.uniform(0.75, 1)), settings.side)
    ground = rng.uniform(0.3, 0.7, 3)
    image = ground + _texture(rng, size, grain=10)

    # The two objects take opposite halves, so that neither hides the other.
    own_x, other_x = rng.permutation([rng.uniform(0.2, 0.32), rng.uniform(0.68, 0.8)]) * width
    certain = _blob(rng, size, (rng.uniform(0.3, 0.7) * height, own_x), rng.uniform(0.13, 0.22) * width)
    contrast = rng.uniform(0.03, 0.12) if rng.random() < settings.camouflage else rng.uniform(0.35, 0.55)
    image[certain] = (ground + contrast * _direction(rng) + _texture(rng, size, grain=3))[certain]

    mask, probability = certain.copy(), certain.astype(float)
    if rng.random() < settings.ambiguous:
        centre = (rng.uniform(0.3, 0.7) * height, other_x)
        doubtful = _blob(rng, size, centre, rng.uniform(0.11, 0.16) * width) & ~certain
        stripes = np.sin(np.add.outer(np.arange(height), np.arange(width)) * 60 / settings.side)
        image[doubtful] = 0.5 + 0.4 * stripes[doubtful, None]
        probability[doubtful] = settings.label_rate
        mask[doubtful] = rng.random() < settings.label_rate
    image += rng.normal(0, 0.02, image.shape)
    return Scene(_to_bytes(image), mask, probability)


def write_scenes(settings: Scenes, folder: Path) -> None:
    with atomic(folder) as partial:
        for index in range(settings.count):
            scene = draw_scene(settings, index)
            name = f"scene-{settings.seed}-{index:05d}.png"
            write_image(partial / "images" / name, scene.image)
            write_image(partial / "targets" / name, _to_bytes(scene.mask))
            write_image(partial / "probability" / name, _to_bytes(scene.probability))


def _blob(rng: np.random.Generator, size: tuple[int, int], centre: tuple[float, float], radius: float) -> np.ndarray:
    rows, columns = np.indices(size)
    offset = (columns - centre[1]) + 1j * (rows - centre[0])
    ripple = sum(rng.uniform(0, 0.4 / k) * np.cos(k * np.angle(offset) + rng.uniform(0, 7)) for k in (2, 3, 5))
    return np.abs(offset) < radius * (1 + ripple)


def _texture(rng: np.random.Generator, size: tuple[int, int], grain: int) -> np.ndarray:
    coarse = rng.normal(0, 0.07, (3, size[0] // grain + 1, size[1] // grain + 1)).astype(np.float32)
    return np.stack([resize(plane, size) for plane in coarse], axis=-1)


def _direction(rng: np.random.Generator) -> np.ndarray:
    vector = rng.normal(size=3)
    return vector / np.linalg.norm(vector)


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(values, 0, 1) * 255.0).astype(np.uint8)
