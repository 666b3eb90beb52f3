"""Any QNode as a torch module."""

import contextlib
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qml_classifier._checks import whole
from qml_classifier.engine.autograd import refuse_graph_tracing
from qml_classifier.engine.circuit import Circuit
from qml_classifier.engine.traced import Cost

Initializer = Callable[[Tensor], Tensor]
_READ_BY_DRAWING = {
    "compile_pipeline",
    "device",
    "execute_kwargs",
    "gradient_kwargs",
    "interface",
    "_get_shots",
}
_len_dispatch_stack, _len_function_stack = (
    torch._C._len_torch_dispatch_stack,
    torch._C._len_torch_function_stack,
)
_is_jit_tracing = torch._C._is_tracing
_SIMULATED = (torch.float32, torch.float64, torch.complex64, torch.complex128)


class QuantumLayer(qml.qnn.TorchLayer):
    """A QNode as a layer, in place of `qml.qnn.TorchLayer`.

    The quantum function sees one row: `inputs[i]` and `inputs[..., i]` are both feature `i`. It is traced
    on the first call, and whole batches then run without PennyLane for as long as guards prove that it would build
    the same circuit. Otherwise it is called for each batch or each row, and `explain` says why.

    Inputs of shape `(..., n_features)` give outputs of shape `(...)` for one expectation or variance, and
    otherwise `(..., n_outputs)`, with all measurements side by side. They have the inputs' dtype and device.
    A shot vector adds a leading axis.

    Args:
        qnode: A QNode with the argument `inputs` and one argument for each weight.
        weight_shapes: The shape of each weight. The number 1 means a scalar.
        init_method: A function such as those of `torch.nn.init`, or a function or tensor for each weight.
            By default weights are uniform on [0, 2π).
        backend: `"lightning.qubit"`, `"fused"`, a `Noise`, or a PennyLane device by name or as an object. By
            default a QNode on a stock default.qubit or lightning.qubit gets `"lightning.qubit"`, or `"fused"` where
            lightning has no binary. Any other keeps its device, as does a subclass or a transformed one.
            `"fused"` runs CUDA tensors on their GPU, and `"lightning.qubit"` copies them to the CPU.
        diff_method: `"adjoint"`, `"parameter-shift"`, or another of PennyLane's methods. `"best"` is the QNode's
            own or, where that is exact too, adjoint without shots and parameter-shift with them.
        shots: Samples for each row and measurement basis, fixed by the device's `seed` or else by
            `torch.manual_seed`. By default those of the QNode or of a `backend` device. None gives exact results.
        input_ndim: The number of axes of one sample, such as 2 for a matrix.

    Attributes:
        in_features: The width of the first inputs or, if `input_ndim` is over 1, the shape of a sample. Later ones
            must match it. Set it to None to forget it.
    """

    input_ndim = 1
    __repr__ = __str__ = nn.Module.__repr__
    __setattr__ = nn.Module.__setattr__

    def __init__(
        self,
        qnode: Any,
        weight_shapes: Mapping[str, int | Iterable[int]],
        init_method: Initializer | Mapping[str, Initializer | Tensor] | None = None,
        *,
        backend: Any = None,
        diff_method: Any = "best",
        shots: int | None = None,
        input_ndim: int = 1,
    ) -> None:
        nn.Module.__init__(self)  # `TorchLayer` is the base only because `qml.specs` takes no other layer.
        self.input_ndim = whole("input_ndim", input_ndim)
        shapes = {
            name: tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
            for name, size in weight_shapes.items()
        }
        input_name = _check_signature(qnode, shapes, self._input_arg)
        self._circuit = Circuit(qnode, shapes, backend, diff_method, shots, input_name)
        self.in_features: int | tuple[int, ...] | None = None
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(_initial_value(name, shape, init_method)))

    @property
    def input_arg(self) -> str:
        """The name of the quantum function's argument that takes the inputs."""
        return self._circuit.input_name

    @property
    def qnode(self) -> Any:
        return self._circuit.qnode

    @property
    def qnode_weights(self) -> dict[str, Tensor]:
        """The current weights by name, as the QNode takes them."""
        return {name: getattr(self, name) for name in self._circuit.shapes}

    @property
    def backend(self) -> Any:
        return self._circuit.backend

    @property
    def diff_method(self) -> Any:
        return self._circuit.diff_method

    @property
    def shots(self) -> int | None:
        return self._circuit.options.shots

    @property
    def cost(self) -> Cost:
        """The circuit executions and shots that this layer's calls would have cost on hardware."""
        return self._circuit.cost

    def func(self, inputs: Tensor) -> Any:
        """The quantum function with the current weights. With `__getattr__`, it lets `qml.draw` take the layer."""
        return self.qnode.func(**{self.input_arg: inputs}, **self.qnode_weights)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.qnode, name) if name in _READ_BY_DRAWING else nn.Module.__getattr__(self, name)

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return torch.compiler.disable(self._evaluate)(inputs)
        return self._evaluate(inputs)

    def explain(self, inputs: Tensor | None = None) -> str:
        """Say how the circuit runs and why. Before the first call, pass `inputs` to show their width."""
        circuit = self._circuit
        if inputs is not None:
            rows = self._as_simulated(inputs)
            return circuit.route(self._get_sample_shape(rows), rows).explain()
        if self.in_features is not None and (route := circuit.latest_route()):
            return route.explain()
        device = next((weight.device for weight in self.qnode_weights.values()), None)
        like = torch.empty(0, dtype=self._weights_dtype(), device=device)
        likely_widths = _LIKELY_WIDTHS if self.input_ndim == 1 else ()
        for width in likely_widths if self.in_features is None else [self.in_features]:
            with contextlib.suppress(IndexError, RuntimeError, TypeError, ValueError):
                route = circuit.route(width if isinstance(width, tuple) else (width,), like)
                return f"{route.explain()}\nThat is for {width} features. The layer has not been called yet."
        return "The width of the inputs is not known yet. Call the layer once, or pass a row to explain()."

    def check_inputs(self) -> None:
        """See `qml_classifier.check_inputs`."""
        self._circuit.check_inputs()

    def using(self, **options: Any) -> "QuantumLayer":
        """A layer that shares these weights, but has another `backend`, `diff_method` or `shots`."""
        circuit = self._circuit
        options = {
            "backend": circuit.backend,
            "diff_method": circuit.diff_method,
            "shots": circuit.shots,
            **options,
        }
        layer = QuantumLayer.__new__(QuantumLayer)
        layer.__dict__["_input_arg"] = self.input_arg  # The class may have another by now.
        QuantumLayer.__init__(
            layer, self.qnode, circuit.shapes, nn.init.zeros_, input_ndim=self.input_ndim, **options
        )
        layer.in_features = self.in_features
        for name, weight in self.qnode_weights.items():
            setattr(layer, name, weight)
        return layer

    @torch.no_grad()
    def metric_tensor(self, inputs: Tensor) -> Tensor:
        r"""The Fubini-Study metric of the noiseless state, averaged over the rows of `inputs`.

        $$g_{ij} = \Re(\langle\partial_i\psi|\partial_j\psi\rangle
        - \langle\partial_i\psi|\psi\rangle\langle\psi|\partial_j\psi\rangle)$$

        Returns:
            Shape `(P, P)`, over the `P` numbers of `qnode_weights`, flattened and joined in order.
        """
        samples = self._as_simulated(inputs)
        sample_shape = self._get_sample_shape(samples) or (1,)
        rows = samples.reshape(-1, math.prod(sample_shape))
        metric = self._circuit.metric_tensor(sample_shape, rows, list(self.qnode_weights.values()))
        return metric.to(self._weights_dtype())

    def extra_repr(self) -> str:
        return getattr(self.qnode.func, "__name__", "")

    def _evaluate(self, inputs: Tensor) -> Tensor:
        if _len_dispatch_stack() or _len_function_stack() or _is_jit_tracing():
            refuse_graph_tracing()
        rows, circuit = self._as_simulated(inputs), self._circuit
        shape = rows.shape
        is_table = len(shape) == 2 and self.input_ndim == 1
        sample_shape = shape[1:] if is_table else self._get_sample_shape(rows)
        width = tuple(sample_shape) if len(sample_shape) > 1 else sample_shape[0] if sample_shape else 1
        if width != self.in_features and self.in_features is not None:
            raise ValueError(
                f"The inputs have {width} features, but this layer was first called with {self.in_features}. "
                "If the change is meant, set `layer.in_features = None`."
            )
        weights = [self._weight(name, expected, rows) for name, expected in circuit.shapes.items()]
        if not is_table:
            batch_shape = shape[: len(shape) - len(sample_shape)]
            rows = rows.reshape(math.prod(batch_shape), math.prod(sample_shape))
        if torch.is_autocast_enabled("cuda" if rows.is_cuda else "cpu"):
            with torch.autocast(rows.device.type, enabled=False):
                outputs = circuit.run(sample_shape, rows, weights)
        else:
            outputs = circuit.run(sample_shape, rows, weights)
            if isinstance(inputs, Tensor) and inputs.dtype in (torch.float16, torch.bfloat16):
                outputs = outputs.to(inputs.dtype)
        if self.in_features is None:
            self.in_features = width
        if not is_table:
            outputs = outputs.reshape(batch_shape + outputs.shape[1:])
        return outputs.movedim(-2, 0) if circuit.has_shot_vector else outputs

    def _get_sample_shape(self, inputs: Tensor) -> tuple[int, ...]:
        if self.input_ndim > 1 and inputs.ndim < self.input_ndim:
            raise ValueError(
                f"`input_ndim` is {self.input_ndim}, but the inputs have shape {tuple(inputs.shape)}."
            )
        return inputs.shape[-self.input_ndim :]

    def _weight(self, name: str, shape: tuple[int, ...], rows: Tensor) -> Tensor:
        # Far quicker than the attribute, which a parametrization replaces.
        weight = self._parameters.get(name)
        weight = getattr(self, name) if weight is None else weight
        if weight.shape != shape:
            raise ValueError(
                f"The weight {name!r} has shape {tuple(weight.shape)}, but the circuit takes {shape}."
            )
        if weight.dtype is rows.dtype and weight.is_cpu and rows.is_cpu and not rows.is_complex():
            return weight
        if weight.is_complex():
            raise TypeError(f"The weight {name!r} is complex. Use two real weights for its parts.")
        return weight.to(rows.device, rows.dtype.to_real())

    def _as_simulated(self, inputs: Any) -> Tensor:
        rows = inputs if isinstance(inputs, Tensor) else torch.tensor(inputs)
        return rows if rows.dtype in _SIMULATED else rows.to(self._weights_dtype())

    def _weights_dtype(self) -> torch.dtype:
        dtypes = {weight.dtype for weight in self.qnode_weights.values()} or {torch.get_default_dtype()}
        return torch.float64 if torch.float64 in dtypes else torch.float32


