"""An encoding, an ansatz and a readout as a torch module."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from qml_classifier._checks import number, whole
from qml_classifier._memory import BYTES_PER_GATE, fits_in_memory, state_fits
from qml_classifier.circuits.ansatzes import named_ansatz, weight_shape_of
from qml_classifier.circuits.encodings import amplitude_qubits, as_encoding
from qml_classifier.circuits.readouts import as_readout, probabilities
from qml_classifier.circuits.variational import measured_wires, variational_circuit
from qml_classifier.nn.circuit_module import CircuitModule, over_rows
from qml_classifier.nn.maps import Affine, DirectHead, DressedAngles, LinearHead, LogHead, ScaledAngles
from qml_classifier.nn.tensors import as_tensor, fill_normal

Part = str | Callable[..., Any]

_DEFAULT_LAYERS = 4


class VariationalModel(CircuitModule):
    """Maps features `(..., n_features)` to logits `(..., n_classes)`, in the features' dtype.

    Nothing here scales the features, so standardise them first. A part is a name or a PennyLane function.

    Args:
        n_features, n_classes: The widths of the input and the output.
        encoding: "angle" or "iqp" (a qubit for each feature), "amplitude", "reuploading", "dressed", or a
            function `(inputs, wires)` of one row.
        ansatz: "strongly-entangling", "basic", "controlled-rotations", "brick-wall", "brick-wall-ry", "tree",
            "qcnn", "separable", or a function `(weights, wires)`.
        readout: "z-linear" and "probs-linear" feed each qubit's Z, or each basis state's probability, to a
            trained matrix, as does a function `(wires)` that returns measurements. "z" gives each class a
            qubit and "log-probs" a basis state, and they train only a scale and a bias for each class.
        n_qubits: By default what the encoding and the readout need.
        n_layers: By default 4, or 1 for "tree" and "qcnn".
        copies: How many registers hold the row, if `n_qubits` is left out. Otherwise as many as fit.
        n_measured: How many qubits the readout gets. By default all for a trained matrix, and otherwise as
            few as the classes need.
        weight_shape: For a function as the ansatz. By default a template's own, or `(n_layers, n_qubits, 3)`.
        init_spread: The standard deviation of the starting angles, in radians. The default,
            `0.5 / sqrt(n_layers)`, keeps the sum of their variances the same at any depth.
        backend, diff_method, shots: As for `QuantumLayer`. They may be reassigned later.

    Attributes:
        weights: The ansatz's angles, with layers along the first axis.
        encoder: The trained map from features to angles, or None.
        head: The trained map from measurements to logits.
    """

    def __init__(
        self,
        n_features: int,
        n_classes: int = 2,
        *,
        encoding: Part = "dressed",
        ansatz: Part = "brick-wall",
        readout: Part = "z-linear",
        n_qubits: int | None = None,
        n_layers: int | None = None,
        copies: int | None = None,
        n_measured: int | None = None,
        weight_shape: int | Sequence[int] | None = None,
        init_spread: float | None = None,
        backend: Any = None,
        diff_method: str = "best",
        shots: int | None = None,
    ) -> None:
        super().__init__(("weights",), backend, diff_method, shots)
        self.n_features, self.n_classes = whole("n_features", n_features), whole("n_classes", n_classes, 2)
        self.encoding, self.ansatz, self.readout = encoding, ansatz, readout
        self.n_qubits = self._checked_qubits(n_qubits, copies, n_measured)
        self.n_measured = self._checked_measured(n_measured)
        named = named_ansatz(ansatz)
        default_layers = 1 if named and named.pools else _DEFAULT_LAYERS
        self.n_layers = default_layers if n_layers is None else whole("n_layers", n_layers)
        shape = weight_shape_of(ansatz, self.n_layers, self.n_qubits, weight_shape)
        fits_in_memory(f"A circuit of {math.prod(shape):,} angles", math.prod(shape) * BYTES_PER_GATE)
        if init_spread is None:
            init_spread = 0.5 / math.sqrt(self.n_layers)
        self.init_spread = 0.0 if init_spread == 0 else number("init_spread", init_spread, above=0)

        self.weights = nn.Parameter(torch.empty(shape))
        self.encoder, self.head = self._encoder(), self._head()
        self.reset_parameters()
        self.layer()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw a new start point from torch's generator."""
        fill_normal(self.weights, self.init_spread)
        for part in self._maps():
            part.reset_parameters()

    def forward(self, x: Any) -> Tensor:
        return over_rows(self._logits, as_tensor(x))

    def _logits(self, x: Tensor) -> Tensor:
        measured = self.measure(x)
        return self.head(measured, self.shots) if isinstance(self.head, LogHead) else self.head(measured)

    def measure(self, x: Any) -> Tensor:
        """What the readout measures, shape `(..., n_outputs)`."""
        inputs = self.circuit_inputs(x)
        measured = self._run(self.layer(), inputs)
        return measured if measured.ndim == inputs.ndim else measured[..., None]

    def circuit_inputs(self, x: Any) -> Tensor:
        """What `qnode` takes as `inputs` for these features: they themselves, or the trained angles."""
        x = self._rows(x)
        return x if self.encoder is None else self.encoder(x)

    def penalty(self) -> Tensor:
        """The squared weights of `encoder` and `head`, for weight decay. Angles and biases are free.

        A dressed encoder's count `n_features` times, and the scale of a class is measured from 1.
        """
        first, *others = (part.penalty() for part in self._maps())
        return sum(others, first)

    def explain(self) -> str:
        """Say how the circuit runs and why."""
        return self.layer().explain(self._example())

    def draw(self, **options: Any) -> str:
        """The circuit as text. `options` go to `qml.draw`."""
        return super().draw(**{"decimals": None, **options})

    def extra_repr(self) -> str:
        parts = [getattr(part, "__name__", part) for part in (self.encoding, self.ansatz, self.readout)]
        return f"{', '.join(map(str, parts))}, n_qubits={self.n_qubits}, n_layers={self.n_layers}"

    def _circuit(self, n_features: int) -> tuple[Any, int]:
        parts = self.encoding, self.ansatz, self.readout
        return variational_circuit(*parts, self.n_qubits, self.n_measured), self.n_qubits

    def _example(self) -> Tensor:
        return self.circuit_inputs(self.weights.new_ones(self.n_features)).detach()

    def _maps(self) -> list[Affine]:
        return [self.head] if self.encoder is None else [self.encoder, self.head]

    def _checked_qubits(self, n_qubits: int | None, copies: int | None, n_measured: int | None) -> int:
        takes, width = as_encoding(self.encoding).takes, self.n_features
        needed = {"amplitudes": amplitude_qubits(width), "angles": width}.get(takes, 1)
        if copies is not None and takes not in ("amplitudes", "angles"):
            raise ValueError('`copies` is for the "amplitude", "angle" and "iqp" encodings. Set `n_qubits`.')
        needed *= 1 if copies is None else whole("copies", copies)
        if n_qubits is None:
            usual = {"trained": _free_width(width, self.n_classes), "features": width}.get(takes, needed)
            measured = 1 if n_measured is None else whole("n_measured", n_measured)
            n_qubits = max(usual, measured, as_readout(self.readout).fewest_wires(self.n_classes))
        elif whole("n_qubits", n_qubits) < needed:
            raise ValueError(
                f"The {self.encoding!r} encoding needs {needed} qubits for {width} features"
                f"{f' in {copies} copies' if copies else ''}, but `n_qubits` is {n_qubits}. "
                'Use more qubits, or `encoding="dressed"`, which takes any width.'
            )
        state_fits(n_qubits)
        return int(n_qubits)

    def _checked_measured(self, n_measured: int | None) -> int:
        readout = as_readout(self.readout)
        fewest = readout.fewest_wires(self.n_classes)
        if fewest > self.n_qubits:
            raise ValueError(
                f"The {self.readout!r} readout needs {fewest} qubits for {self.n_classes} classes, but "
                f'`n_qubits` is {self.n_qubits}. Use more qubits, or `readout="probs-linear"`.'
            )
        if n_measured is None:
            return self.n_qubits if readout.head == "linear" else fewest
        most = fewest if readout.head == "direct" else self.n_qubits
        if not fewest <= whole("n_measured", n_measured) <= most:
            raise ValueError(
                f"`n_measured` must be from {fewest} to {most} for this readout, {self.n_classes} classes "
                f"and {self.n_qubits} qubits, but is {n_measured}."
            )
        return int(n_measured)

    def _encoder(self) -> Affine | None:
        encoding, n_angles = as_encoding(self.encoding), 2 * self.n_qubits
        if encoding.reuploads:
            return ScaledAngles(self.n_features, n_angles, len(self.weights))
        return DressedAngles(self.n_features, n_angles) if encoding.takes == "trained" else None

    def _head(self) -> Affine:
        readout = as_readout(self.readout)
        if readout.head != "linear":
            return (LogHead if readout.head == "log" else DirectHead)(self.n_classes)
        n_outputs = readout.n_outputs(measured_wires(self.ansatz, self.n_qubits, self.n_measured))
        fits_in_memory(f"A head for {n_outputs:,} measurements", 32 * n_outputs * self.n_classes)
        # Probabilities share a total of 1, so the more there are, the smaller each is.
        gain = math.sqrt(n_outputs) if readout.measure is probabilities else 1.0
        return LinearHead(n_outputs, self.n_classes, gain)


def _free_width(n_features: int, n_classes: int) -> int:
    """Qubits for an encoding that takes any width: 4 to 6 by the features, and up to 10 for many classes."""
    return max(4, min(n_features, 6), min(n_classes, 10))
