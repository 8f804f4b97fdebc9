"""A run's exported model in ONNX Runtime, which needs no torch and starts far sooner."""

import hashlib
import json
import logging
from importlib.metadata import version
from pathlib import Path
from typing import Literal, Self

import numpy as np
from platformdirs import user_cache_path

from denseuq.config.section import Section
from denseuq.engine.description import NOVELTY, model_name, read_description, require_intact
from denseuq.files import atomic, remove
from denseuq.provenance.hashing import digest_of
from denseuq.uncertainty.maps import Maps
from denseuq.work import usable_cores

log = logging.getLogger(__name__)
FORMAT, VERSION = "denseuq-onnx", 1
INPUT, PROPERTY = "image", "denseuq"
SEED = 0  # of the draws inside
MOST_CACHED = 10


class Metadata(Section):
    model: str
    task: str
    precision: Literal["float32", "int8"]
    scale_variance: float | None = None

    def as_properties(self) -> dict[str, str]:
        return {PROPERTY: json.dumps({"format": FORMAT, "version": VERSION, **self.plain()})}


class Compiled:
    def __init__(self, content: bytes, threads: int | None = None) -> None:
        import onnxruntime

        self._content = content
        onnxruntime.disable_telemetry_events()  # for a program that imported it before denseuq
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads or usable_cores(), 3
        # A waiting thread would else take its core from those that read and write files.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        stored = json.loads(self._session.get_modelmeta().custom_metadata_map.get(PROPERTY, "{}"))
        self.scale_variance: float | None = stored.get("scale_variance")

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._content,)  # a session cannot be copied

    @classmethod
    def of_run(cls, run: Path) -> Self:
        return cls(int8_model(run))

    def arrays(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Of one image at the network's size. Several threads may call it at once."""
        outputs = self._session.run(None, {INPUT: pixels[None]})
        return {about.name: batch[0] for about, batch in zip(self._session.get_outputs(), outputs, strict=True)}

    def maps(self, pixels: np.ndarray) -> Maps[np.ndarray]:
        return Maps(**self.arrays(pixels))


def int8_model(run: Path) -> bytes:
    """Made once, and then kept in the user's cache under the hashes of its run, of our code and of its own content."""
    about, folder = read_description(run), user_cache_path("denseuq")
    if NOVELTY in (about.sha256 or ()):
        require_intact(run, NOVELTY)
    identity = [model_name(run), about.sha256, about.settings.plain(), about.encoder and about.encoder.summary]
    key = digest_of([*identity, _code(), version("onnxruntime")])[:16]
    for file in folder.glob(f"{key}-*.onnx"):
        if file.name == _file_name(key, content := file.read_bytes()):
            return content

    from denseuq.export.recording import exported

    log.info("preparing the int8 model, which is done only once")
    assert about.settings.network.size
    content = exported(run, about.settings.network.size, int8=True)
    try:
        with atomic(folder / _file_name(key, content)) as partial:
            partial.write_bytes(content)
        for old in sorted(folder.glob("[!.]*.onnx"), key=lambda file: file.stat().st_mtime)[:-MOST_CACHED]:
            remove(old)
    except OSError as error:
        log.warning("the int8 model cannot be kept for next time (%s)", error)
    return content


def _code() -> list[tuple[int, int]]:
    """It changes with any edit or upgrade, and is far quicker to get than a hash."""
    return sorted(
        (about.st_mtime_ns, about.st_size) for about in map(Path.stat, Path(__file__).parents[1].rglob("*.py"))
    )


def _file_name(key: str, content: bytes) -> str:
    return f"{key}-{hashlib.sha256(content).hexdigest()[:16]}.onnx"
