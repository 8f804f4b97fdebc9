"""This module generates scenes whose label noise is known exactly.

The block `scenes` of params.yaml draws data sets into `data/generated/`. Each scene has one textured object, and some
have a second, striped one that carries the label noise. A third folder beside `images/` and `targets/` holds that
noise, as a `probability/` or a standard `deviation/`.

`kind` | The scene:
    `masks`: The striped object is labelled whole with the probability `label_rate`.
    `classes`: It has sky and ground, with no label along the horizon. The striped object is of the class `stripes` with
        that probability, and else a `blob`.
    `volumes`: An organ lies in a noisy volume. A bright ball is a `lesion` with that probability, and no noise is
        written.
    `depth`: Objects stand before a floor, and {MISSING:%} of the depths are missing. The striped object is measured
        with that probability, and else seen through.
    `blur`: The camera moves along a line. The striped object has a grain in the target that the image lacks.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from denseuq.config.labels import Labels
from denseuq.config.study import Scenes
from denseuq.data import phantoms
from denseuq.data.images import resize, write_image
from denseuq.data.pixels import read_pixels
from denseuq.files import atomic
from denseuq.uncertainty.maps import entropy_bits

MISSING = 0.05  # the share of depths
NEARER = 0.6  # an object's depth, as a share of the floor's behind its foot
REACH = 3  # of the blur, in pixels
GRAIN = 15 / 255
VOID = 255
CLASSES = Labels(num_classes=4, ignore_index=VOID, class_names=("sky", "ground", "blob", "stripes"))
HORIZON_GAP = 2  # rows without a label


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # (height, width, 3) uint8
    mask: np.ndarray  # (height, width) bool: one draw of the labels
    probability: np.ndarray  # (height, width) float
    certain: np.ndarray  # where the two objects are
    doubtful: np.ndarray


def draw_scene(settings: Scenes, index: int) -> Scene:
    """Draw the scene with this index, which depends on nothing but the settings."""
    rng = np.random.default_rng([settings.seed, index])
    height, width = size = (int(settings.side * rng.uniform(0.75, 1)), settings.side)
    ground = rng.uniform(0.3, 0.7, 3)
    image = ground + _texture(rng, size, grain=10)

    # The two objects take opposite halves, so that neither hides the other.
    own_x, other_x = rng.permutation([rng.uniform(0.2, 0.32), rng.uniform(0.68, 0.8)]) * width
    certain = _blob(rng, size, (rng.uniform(0.3, 0.7) * height, own_x), rng.uniform(0.13, 0.22) * width)
    contrast = rng.uniform(0.03, 0.12) if rng.random() < settings.camouflage else rng.uniform(0.35, 0.55)
    image[certain] = (ground + contrast * _direction(rng) + _texture(rng, size, grain=3))[certain]

    mask = certain.copy()
    probability = certain.astype(float)
    doubtful = np.zeros_like(certain)
    if rng.random() < settings.ambiguous:
        centre = (rng.uniform(0.3, 0.7) * height, other_x)
        doubtful = _blob(rng, size, centre, rng.uniform(0.11, 0.16) * width) & ~certain
        stripes = np.sin(np.add.outer(np.arange(height), np.arange(width)) * 60 / settings.side)
        image[doubtful] = 0.5 + 0.4 * stripes[doubtful, None]
        probability[doubtful] = settings.label_rate
        mask[doubtful] = rng.random() < settings.label_rate
    image += rng.normal(0, 0.02, image.shape)
    return Scene(_to_bytes(image), mask, probability, certain, doubtful)


def _as_masks(scene: Scene, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {"images": scene.image, "targets": _to_bytes(scene.mask), "probability": _to_bytes(scene.probability)}


def _as_classes(scene: Scene, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Add a blue sky and an unlabelled horizon. The stripes are either a class of their own or called a blob."""
    rows = np.indices(scene.mask.shape)[0]
    horizon = int(rng.uniform(0.15, 0.45) * len(rows))
    objects = scene.certain | scene.doubtful
    sky = (rows < horizon) & ~objects
    image = np.where(sky[..., None], 0.5 * scene.image / 255 + (0.15, 0.3, 0.5), scene.image / 255)
    void = (abs(rows - horizon + 0.5) < HORIZON_GAP / 2) & ~objects
    classes = np.select([void, scene.doubtful & scene.mask, objects, sky], [VOID, 3, 2, 0], 1).astype(np.uint8)
    return {"images": _to_bytes(image), "targets": classes, "probability": _to_bytes(scene.probability)}


def _as_depth(scene: Scene, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Hang the objects before a floor that recedes into haze. Like glass, the striped one may be seen through."""
    height, width = scene.mask.shape
    floor = np.tile(1 / np.linspace(1 / rng.uniform(6, 9), 1 / rng.uniform(1, 1.5), height)[:, None], width)
    solid = floor.copy()
    for shape in scene.certain, scene.doubtful:
        solid[shape] = NEARER * floor[shape].min(initial=np.inf)
    clear = np.exp(-solid / 12)[..., None]
    deviation = (floor - solid) * np.sqrt(scene.probability * (1 - scene.probability))
    measured = np.where(scene.mask, solid, floor) * (rng.random(floor.shape) > MISSING)
    return {
        "images": _to_bytes(scene.image / 255 * clear + 1 - clear),
        "targets": np.rint(1000 * measured).astype(np.uint16),
        "deviation": np.rint(1000 * deviation).astype(np.uint16),
    }


def _as_blur(scene: Scene, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Move the camera along a short line. In the target, the striped object has a grain that the image lacks."""
    sharp = 0.15 + 0.7 * scene.image / 255
    size = scene.mask.shape
    line = np.linspace(-1, 1, 9) * rng.uniform(1.5, REACH) * np.exp(1j * rng.uniform(0, np.pi))
    path = np.rint(line) + REACH * (1 + 1j)  # offsets into the framed image, as complex numbers
    framed = np.pad(sharp, ((REACH, REACH), (REACH, REACH), (0, 0)), "edge")
    blurred = np.mean([framed[int(at.imag) :, int(at.real) :][: size[0], : size[1]] for at in path], axis=0)
    deviation = GRAIN * scene.doubtful
    return {
        "images": _to_bytes(blurred),
        "targets": _to_bytes(sharp + deviation[..., None] * rng.normal(size=sharp.shape)),
        "deviation": _to_bytes(deviation),
    }


KINDS = {"masks": _as_masks, "classes": _as_classes, "depth": _as_depth, "blur": _as_blur}


def labels_of(settings: Scenes) -> Labels:
    return {"classes": CLASSES, "volumes": phantoms.CLASSES}.get(settings.kind, Labels())


def write_scenes(settings: Scenes, folder: Path) -> None:
    with atomic(folder) as partial:
        if settings.kind == "volumes":
            phantoms.write_phantoms(settings, partial)
            return
        files_of = KINDS[settings.kind]
        for index in range(settings.count):
            files = files_of(draw_scene(settings, index), np.random.default_rng([settings.seed, index, 1]))
            for side, pixels in files.items():
                write_image(partial / side / f"scene-{settings.seed}-{index:05d}.png", pixels)


def read_noise(folder: Path, name: str, kind: str) -> np.ndarray:
    """Return a scene's true aleatoric map, in bits, square metres or squared colour."""
    probability = folder / "probability" / f"{name}.png"
    if probability.exists():
        return entropy_bits(read_pixels(probability).values / np.float32(255))
    stored = read_pixels(folder / "deviation" / f"{name}.png").values
    return np.square(stored / np.float32(1000 if KINDS[kind] is _as_depth else 255))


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
