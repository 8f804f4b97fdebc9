"""A function of one tensor, recorded as the torch calls that depend on that tensor.

All else becomes a constant: the weights, the random draws, and position embeddings at the image's size. An exporter
then meets no generator and no model library, only plain arithmetic.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakTensorKeyDictionary

Function = Callable[[Tensor], dict[str, Tensor]]
# From this many values on, a constant that is zero or one other value, as a dropout mask is, is stored as booleans.
LARGE = 4096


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
        call = _Call(
            _entropy_term if func is torch.special.entr else func, tree_map_only(Tensor, self.stand_in, arguments)
        )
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


def _entropy_term(p: Tensor) -> Tensor:
    """Return -p log p, as `torch.special.entr` does, which torch 2.11 cannot export."""
    return -p * p.clamp_min(torch.finfo(p.dtype).tiny).log()


def _tensors_in(values: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]
