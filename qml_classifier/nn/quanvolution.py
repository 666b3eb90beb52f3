"""A convolution whose filters are quantum circuits."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from qml_classifier._checks import choice, whole
from qml_classifier._memory import BYTES_PER_GATE, fits_in_memory
from qml_classifier.circuits.ansatzes import ANSATZES, Layer
from qml_classifier.circuits.encodings import angle
from qml_classifier.nn.layer import QuantumLayer
from qml_classifier.nn.tensors import as_tensor

Size = int | Sequence[int]


class Quanvolution(nn.Module):
    r"""Slides a circuit with one qubit for each pixel of a window over images, as `nn.Conv2d` slides a filter.

    For each input channel in turn, the circuit applies $R_Y(\pi x)$ for every pixel, in reading order, and then
    `n_layers` of the ansatz. Each qubit's $\langle Z \rangle$ is an output channel, and further circuits with
    weights of their own give further channels. Pixels belong in [0, 1]: the rotation has period 2.

    Images `(batch, in_channels, height, width)` give `(batch, out_channels, height', width')` in [-1, 1], with
    the sizes of `nn.Conv2d`. The batch axis may be left out. `requires_grad_(False)` fixes the random filters.

    Args:
        in_channels, out_channels, kernel_size, stride, padding: As for `nn.Conv2d`. Padding is with zeros.
        ansatz: The name of an ansatz of `VariationalModel`.
        n_layers: Its layers after each input channel. Angles start uniform on [0, 2π).
        backend, diff_method, shots: As for `QuantumLayer`.

    Attributes:
        filters: A `QuantumLayer` for each circuit. Its `weights` have shape `(in_channels, n_layers, ...)`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size = 2,
        stride: Size = 1,
        padding: Size = 0,
        *,
        ansatz: str = "brick-wall",
        n_layers: int = 2,
        backend: Any = None,
        diff_method: str = "best",
        shots: int | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = whole("in_channels", in_channels)
        self.out_channels = whole("out_channels", out_channels)
        self.kernel_size, self.stride = _pair("kernel_size", kernel_size, 1), _pair("stride", stride, 1)
        self.padding = _pair("padding", padding, 0)
        n_qubits, named = math.prod(self.kernel_size), ANSATZES[choice("ansatz", ansatz, ANSATZES)]
        fits_in_memory(f"A window of {n_qubits} pixels, a qubit each,", torch.complex128.itemsize, n_qubits)
        shape = (self.in_channels, whole("n_layers", n_layers), *named.shape(n_qubits))
        n_angles = math.prod(shape) * math.ceil(out_channels / n_qubits)
        fits_in_memory(f"A layer of {n_angles:,} angles", n_angles * BYTES_PER_GATE)
        device = qml.device("default.qubit", wires=n_qubits, seed=None)
        self.filters = nn.ModuleList(
            QuantumLayer(
                qml.QNode(_filter(named.layer, n_qubits, min(out_channels - first, n_qubits)), device),
                {"weights": shape},
                backend=backend,
                diff_method=diff_method,
                shots=shots,
            )
            for first in range(0, out_channels, n_qubits)
        )

    def forward(self, images: Any) -> Tensor:
        images = as_tensor(images)
        if images.ndim not in (3, 4) or images.shape[-3] != self.in_channels:
            raise ValueError(
                f"Expected images of shape (batch, {self.in_channels}, height, width), but got "
                f"{tuple(images.shape)}. Channels come before height and width, as in `images[:, None]`."
            )
        if not images.is_floating_point():
            raise TypeError(
                f"Pixels must be floats from 0 to 1, but are {images.dtype}. Divide bytes by 255."
            )
        (height, width), (down, across), (above, beside) = self.kernel_size, self.stride, self.padding
        padded = pad(math.pi * images, (beside, beside, above, above))
        if padded.shape[-2] < height or padded.shape[-1] < width:
            raise ValueError(
                f"A window of {self.kernel_size} does not fit images of {tuple(images.shape[-2:])}."
            )
        # (..., channels, height', width', height, width), and then a row for each window.
        windows = padded.unfold(-2, height, down).unfold(-2, width, across).movedim(-5, -3).flatten(-3)
        outputs = [layer(windows) for layer in self.filters]
        columns = [each if each.ndim == windows.ndim else each[..., None] for each in outputs]
        return torch.cat(columns, -1).movedim(-1, -3).contiguous()

    def extra_repr(self) -> str:
        sizes = f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
        return f"{self.in_channels}, {self.out_channels}, {sizes}"


def _filter(layer: Layer, n_qubits: int, n_measured: int) -> Callable[..., Any]:
    wires = list(range(n_qubits))

    def window(inputs: Any, weights: Any) -> Any:
        for pixels, layers in zip(inputs.reshape(-1, n_qubits), weights, strict=True):
            angle(pixels, wires)
            for index, angles in enumerate(layers):
                layer(angles, wires, index)
        return [qml.expval(qml.Z(wire)) for wire in wires[:n_measured]]

    return window


def _pair(name: str, size: Size, minimum: int) -> tuple[int, int]:
    first, second = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    return whole(name, first, minimum), whole(name, second, minimum)
