"""Tensors that claim to lie on a GPU. They compute on the CPU, and refuse to be mixed as CUDA's tensors do."""

import weakref
from contextlib import contextmanager, nullcontext
from unittest.mock import Mock, patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from denseuq.networks.encoders import pretrained

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# These read only the shape or the type of a further tensor, or copy from it.
ACROSS_DEVICES = {"copy_", "expand_as", "view_as", "reshape_as", "__set__", "_has_compatible_shallow_copy_type"}
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "nonzero", "unique", "new_tensor"}


class Generator(torch.Generator):
    def __new__(cls, device=CPU):
        return super().__new__(cls)

    def __init__(self, device=CPU):
        self.claimed = torch.device(device)

    @property
    def device(self):
        return self.claimed


def is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cuda", "cpu")))


class FakeCuda(TorchFunctionMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits  # it gets the name of each call at which the CPU would wait for the GPU
        self.storages = weakref.WeakSet()

    def holds(self, tensor):
        return tensor.untyped_storage() in self.storages

    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        if name == "__get__" and func.__self__.__name__ in ("device", "is_cuda", "is_cpu") and self.holds(args[0]):
            return {"device": GPU, "is_cuda": True, "is_cpu": False}[func.__self__.__name__]
        leaves = tree_leaves((args, kwargs))
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        named = [torch.device(leaf).type for leaf in leaves if is_device(leaf)] + ["cpu"] * (name == "cpu")
        is_move = bool(named) or name in ("to", "type_as")
        if is_move:
            on_gpu = named[0] == "cuda" if named else self.holds(tensors[-1])
        elif on_gpu := any(map(self.holds, tensors)):
            self.refuse_a_mix(name, tensors)
        there = bool(tensors) and self.holds(tensors[0])
        is_blocking_copy = name in ("to", "cpu", "tensor") and there != on_gpu and not kwargs.get("non_blocking")
        if is_blocking_copy or (there and name in WAITING):
            self.waits.append(name)
        generator = kwargs.get("generator")
        if generator is not None and (generator.device.type == "cuda") != on_gpu:
            raise RuntimeError(f"{name}: its generator is on another device")

        args, kwargs = tree_map(lambda leaf: CPU if is_device(leaf) else leaf, (args, kwargs))
        result = func(*args, **kwargs)
        if is_move and tensors and isinstance(result, torch.Tensor) and self.holds(result) != on_gpu:
            result = result.clone()
        if on_gpu and name != "copy_":
            self.storages |= {x.untyped_storage() for x in tree_leaves(result) if isinstance(x, torch.Tensor)}
        return result

    def refuse_a_mix(self, name, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a CUDA tensor to numpy")
        if name in ACROSS_DEVICES or (name == "__getitem__" and self.holds(tensors[0])):
            return
        writes = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        # A single number may stay on the CPU, unless it is joined to others or written to.
        on_cpu = [x for x in tensors if not self.holds(x)]
        if any(x.dim() or name in ("stack", "cat") or (writes and x is tensors[0]) for x in on_cpu):
            raise RuntimeError(f"{name}: expected all tensors to be on the same device")


@contextmanager
def fake_cuda(memory=24 * 2**30, waits=None):
    waits = [] if waits is None else waits
    stream = Mock(record_event=lambda: Mock(synchronize=lambda: waits.append("copy")))
    cuda = {
        "mem_get_info": lambda *_: (memory, memory),
        "memory_reserved": lambda *_: 0,
        "memory_allocated": lambda *_: 0,
        "get_device_name": lambda *_: "a fake GPU",
        "current_stream": Mock(),
        "stream": lambda _: nullcontext(),
    }
    fork_rng = torch.random.fork_rng
    pretrained._shared.cache_clear()  # a frozen encoder would still lie on an earlier fake GPU
    with (
        patch.multiple(torch.cuda, **cuda),
        patch("torch.random.fork_rng", lambda devices: fork_rng([])),
        patch("torch.Tensor.record_stream", lambda *_: None),
        patch("torch.Generator", Generator),
        patch("torch.Tensor.pin_memory", lambda tensor: tensor),
        torch.backends.cudnn.flags(),  # restores what a training on a GPU sets
        patch("denseuq.engine.copying._copying_stream", lambda _: stream),
        FakeCuda(waits),
    ):
        yield GPU