_LIKELY_WIDTHS = (*range(1, 33), *(2**power for power in range(6, 15)))


def _check_signature(qnode: Any, shapes: Mapping[str, tuple[int, ...]], input_name: str) -> str:
    """Return the argument that takes the inputs: `input_name` or, in a function without it, `inputs`."""
    if not isinstance(qnode, qml.QNode):
        raise TypeError(
            f"Expected a QNode but got a {type(qnode).__name__}. Use qml.QNode(function, device)."
        )
    signature = inspect.signature(qnode.func)
    if "inputs" in signature.parameters.keys() - shapes.keys() and (
        input_name not in signature.parameters or input_name in shapes
    ):
        input_name = "inputs"
    if input_name in shapes:
        raise ValueError(f"`{input_name}` holds the data, so it cannot be in weight_shapes.")
    if input_name not in signature.parameters:
        raise TypeError(
            f"The quantum function needs an argument named `{input_name}`, but takes {signature}."
        )
    try:
        signature.bind(**{input_name: None}, **shapes)
    except TypeError as error:
        raise ValueError(
            f"weight_shapes names {list(shapes)}, but the quantum function takes {signature}: {error}."
        ) from None
    return input_name


def _initial_value(name: str, shape: tuple[int, ...], method: Any) -> Tensor:
    if isinstance(method, Mapping):
        if name not in method:
            raise ValueError(f"init_method has no entry for the weight {name!r}.")
        method = method[name]
    if isinstance(method, Tensor):
        if method.shape != shape:
            raise ValueError(
                f"init_method[{name!r}] has shape {tuple(method.shape)}, but should have {shape}."
            )
        return method.detach().clone()
    empty = torch.empty(shape or (1,))
    value: Tensor = empty.uniform_(0, 2 * math.pi) if method is None else method(empty)
    return value.reshape(shape)
