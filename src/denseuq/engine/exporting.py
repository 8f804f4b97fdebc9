"""A run as one ONNX model, with the draws of seed 0 and the decomposition inside."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from denseuq.config.study import Scenes
from denseuq.data.images import Size, resize
from denseuq.data.scenes import draw_scene
from denseuq.engine.compiled import INPUT, SEED, Compiled, Metadata
from denseuq.engine.description import model_name
from denseuq.engine.device import Device
from denseuq.engine.runs import load_model
from denseuq.engine.sampling import in_metres
from denseuq.engine.tape import Tape
from denseuq.errors import InputError
from denseuq.methods.configured import ConfiguredModel
from denseuq.uncertainty.maps import Moments, planes_of

OPSET = 20
LARGEST_BYTES = 2 * 10**9  # of a protocol buffer
TOLERANCE = 1e-3
# A narrower matrix, such as a small decoder's, gains too little from int8.
FEWEST_CHANNELS = 256
CPU = Device(torch.device("cpu"), bfloat16=False)


def exported(run: Path, size: Size, *, int8: bool) -> bytes:
    """It is refused unless, in float32, it gives the run's own maps for an image that it was not recorded on."""
    model = CPU.place(load_model(run))
    recorded, other = (_scene(size, number) for number in range(2))
    with torch.no_grad():
        expected = _maps(model, other)  # it also loads a frozen encoder, which must not enter the tape
    tape = Tape(lambda image: _maps(model, image), recorded).eval()
    if sum(constant.nbytes for constant in tape.buffers()) > LARGEST_BYTES:
        raise InputError(f"{run}: its weights and draws take over 2 GB, which is more than an ONNX file holds")
    settings = model.settings
    metadata = Metadata(
        model=model_name(run),
        task=settings.task,
        precision="int8" if int8 else "float32",
        scale_variance=model.scale_variance,
    )
    with _quietly():
        single = _converted(tape, recorded, run)
        content = _for_a_batch(single, metadata)
        _require_the_same(Compiled(content).arrays(other.numpy()), expected, run)
        return _for_a_batch(_quantised(single), metadata) if int8 else content


def _scene(size: Size, number: int) -> Tensor:
    return torch.tensor(resize(draw_scene(Scenes(count=2, seed=0), number).image, size))


def _maps(model: ConfiguredModel, pixels: Tensor) -> dict[str, Tensor]:
    """Of one (height, width, 3) image. The four that every method has come first."""
    image = CPU.image(pixels[None])
    moments = model(image, SEED, CPU.draws_at_once(image))
    maps = Moments(**in_metres(planes_of(moments), model.settings.network.depth_unit)).decompose()
    of_the_image = {} if moments.image_novelty is None else {"image_novelty": moments.image_novelty}
    return {name: plane[0].float() for name, plane in (planes_of(maps) | of_the_image).items()}


def _converted(tape: Tape, example: Tensor, run: Path) -> onnx.ModelProto:
    try:
        program = torch.onnx.export(
            tape, (example,), output_names=[f"{name}.one" for name in tape.outputs], opset_version=OPSET, verbose=False
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"{run}: its network does something that ONNX cannot ({cause})") from error
    assert program is not None
    model = program.model_proto
    # They hold stack traces, with this machine's paths.
    for part in (model.graph, *model.graph.node, *model.graph.initializer, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]
    del model.graph.value_info[:]
    return model


def _quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    """The weights get seven bits, since with eight their products overflow on a CPU without VNNI."""
    wide = {weight.name for weight in model.graph.initializer if min(weight.dims, default=0) >= FEWEST_CHANNELS}
    products = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in wide]
    if not products:
        return model
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "int8.onnx")
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=products)
        return onnx.load(file)


def _for_a_batch(single: onnx.ModelProto, metadata: Metadata) -> bytes:
    """A scan takes the images one by one, so that no map depends on its batch."""

    def batched(name: str, one: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        kind = one.type.tensor_type
        return helper.make_tensor_value_info(name, kind.elem_type, ["batch", *(d.dim_value for d in kind.shape.dim)])

    outputs = [batched(one.name.removesuffix(".one"), one) for one in single.graph.output]
    scan = helper.make_node("Scan", [INPUT], [each.name for each in outputs], body=single.graph, num_scan_inputs=1)
    graph = helper.make_graph([scan], "denseuq", [batched(INPUT, single.graph.input[0])], outputs)
    model = helper.make_model(graph, ir_version=single.ir_version, opset_imports=single.opset_import)
    helper.set_model_props(model, metadata.as_properties())
    return model.SerializeToString()


def _require_the_same(found: dict[str, np.ndarray], expected: dict[str, Tensor], run: Path) -> None:
    for name in "mean", "total", "epistemic":
        plane = expected[name].numpy()
        if not np.abs(found[name] - plane).max() <= TOLERANCE * max(plane.max(), 1):
            raise InputError(
                f"{run}: exported, it gives another `{name}`. That happens where a network or a plugin chooses its "
                "steps by the values in the image"
            )


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for their callers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
