"""A second torch device that computes on the CPU, and refuses what CUDA refuses.

Importing this registers it for good, so it is a pytest plugin for a process of its own: see `test_stand_in.py`.
"""

import contextlib
from collections import Counter

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from qml_classifier.nn import devices

NAME = "standin"
aten = torch.ops.aten
_INDEXED = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)

traffic = Counter()
"""How often data went "up" to the device or "down" from it. On a GPU, either waits."""


class _Module:
    """The part of `torch.cuda` that torch and the package use."""

    generator = torch.Generator()

    def is_available(self):
        return True

    is_initialized = is_available

    def _is_in_bad_fork(self):
        return False

    def device_count(self):
        return 1

    def current_device(self):
        return 0

    def device(self, device):
        return contextlib.nullcontext()

    def manual_seed(self, seed):
        self.generator.manual_seed(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device=None):
        return self.generator.get_state()

    def set_rng_state(self, state, device=None):
        self.generator.set_state(state)

    def get_amp_supported_dtype(self):
        return [torch.float16]


_setup_privateuseone_for_python_backend(NAME, _Module())
DEVICE = torch.device(NAME, 0)
devices.GPU_TYPES = (*devices.GPU_TYPES, NAME)


class StandIn(Tensor):
    """Says that it is on `DEVICE`, and keeps its numbers in the CPU tensor `held`."""

    @staticmethod
    def __new__(cls, held):
        tensor = Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    __module__ = "torch"  # PennyLane tells the framework of an array by this.
    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {DEVICE} device type tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy(force=True)

    def tolist(self):
        return self.detach().cpu().tolist()

    def __reduce_ex__(self, protocol):
        raise TypeError(f"A pickle of a tensor on {DEVICE} would not load without that device.")

    def __repr__(self):
        return f"StandIn({self.held})"


def _dispatch(func, args, kwargs):
    packet = func.overloadpacket
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
    strangers = [tensor for tensor in tensors if not isinstance(tensor, StandIn)]
    target = kwargs.get("device")
    stays = target is None or target.type == NAME
    if packet is aten.copy_:
        traffic["up" if isinstance(args[0], StandIn) else "down"] += bool(strangers)
    elif packet is aten._local_scalar_dense or (packet is aten._to_copy and not stays):
        traffic["down"] += 1
    elif packet in _INDEXED and isinstance(args[0], StandIn):  # The indices may be on the CPU.
        traffic["up"] += any(tensor.ndim for tensor in strangers)
    elif any(tensor.ndim for tensor in strangers) or (func._schema.is_mutable and type(args[0]) is Tensor):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {func} got {DEVICE} and cpu.")

    owners = {id(tensor.held if isinstance(tensor, StandIn) else tensor): tensor for tensor in tensors}
    args, kwargs = tree_map(lambda leaf: leaf.held if isinstance(leaf, StandIn) else leaf, (args, kwargs))
    if target is not None:
        kwargs["device"] = torch.device("cpu")
    with _own_generator() if torch.Tag.nondeterministic_seeded in func.tags else contextlib.nullcontext():
        result = func(*args, **kwargs)

    def wrapped(leaf):
        if not isinstance(leaf, Tensor) or not stays:
            return leaf
        return owners[id(leaf)] if func._schema.is_mutable and id(leaf) in owners else StandIn(leaf)

    return tree_map(wrapped, result)


@contextlib.contextmanager
def _own_generator():
    with torch.random.fork_rng(devices=[]):
        torch.set_rng_state(_Module.generator.get_state())
        yield
        _Module.generator.set_state(torch.get_rng_state())


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor(..., device=...)` comes this way, past `__torch_dispatch__`."""
    return _dispatch(aten.copy_.default, (target, source), {})


_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
for _factory in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    *(aten.zeros.default, aten.ones.default, aten.full.default, aten.scalar_tensor.default),
):
    _library.impl(
        _factory, lambda *args, _func=_factory, **kwargs: _dispatch(_func, args, kwargs), "PrivateUse1"
    )
