"""Records how a quantum function computes its angles from the inputs and the weights.

The function runs on real tensors. Each number that depends on the inputs or weights is a *node*, and each
such tensor has a shadow: an integer tensor of the same shape that holds its nodes. Indexing and reshaping
only move numbers, so they are applied to the shadow and leave no trace. Anything else is kept as a `Call`.
"""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from qml_classifier.engine.program import Array, Untraceable


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_METADATA = _names(
    """shape size dim ndim ndimension numel nelement __len__ dtype device layout requires_grad grad_fn is_leaf
    is_floating_point is_complex is_cuda is_cpu is_conj element_size is_sparse is_contiguous stride
    result_type __hash__ __repr__ __format__ zeros_like ones_like new_zeros new_ones"""
)
_MOVES = _names(
    """__getitem__ reshape view flatten ravel unflatten squeeze unsqueeze transpose swapaxes permute movedim
    moveaxis t T mT expand broadcast_to repeat tile repeat_interleave unbind split chunk tensor_split narrow
    select index_select take flip roll clone contiguous atleast_1d atleast_2d"""
)
_JOINS = _names("cat concat concatenate stack hstack vstack")
_CASTS = _names("to type type_as float double cpu as_tensor asarray real")
_UNARY = _names(
    """neg negative __neg__ abs __abs__ sin cos tan asin arcsin acos arccos atan arctan sinh cosh tanh exp log
    log1p sqrt square sigmoid relu reciprocal sign detach"""
)
_BINARY: dict[str, Any] = {
    name: function
    for function, names in {
        torch.add: "add",
        torch.sub: "sub subtract",
        torch.mul: "mul multiply",
        torch.div: "div divide truediv true_divide",
        torch.remainder: "remainder mod",
        torch.atan2: "atan2 arctan2",
    }.items()
    for name in names.split()
}
_DETERMINISTIC = (
    _MOVES | _JOINS | _CASTS | _UNARY | frozenset(_BINARY) | _names("numpy __array__ item tolist")
)
_LIBRARIES = _names("torch autoray numpy autograd math")


@dataclass(frozen=True, eq=False)
class Operand:
    """A tensor argument of a call."""

    nodes: Array
    dtype: torch.dtype


@dataclass(frozen=True, eq=False)
class Call:
    """`function(*args, **kwargs)`, with `(args, kwargs)` flattened to `leaves`, gives the nodes `outputs`.

    An elementwise call has no `layout`: its leaves are all operands, each as long as its outputs.
    """

    function: Callable[..., Any]
    leaves: tuple[Any, ...]
    layout: pytree.TreeSpec | None
    outputs: range
    is_complex: bool = False

    @property
    def operands(self) -> list[Operand]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Operand)]


