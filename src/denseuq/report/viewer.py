"""The pictures behind the report's viewer, as data addresses."""

import base64
import io
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image

from denseuq.data.images import resize
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.report.galleries import Gallery
from denseuq.report.panels import COLOURS, scale_top

LONGEST_SIDE = 256


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", quality=85, method=2)
    return data_address(file.getvalue(), "webp")


def _coloured(shares: np.ndarray) -> np.ndarray:
    return colormaps[COLOURS](shares.clip(0, 1), bytes=True)[..., :3]


def colour_bar() -> str:
    return _picture(_coloured(np.tile(np.linspace(0, 1, 256), (4, 1))))


def viewer_set(galleries: list[Gallery]) -> dict[str, Any]:
    """Of one network on one test set. Each kind of map has one square-root scale for all methods and images."""
    about, scoring = galleries[0].about, galleries[0].task.scoring
    images, maps = {}, dict[str, dict[str, dict[str, np.ndarray]]]()
    newest = min(galleries, key=lambda gallery: gallery.outdated)
    for name, item in newest.items.items():
        truth = newest.truth(name)
        scale = min(1, LONGEST_SIDE / max(truth.size))
        size = tuple(max(1, round(side * scale)) for side in truth.size)
        shown = {"image": item["image"], "truth": scoring.target_display(truth)}
        images[name] = {role: _picture(resize(pixels, size)) for role, pixels in shown.items()}
        for gallery in (gallery for gallery in galleries if name in gallery.items):
            method = gallery.about["method"] + " (outdated)" * gallery.outdated
            maps.setdefault(method, {})[name] = gallery.shown(name, size)
    every = [planes for of_method in maps.values() for planes in of_method.values()]
    tops = {kind: scale_top([planes[kind] for planes in every if kind in planes]) for kind in JUDGED_MAPS}

    def pictures(planes: dict[str, np.ndarray]) -> dict[str, str]:
        drawn = {kind: planes[kind] for kind in JUDGED_MAPS if kind in planes and planes[kind].any()}
        coloured = {kind: _coloured(np.sqrt(plane.clip(0) / tops[kind])) for kind, plane in drawn.items()}
        return {kind: _picture(pixels) for kind, pixels in (coloured | {"mean": planes["mean"]}).items()}

    # Lists, since a name that is a number would change the order of an object's keys.
    return {
        "name": f"{about['dataset']} ({about['task']}, {about['variant']})",
        "unit": scoring.unit,
        "legend": newest.legend,
        "tops": tops,
        "images": [{"name": name, **shown} for name, shown in images.items()],
        "methods": [
            {"name": method, "maps": [pictures(found[name]) if name in found else {} for name in images]}
            for method, found in maps.items()
        ],
    }
