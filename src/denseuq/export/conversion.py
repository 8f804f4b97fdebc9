"""This module turns a function of one image into an ONNX model of a batch.

The function is recorded as the torch calls that depend on the image. All else becomes a constant: the weights, the
random draws and the position embeddings. The exporter then meets no generator and no model library.
"""

import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from onnx import helper
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

from denseuq.errors import InputError
from denseuq.export.onnx_backend import INPUT
from denseuq.export.substitutes import EXPORTED_AS

Function = Callable[[Tensor], dict[str, Tensor]]
# From this many values on, a constant that is zero or one other value, as a dropout mask is, is stored as booleans.
LARGE = 4096
OPSET = 20
LARGEST_BYTES = 2 * 10**9  # of a protocol buffer
# A narrower matrix, such as a small decoder's, gains too little from int8.
FEWEST_CHANNELS = 256
# The first of an encoder's twelve blocks stays in float32: its rounding would be over half of DINOv2's error.
BLOCKS = 12


@dataclass(frozen=True)
class _Value:
    """A tensor that depends on the input, by the order in which it was made."""

    number: int


@dataclass(frozen=True)
class _Constant:
    buffer: str
    factor: float | None = None  # for booleans


@dataclass(frozen=True)
class _Call:
    function: Callable[..., object]
    arguments: tuple[Sequence[object], Mapping[str, object]]


class Tape(nn.Module):
    """Calling it repeats what `function` did with `example`, on another tensor of the same shape."""

    def __init__(self, function: Function, example: Tensor) -> None:
        super().__init__()
        recorder = _Recorder(self, example)
        with torch.no_grad(), recorder:
            outputs = function(example)
        self.calls = recorder.calls
        self.outputs = {name: recorder.stand_in(each) for name, each in outputs.items()}

    def forward(self, given: Tensor) -> dict[str, Tensor]:
        values = [given]

        def tensor(stand_in: _Value | _Constant) -> Tensor:
            if isinstance(stand_in, _Value):
                return values[stand_in.number]
            stored = self.get_buffer(stand_in.buffer)
            return stored if stand_in.factor is None else stored.float() * stand_in.factor

        for call in self.calls:
            args, kwargs = tree_map_only((_Value, _Constant), tensor, call.arguments)
            values += _tensors_in(call.function(*args, **kwargs))
        return {name: tensor(stand_in) for name, stand_in in self.outputs.items()}


class _Recorder(TorchFunctionMode):
    def __init__(self, tape: Tape, example: Tensor) -> None:
        super().__init__()
        self.calls = list[_Call]()
        self._tape = tape
        self._values = 1
        self._constants = 0
        self._known = WeakTensorKeyDictionary({example: _Value(0)})

    def __torch_function__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        arguments = args, kwargs or {}
        if not any(isinstance(self._known.get(tensor), _Value) for tensor in _tensors_in(arguments)):
            return func(*args, **arguments[1])
        if arguments[1].get("generator") and func.__name__.endswith(("_", "_like")):
            # Noise in the shape of a tensor, as from `empty_like(x).normal_`, does not depend on its values.
            result = func(*args, **arguments[1])
            self._known.pop(result, None)
            return result
        call = _Call(EXPORTED_AS.get(func, func), tree_map_only(Tensor, self.stand_in, arguments))
        result = func(*args, **arguments[1])
        if (made := _tensors_in(result)) or func is Tensor.__setitem__:
            self.calls.append(call)
            for tensor in made:
                self._known[tensor] = _Value(self._values)
                self._values += 1
        return result

    def stand_in(self, tensor: Tensor) -> _Value | _Constant:
        if tensor not in self._known:
            name = f"constant{self._constants}"
            stored = tensor.detach().clone()
            factor = None
            if stored.dtype == torch.float32 and stored.numel() >= LARGE:
                largest = stored.max().item()
                if torch.equal(stored, (stored != 0) * largest):
                    stored = stored != 0
                    factor = largest
            self._tape.register_buffer(name, stored.contiguous())
            self._known[tensor] = _Constant(name, factor)
            self._constants += 1
        return self._known[tensor]


def _tensors_in(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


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