class Recorder(TorchFunctionMode):
    """While active, follows every torch operation on the tensors given to `follow`.

    Attributes:
        sources: The nodes of each followed tensor.
        constants: The nodes and values of the plain numbers that calls use.
        draws_random_numbers: Whether a torch operation drew from a generator.
        foreign: Tensors that the function took from outside.
        obstacle: The first thing seen that a replay cannot reproduce. It is kept and not raised, because
            the function or PennyLane might catch it.
    """

    folds_constants = True

    def __init__(self) -> None:
        super().__init__()
        self.draws_random_numbers = False
        self.n_nodes = 0
        self.sources: list[range] = []
        self.constants: list[tuple[range, Array]] = []
        self.calls: list[Call] = []
        self.foreign: dict[int, Tensor] = {}
        self.obstacle: str | None = None
        # Both hold their tensors, so that no id is used twice.
        self._shadows: dict[int, tuple[Tensor, Tensor]] = {}
        self._made: dict[int, Tensor] = {}

    def follow(self, tensor: Tensor) -> None:
        self.sources.append(self._allocate([tensor]))

    def follows(self, value: Any) -> bool:
        """Whether `value`, or anything in it, depends on the inputs or weights."""
        if isinstance(value, list | tuple):
            return any(map(self.follows, value))
        if isinstance(value, Tensor) and id(value) not in self._shadows and value.requires_grad:
            self._obstruct("it uses a trainable tensor that is not in weight_shapes")
        return id(value) in self._shadows

    def nodes(self, value: Any) -> Array:
        """The nodes of a tensor. Anything that is not followed becomes constant nodes."""
        shadow = self._shadow(value)
        self._made[id(shadow)] = shadow
        return shadow.numpy().copy()

    def check(self) -> None:
        if self.obstacle:
            raise Untraceable(self.obstacle)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        name = func.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]
        if name in _METADATA:
            return func(*args, **kwargs)
        tensors = _tensors([*args, *kwargs.values()])
        self.foreign.update((id(t), t) for t in tensors if id(t) not in self._made and not self.follows(t))
        followed = any(id(tensor) in self._shadows for tensor in tensors)
        in_place = followed and name.endswith("_") and not name.endswith("__")
        # The target's shadow has to be read before its values change.
        if in_place or (followed and name == "__setitem__"):
            self._shadows[id(args[0])] = args[0], self._shadow(args[0])
        if followed and name in ("numpy", "__array__"):  # These raise here, but work on plain inputs.
            self._obstruct("it hands a value to numpy")
        if name in _DETERMINISTIC:
            result = func(*args, **kwargs)
        else:
            with _RandomDetector(self):
                result = func(*args, **kwargs)
        self._made.update((id(t), t) for t in _tensors([result]) if id(t) not in self.foreign)
        if followed and not self.obstacle:
            try:
                if in_place:
                    self._record_in_place(name[:-1], args, kwargs)
                else:
                    self._record(func, name, args, kwargs, result)
            except (RuntimeError, TypeError, AttributeError):
                self._obstruct(f"it uses `{name}` in a way that cannot be replayed")
        return result

    def _record(self, func: Any, name: str, args: Sequence[Any], kwargs: Any, result: Any) -> None:
        results = _tensors([result])
        first, others = args[0] if args else None, [*args[1:], *kwargs.values()]
        if not torch.is_grad_enabled() or kwargs.get("out") is not None:
            self._obstruct("it computes under no_grad, with `out=` or in a custom autograd function")
        elif name == "__setitem__" and not self.follows(args[1]):
            self._shadow(first)[args[1]] = self._shadow(args[2])
        elif not results:
            self._obstruct(f"it reads or branches on a value (`{name}`)")
        elif name in _CASTS and isinstance(first, Tensor) and (result is first or not self.follows(first)):
            return
        elif name in _CASTS and isinstance(first, Tensor) and _is_real(first, result):
            self._shadows[id(result)] = result, self._shadow(first).clone()
        elif args and name in _MOVES | _JOINS and not self.follows(others):
            shadow = [self._shadow(part) for part in args[0]] if name in _JOINS else self._shadow(first)
            moved = _tensors([func(shadow, *args[1:], **kwargs)])
            self._shadows.update((id(t), (t, nodes)) for t, nodes in zip(results, moved, strict=True))
        else:
            self.calls.append(self._call(func, name, args, kwargs, results))

    def _record_in_place(self, name: str, args: Sequence[Any], kwargs: Any) -> None:
        result = args[0].clone()
        self._record(getattr(Tensor, name), name, args, kwargs, result)
        self._shadow(args[0]).copy_(self._shadow(result))

    def _call(self, func: Any, name: str, args: Sequence[Any], kwargs: Any, results: list[Tensor]) -> Call:
        name = name.strip("_") if name not in _UNARY else name
        if name not in _BINARY and name.removeprefix("r") in _BINARY:
            name, operands = name[1:], args[::-1]
        else:
            operands = args
        arity = 2 if name in _BINARY else 1 if name in _UNARY else 0
        if len(args) == arity and not kwargs and _is_real(*results, *filter(self.follows, args)):
            shape = results[0].shape
            flat = [np.broadcast_to(self.nodes(operand), shape).ravel() for operand in operands]
            leaves = tuple(Operand(nodes, results[0].dtype) for nodes in flat)
            return Call(_BINARY.get(name, func), leaves, None, self._allocate(results))
        values, layout = pytree.tree_flatten((tuple(args), kwargs))
        leaves = tuple(Operand(self.nodes(v), v.dtype) if self.follows(v) else v for v in values)
        return Call(func, leaves, layout, self._allocate(results), any(t.is_complex() for t in results))

    def _allocate(self, tensors: Sequence[Tensor]) -> range:
        start = self.n_nodes
        for tensor in tensors:
            self._shadows[id(tensor)] = tensor, self._fresh(tensor.shape)
        return range(start, self.n_nodes)

    def _fresh(self, shape: Sequence[int]) -> Tensor:
        start = self.n_nodes
        self.n_nodes += int(np.prod(shape))
        return torch.arange(start, self.n_nodes, device="cpu").reshape(shape)

    def _shadow(self, value: Any) -> Tensor:
        if self.follows(value):
            return self._shadows[id(value)][1]
        numbers = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        start, shadow = self.n_nodes, self._fresh(numbers.shape)
        self.constants.append((range(start, self.n_nodes), numbers.flatten()))
        return shadow

    def _obstruct(self, reason: str) -> None:
        """Note the first obstacle, with the innermost place outside the engine and the array libraries."""
        if not self.obstacle:
            places = ((Path(frame.filename), frame.lineno) for frame in reversed(traceback.extract_stack()))
            path, line = next(
                (path, line)
                for path, line in places
                if Path(__file__).parent not in path.parents and _LIBRARIES.isdisjoint(path.parts[-3:-1])
            )
            self.obstacle = f"{reason}, at {path.name} line {line}"


class _RandomDetector(TorchDispatchMode):
    """Goes by the operations' tags, since the global generator's state also changes through other threads."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first use imports torch's compiler, which takes a second.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._recorder.draws_random_numbers |= torch.Tag.nondeterministic_seeded in func.tags
        return func(*args, **(kwargs or {}))


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(value)
    return found


def _is_real(*tensors: Tensor) -> bool:
    return all(tensor.dtype in (torch.float32, torch.float64) for tensor in tensors)
