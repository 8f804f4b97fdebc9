"""The pictures behind the report's viewer, as data addresses."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from denseuq.data.images import resize
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.report.canvas import coloured, scale_top
from denseuq.report.galleries import Gallery
from denseuq.report.glossary import terms_in

LONGEST_SIDE = 256
KINDS = (*JUDGED_MAPS, "relative")
WITHOUT_A_UNIT = ("noise", "novelty", "relative")


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(pixels: np.ndarray, *, exact: bool = False) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "WEBP", lossless=exact, quality=30 if exact else 85, method=2)
    return data_address(file.getvalue(), "webp")


def _levels(plane: np.ndarray, top: float) -> str:
    """The page colours a map, and reads its values back: a grey level g stands for top * (g / 255)^2."""
    return _picture(np.rint(255 * np.sqrt((plane / top).clip(0, 1))).astype(np.uint8), exact=True)


def viewer_data(sets: list[list[Gallery]]) -> dict[str, Any]:
    return {
        "colours": coloured(np.linspace(0, 1, 256)[None])[0].tolist(),
        "meanings": terms_in(" ".join(KINDS)),
        "sets": list(map(_of_set, sets)),
    }


def _of_set(galleries: list[Gallery]) -> dict[str, Any]:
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
    kinds = [kind for kind in KINDS if any(kind in planes and planes[kind].any() for planes in every)]
    tops = {kind: scale_top([planes[kind] for planes in every if kind in planes]) for kind in kinds}

    def pictures(planes: dict[str, np.ndarray]) -> dict[str, str]:
        drawn = {kind: _levels(planes[kind], tops[kind]) for kind in kinds if kind in planes and planes[kind].any()}
        return drawn | {"mean": _picture(planes["mean"])}

    # Lists, since a name that is a number would change the order of an object's keys.
    return {
        "name": f"{about['dataset']} ({about['task']}, {about['variant']})",
        "legend": newest.legend,
        "maps": [{"name": k, "top": tops[k], "unit": scoring.unit * (k not in WITHOUT_A_UNIT)} for k in kinds],
        "images": [{"name": name, **shown} for name, shown in images.items()],
        "methods": [
            {"name": method, "maps": [pictures(found[name]) if name in found else {} for name in images]}
            for method, found in maps.items()
        ],
    }
