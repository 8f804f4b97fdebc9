"""The report's viewer gets its pictures from here, as data addresses within the page."""

import base64
import io
from typing import Any

import numpy as np
from PIL import Image

from denseuq.data.images import resize
from denseuq.metrics.uncertainty_scores import JUDGED_MAPS
from denseuq.report.canvas import coloured, scale_top, scaled
from denseuq.report.galleries import Gallery, most_recent
from denseuq.report.glossary import terms_in
from denseuq.uncertainty.maps import Planes

LONGEST_SIDE = 256
KINDS = (*JUDGED_MAPS, "relative")
WITHOUT_A_UNIT = ("noise", "novelty", "relative")


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def viewer_data(sets: list[list[Gallery]]) -> dict[str, Any]:
    """Return all that viewer.js reads. Each of `sets` holds the galleries of one network on one test set."""
    return {
        "colours": coloured(np.linspace(0, 1, 256)[None])[0].tolist(),
        "meanings": terms_in(" ".join(KINDS)),
        "sets": list(map(_set_data, sets)),
    }


def _set_data(galleries: list[Gallery]) -> dict[str, Any]:
    """Encode one set's images and maps. Each kind of map has one square-root scale for all methods and images."""
    recent = most_recent(galleries)
    scoring = recent.task.scoring
    images = []
    methods: dict[str, list[Planes]] = {gallery.title: [] for gallery in galleries}
    for name, item in recent.items.items():
        truth = recent.truth(name)
        size = scaled(truth.size, min(1, LONGEST_SIDE / max(truth.size)))
        image, target = (_encode(resize(pixels, size)) for pixels in (item["image"], scoring.target_display(truth)))
        images.append({"name": name, "image": image, "truth": target})
        for gallery in galleries:
            methods[gallery.title].append(gallery.planes(name, size) if name in gallery.items else {})
    every = [planes for of_method in methods.values() for planes in of_method]
    kinds = [kind for kind in KINDS if any(kind in planes and planes[kind].any() for planes in every)]
    tops = {kind: scale_top([planes[kind] for planes in every if kind in planes]) for kind in kinds}
    # These are lists, since a name that is a number would change the order of an object's keys.
    return {
        "name": "{dataset} ({task}, {variant})".format_map(recent.about),
        "legend": recent.legend,
        "maps": [{"name": k, "top": tops[k], "unit": "" if k in WITHOUT_A_UNIT else scoring.unit} for k in kinds],
        "images": images,
        "methods": [
            {"name": method, "maps": [_encode_planes(planes, tops) for planes in of_method]}
            for method, of_method in methods.items()
            if any(of_method)
        ],
    }


def _encode_planes(planes: Planes, tops: dict[str, float]) -> dict[str, str]:
    """Encode a prediction and its maps. The page reads a map's grey level g back as top * (g / 255)^2."""
    encoded = {"mean": _encode(planes["mean"])} if planes else {}
    for kind, top in tops.items():
        if kind in planes and planes[kind].any():
            levels = np.rint(255 * np.sqrt((planes[kind] / top).clip(0, 1)))
            encoded[kind] = _encode(levels.astype(np.uint8), exact=True)
    return encoded


def _encode(pixels: np.ndarray, *, exact: bool = False) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "WEBP", lossless=exact, quality=30 if exact else 85, method=2)
    return data_address(file.getvalue(), "webp")
