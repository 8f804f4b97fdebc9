"""From a function of one image to an ONNX model of a batch."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from onnx import helper
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor

from denseuq.errors import InputError
from denseuq.export.onnx_backend import INPUT
from denseuq.export.tape import Function, Tape

OPSET = 20
LARGEST_BYTES = 2 * 10**9  # of a protocol buffer
# A narrower matrix, such as a small decoder's, gains too little from int8.
FEWEST_CHANNELS = 256
# The first of an encoder's twelve blocks stays in float32: its rounding would be over half of DINOv2's error.
BLOCKS = 12


@torch.no_grad()
def converted(function: Function, example: Tensor, source: object) -> onnx.ModelProto:
    function(example)  # it may load a frozen encoder, which must not enter the tape
    tape = Tape(function, example).eval()
    if sum(constant.nbytes for constant in tape.buffers()) > LARGEST_BYTES:
        raise InputError(f"{source}: its weights and draws take over 2 GB, which is more than an ONNX file holds")
    names = [f"{name}.one" for name in tape.outputs]
    try:
        with _quietly():
            program = torch.onnx.export(tape, (example,), output_names=names, opset_version=OPSET, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).splitlines()[0]
        raise InputError(f"{source}: its network does something that ONNX cannot ({cause})") from error
    assert program is not None
    model = program.model_proto
    # They hold stack traces, with this machine's paths.
    for part in (model.graph, *model.graph.node, *model.graph.initializer, *model.graph.input, *model.graph.output):
        del part.metadata_props[:]
    del model.graph.value_info[:]
    return model


def quantised(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return the model in int8. Its weights get seven bits, since eight overflow on a CPU without VNNI."""
    wide = {weight.name for weight in model.graph.initializer if min(weight.dims, default=0) >= FEWEST_CHANNELS}
    products = [node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in wide]
    del products[: len(products) // BLOCKS]
    if not products:
        return model
    with tempfile.TemporaryDirectory() as scratch, _quietly():
        file = Path(scratch, "int8.onnx")
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True, nodes_to_quantize=products)
        return onnx.load(file)


def for_a_batch(single: onnx.ModelProto, properties: dict[str, str]) -> bytes:
    """Return a model that takes a batch, and runs its images one by one so that none affects another."""

    def batched(name: str, one: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
        kind = one.type.tensor_type
        return helper.make_tensor_value_info(name, kind.elem_type, ["batch", *(d.dim_value for d in kind.shape.dim)])

    outputs = [batched(one.name.removesuffix(".one"), one) for one in single.graph.output]
    scan = helper.make_node("Scan", [INPUT], [each.name for each in outputs], body=single.graph, num_scan_inputs=1)
    graph = helper.make_graph([scan], "denseuq", [batched(INPUT, single.graph.input[0])], outputs)
    model = helper.make_model(graph, ir_version=single.ir_version, opset_imports=single.opset_import)
    helper.set_model_props(model, properties)
    return model.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the advice of the exporter and the quantiser, which is meant for their callers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
