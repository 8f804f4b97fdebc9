"""The back end that predicts in ONNX Runtime, which needs no torch and starts far sooner.

`export` writes an ONNX model of opset 20. Its property `denseuq` gives the format, version, model, task and precision
as JSON.
"""

import json
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np

from denseuq.data.images import Picture, resize
from denseuq.uncertainty.maps import Maps
from denseuq.work import usable_cores

FORMAT, VERSION = "denseuq-onnx", 1
INPUT, PROPERTY = "image", "denseuq"
SEED = 0  # of the draws inside an exported model


class OnnxBackend:
    """An exported model, ready to run. Several threads may use it at once."""

    files_at_once = 1

    def __init__(self, content: bytes, threads: int | None = None) -> None:
        import onnxruntime

        self._content = content
        onnxruntime.disable_telemetry_events()  # for a program that imported it before denseuq
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or usable_cores()
        options.log_severity_level = 3
        # A waiting thread would else take its core from those that read and write files.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        stored = json.loads(self._session.get_modelmeta().custom_metadata_map.get(PROPERTY, "{}"))
        self.scale_variance: float | None = stored.get("scale_variance")

    def __reduce__(self) -> tuple[type[Self], tuple[bytes]]:
        return type(self), (self._content,)  # a session cannot be copied

    def arrays(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Return the model's outputs for one image that has the network's size."""
        outputs = self._session.run(None, {INPUT: pixels[None]})
        return {about.name: batch[0] for about, batch in zip(self._session.get_outputs(), outputs, strict=True)}

    def maps(self, pictures: Iterable[Picture], seed: int = SEED) -> Iterator[tuple[Picture, Maps[np.ndarray]]]:
        """Yield each picture with its maps at the network's size."""
        assert seed == SEED
        size = self._session.get_inputs()[0].shape[1:3]
        for picture in pictures:
            yield picture, Maps(**self.arrays(resize(picture.pixels, size)))
