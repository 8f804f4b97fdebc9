"""This module gathers what the viewer shows, in the report, in a comparison and on the review page.

A page holds its first few megabytes itself. The rest are scripts in a folder beside it, since a page that is opened
from a disk may load a script, and may read no other file.

`report.html` needs no other file and no network. Its viewer holds test images, so the page may be shared only as far as
they may.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from denseuq.errors import InputError
from denseuq.files import write_text
from denseuq.metrics.uncertainty_scores import MAPS
from denseuq.report.frames import Frame
from denseuq.report.glossary import terms_in
from denseuq.report.layers import Layer, described, packed, picture_address
from denseuq.report.scales import Scale, scale_of
from denseuq.tasks.task import Task

# These files are named here, so that a change to any of them makes a study's report stale.
PARTS = {
    "markup": "viewer.html",
    "style": "viewer.css",
    "scripts": ("chunks.js", "drawing.js", "viewer.js"),
    "gallery": "gallery.js",
}
BYTES_IN_THE_PAGE = 4 * 2**20
OUR_FILE = re.compile(r"[0-9a-f]{24}\.js")
MASK_LEGEND = (("background", (0, 0, 0)), ("object", (0, 255, 255)))
USUAL_CASES = 0.9  # the share of the cases whose maps fit the colour scale
MEANINGS = {
    "probability": "That of the object, or of the predicted class. A model with two readouts does not cut it at 0.5.",
    "guaranteed set": "What the guarantee that was given to predict keeps, so as to miss little of the object.",
    "classes in the set": "How many classes the guarantee that was given to predict leaves open.",
    "lower bound": "The lower end of the interval of the guarantee that was given to predict.",
    "upper bound": "The upper end of the interval of the guarantee that was given to predict.",
}
ORDER = ("prediction", "probability", *MAPS)


class Part(NamedTuple):
    """A part is what one model gives for one case, or the image and the truth that all models share."""

    layers: dict[str, dict[str, Any]]  # the description of each
    chunks: list[str]  # as JSON


def part_of(frame: Frame, layers: Mapping[str, Layer], image: np.ndarray | None = None, **facts: object) -> Part:
    """Pack layers and any image. The first chunk also holds the `facts`."""
    chunks = list[str]()
    for chunk in frame.chunks:
        content: dict[str, object] = {"layers": {name: packed(layer, frame, chunk) for name, layer in layers.items()}}
        if image is not None:
            content["image"] = picture_address(image, frame, chunk)
        # Within a page, a name that holds "</script>" must not end its script.
        chunks.append(json.dumps(content if chunks else content | facts, allow_nan=False).replace("<", r"\u003c"))
    return Part({name: described(layer) for name, layer in layers.items()}, chunks)


class Chunks:
    """This holds the chunks of one page. With no page named, all of them stay within it."""

    def __init__(self, page: Path | None = None) -> None:
        self.folder = page and page.with_name(f"{page.stem}_files")
        if self.folder and self.folder.is_file():
            raise InputError(f"{self.folder}: is a file, and in the way; give another out")
        self.in_the_page: dict[str, str] = {}
        self._room = BYTES_IN_THE_PAGE
        self._written = set[str]()

    def add(self, part: Part) -> list[str]:
        """Store a part's chunks, and return their keys."""
        keys = []
        for content in part.chunks:
            # Named by its content, so that an earlier page can never show another case under a name.
            key = hashlib.sha256(content.encode()).hexdigest()[:24]
            keys.append(key)
            self._room -= len(content)
            if self.folder and self._room < 0:
                write_text(self.folder / f"{key}.js", f'denseuqChunk("{key}", {content});\n')
                self._written.add(f"{key}.js")
            else:
                self.in_the_page[key] = content
        return keys

    def remove_earlier_files(self) -> None:
        """Remove the scripts of the page that this one has replaced, and nothing else."""
        for file in self.folder.glob("*.js") if self.folder else ():
            if OUR_FILE.fullmatch(file.name) and file.name not in self._written:
                file.unlink()


class ViewerSet:
    """A set holds cases that share their classes and their colour scales. Each case may have several models' layers."""

    def __init__(self, name: str, task: Task, chunks: Chunks) -> None:
        self._name = name
        self._task = task
        self._chunks = chunks
        self._models = list[str]()
        self._layers: dict[str, dict[str, Any]] = {}
        self._peaks: dict[str, list[float]] = {}
        self.cases: dict[str, dict[str, Any]] = {}

    def add_case(self, name: str, frame: Frame, shared: Part, first_slice: int = 0, **fields: object) -> None:
        """Add a case with the part that all models share. The page gets any further `fields` as they are."""
        own = {"name": name, "frame": frame.plain(), "firstSlice": first_slice, "shared": self._stored(shared)}
        self.cases[name] = own | {"models": {}} | fields

    def add_model(self, case: str, model: str, part: Part) -> None:
        if model not in self._models:
            self._models.append(model)
        self.cases[case]["models"][self._models.index(model)] = self._stored(part)

    def _stored(self, part: Part) -> dict[str, Any]:
        """Note what a part's layers are, and return its chunks' keys with the ranges that are its own."""
        for name, layer in part.layers.items():
            self._layers.setdefault(name, {"name": name, "kind": layer["kind"]})
            if layer["kind"] == "map":
                self._peaks.setdefault(name, []).append(layer["range"][1])
        ranges = {name: layer["range"] for name, layer in part.layers.items() if layer["kind"] == "quantity"}
        return {"chunks": self._chunks.add(part), "ranges": ranges}

    def _scale_of(self, name: str) -> dict[str, Any]:
        """Return a layer's colour scale. That of a map is the one that a panel would give it."""
        scoring = self._task.scoring
        match self._layers[name]["kind"]:
            case "map":
                scale = scale_of(name, [np.quantile(self._peaks[name], [USUAL_CASES])], scoring)
            case "share":
                scale = Scale("", 1, is_open=False)
            case "count":
                scale = Scale("", self._task.channels, is_open=False)
            case _:
                return {"unit": scoring.deviation_unit}
        bar = scale.bar()
        ends = {"bottom": scale.bottom, "top": scale.top, "isSquareRoot": scale.is_square_root}
        drawn = {"colours": bar.colours[0].tolist(), "ticks": list(bar.ticks.items()), "label": bar.label}
        return ends | drawn | {"unit": scale.unit}

    def plain(self) -> dict[str, Any]:
        """Return the set as viewer.js reads it. It has lists, since a name that is a number would move among keys."""
        names = sorted(self._layers, key=lambda name: (ORDER.index(name), "") if name in ORDER else (len(ORDER), name))
        scoring = self._task.scoring
        return {
            "name": self._name,
            "classes": scoring.legend() or (MASK_LEGEND if scoring.measured_classes() else ()),
            "measured": list(scoring.measured_classes()),
            "layers": [self._layers[name] | self._scale_of(name) for name in names],
            "models": self._models,
            "cases": list(self.cases.values()),
        }


def viewer_data(sets: list[ViewerSet], chunks: Chunks, note: str = "") -> dict[str, Any]:
    """Return all that viewer.html needs. The note says which images these are."""
    index = {
        "meanings": terms_in(" ".join(MAPS)) | MEANINGS,
        "folder": chunks.folder and chunks.folder.name,
        "sets": [each.plain() for each in sets if each.cases],
    }
    return {"index": index, "sets": index["sets"], "chunks": chunks.in_the_page, "parts": PARTS, "note": note}
