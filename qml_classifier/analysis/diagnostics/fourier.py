"""The frequencies with which a circuit's outputs can depend on one feature."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.signal import get_window
from torch import Tensor

from qml_classifier._checks import flag, whole
from qml_classifier._memory import fits_in_memory
from qml_classifier._text import counted
from qml_classifier.analysis.diagnostics.batch import Batch
from qml_classifier.analysis.diagnostics.result import NotApplicable, Result
from qml_classifier.analysis.diagnostics.subject import (
    Subject,
    is_part,
    of_circuit,
    require_one_state,
    subject_of,
)
from qml_classifier.circuits.ansatzes import strongly_entangling
from qml_classifier.circuits.kernels import kernel_encoding, qubits_for
from qml_classifier.nn.maps import ScaledAngles
from qml_classifier.nn.plain import plain_circuit
from qml_classifier.nn.variational import VariationalModel

_PERIODS = (math.tau, 2 * math.tau)  # A controlled rotation has half the frequency.
_WINDOW = 8 * math.tau
_MOST_POINTS = 2**13
_MOST_OUTPUTS = 32
_EXACT, _LEAKAGE = 1e-9, 1e-3
"""Below these shares of the largest amplitude lie rounding errors, and what a window spreads about."""
_BLOCK_LAYERS = 2

Curves = Callable[[NDArray], NDArray]
"""From values of the feature to outputs of shape `(samples, values, outputs)`."""


@dataclass(frozen=True, eq=False)
class FourierSpectrum(Result):
    r"""The `frequencies` $\omega \ge 0$ that occur, and the root mean square of each $|c_\omega|$ in `amplitudes`.

    Attributes:
        variable: What the outputs are a function of, in words.
        period: Of the outputs. If None they have none of 2π or 4π, and the spectrum is that of a window 16π
            wide: it has a resolution of about 0.5, and ends at a thousandth of the largest amplitude.
    """

    variable: str
    period: float | None
    frequencies: NDArray
    amplitudes: NDArray

    def __str__(self) -> str:
        start, top = f"Fourier spectrum in {self.variable}:", self.frequencies.max(initial=0)
        if not top:
            return f"{start} the outputs do not depend on it."
        if self.period is None:
            return f"{start} not whole numbers, and negligible above a frequency of {top:.1f}."
        return f"{start} {len(self.frequencies)} of the frequencies from 0 to {top:g} occur."

    def _draw(self, ax: Axes) -> None:
        if self.period is None:
            ax.plot(self.frequencies, self.amplitudes)
        else:
            ax.bar(self.frequencies, self.amplitudes, 0.6 * math.tau / self.period)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(xlabel=f"Frequency in {self.variable}", ylabel="Root mean square of the coefficient")
        ax.set_yscale("log" if len(self.amplitudes) and np.ptp(np.log10(self.amplitudes)) > 2 else "linear")


def fourier_spectrum(
    subject: Any,
    X: Any = None,
    *,
    feature: int = 0,
    n_qubits: int | None = None,
    n_features: int | None = None,
    uploads: int | None = None,
    random_weights: bool = True,
    samples: int = 16,
    seed: int = 0,
    backend: str | None = None,
) -> FourierSpectrum:
    r"""The $c_\omega$ of $f(x) = \sum_\omega c_\omega e^{i \omega x}$ (Schuld, Sweke and Meyer, 2021).

    One input $x$ varies, while the others and the weights are drawn `samples` times. $f$ is each output or,
    for a fidelity kernel, the fidelity with a random state.

    Args:
        subject: A model or layer, or an encoding by name or as a function `(inputs, wires)`. An encoding is
            applied `uploads` times (by default once) between blocks of two strongly entangling layers, on
            `n_qubits` with `n_features`, and Z of the first qubit is measured.
        feature: The position of $x$ among the QNode's inputs. With "reuploading", among the standardised
            features, which the model's own scales turn into angles.
        random_weights: If false, the subject's own.
    """
    given = {"n_qubits": n_qubits, "n_features": n_features, "uploads": uploads}
    design = {name: whole(name, value) for name, value in given.items() if value is not None}
    if design and not is_part(subject):
        raise ValueError(
            f"`{next(iter(design))}` is for an encoding. A {type(subject).__name__} has its circuit."
        )
    batch = Batch(
        _between_blocks(subject, X, **design) if is_part(subject) else subject_of(subject, X, {}),
        seed,
        backend,
    )
    if any(
        isinstance(op, qml.StatePrep) and qml.math.requires_grad(op.data[0]) for op in batch.tape.operations
    ):
        raise NotApplicable(
            "The features are amplitudes, not angles, so the outputs are no Fourier series in them."
        )
    table = batch.table(whole("samples", samples), random_weights=flag("random_weights", random_weights))
    variable, direction = _direction(batch, whole("feature", feature, 0))

    n_outputs = batch.outputs(table[:1]).shape[1]
    if n_outputs <= _MOST_OUTPUTS:
        mixing = torch.eye(n_outputs, dtype=torch.float64)
    else:  # Random sums keep every frequency and, in expectation, its mean square.
        mixing = torch.from_numpy(batch.random.normal(0, n_outputs**-0.5, (n_outputs, _MOST_OUTPUTS)))

    def curves(values: NDArray) -> NDArray:
        fits_in_memory(
            f"Holding {samples:,} curves", 16 * samples * len(values) * (table.shape[1] + _MOST_OUTPUTS)
        )
        rows = (table[:, None] + torch.from_numpy(values)[:, None] * direction).flatten(0, 1)
        outputs = torch.cat([batch.outputs(block) @ mixing for block in batch.blocks(rows)])
        return outputs.unflatten(0, (samples, -1)).numpy()

    probes = batch.random.uniform(0, math.tau, 2)
    probed = curves(probes)
    period = next((each for each in _PERIODS if _agree(curves(probes + each), probed)), None)
    frequencies, coefficients = (
        _windowed(curves) if period is None else _periodic(curves, period, probes, probed)
    )
    amplitudes = _root_mean_square(coefficients)
    kept = amplitudes > max(_EXACT * amplitudes.max(), _EXACT**1.5)
    if period is None:
        kept = frequencies <= frequencies[amplitudes > _LEAKAGE * amplitudes.max()].max()
    return FourierSpectrum(variable, period, frequencies[kept], amplitudes[kept])


def _direction(batch: Batch, feature: int) -> tuple[str, Tensor]:
    """What a table's row gains for each unit of the feature. Where it starts changes only phases."""
    module = batch.subject.module
    direction = torch.zeros(batch.n_inputs + batch.n_weights, dtype=torch.float64)
    scales = isinstance(module, VariationalModel) and isinstance(module.encoder, ScaledAngles)
    width, noun = (module.n_features, "feature") if scales else (batch.n_inputs, "input")
    if feature >= width:
        raise ValueError(
            f"`feature` is {feature}, but the circuit has {counted(width, noun)}, counted from 0."
        )
    if scales:
        features = torch.zeros(2, width, dtype=torch.float64)
        features[1, feature] = 1
        direction[: batch.n_inputs] = module.circuit_inputs(features).detach().diff(dim=0)
    else:
        direction[feature] = 1
    return f"{noun} {feature}", direction


def _periodic(curves: Curves, period: float, probes: NDArray, probed: NDArray) -> tuple[NDArray, NDArray]:
    """Refine the grid until the series is right between its points too, so that nothing is aliased."""
    n_points = 9
    while n_points < _MOST_POINTS:
        frequencies, coefficients = _transform(curves(np.arange(n_points) * period / n_points), period)
        waves = np.exp(1j * np.outer(probes, frequencies)) * np.where(frequencies, 2, 1)
        if _agree((waves @ coefficients).real, probed):
            return frequencies, coefficients
        n_points = 2 * n_points - 1
    raise _too_fine(period)


def _windowed(curves: Curves) -> tuple[NDArray, NDArray]:
    n_points = 128
    while n_points <= _MOST_POINTS:
        window = get_window("blackmanharris", n_points)[:, None]
        values = curves((np.arange(n_points) / n_points - 0.5) * _WINDOW)
        frequencies, coefficients = _transform(values * window / window.mean(), _WINDOW)
        amplitudes = _root_mean_square(coefficients)
        if amplitudes[len(amplitudes) * 3 // 4 :].max() <= _LEAKAGE * amplitudes.max():
            return frequencies, coefficients
        n_points *= 2
    raise _too_fine(_WINDOW)


def _transform(values: NDArray, span: float) -> tuple[NDArray, NDArray]:
    coefficients = np.fft.rfft(values, axis=1, norm="forward")
    return np.arange(coefficients.shape[1]) * (math.tau / span), coefficients


def _root_mean_square(coefficients: NDArray) -> NDArray:
    return np.sqrt(np.square(np.abs(coefficients)).mean(axis=(0, 2)))


def _agree(left: NDArray, right: NDArray) -> bool:
    return bool(np.abs(left - right).max() <= _EXACT * max(np.abs(right).max(), _LEAKAGE))


def _too_fine(span: float) -> NotApplicable:
    return NotApplicable(
        f"The spectrum does not end below a frequency of {_MOST_POINTS * math.pi / span / 2:,.0f}. "
        "The circuit's angles may not be linear in this input."
    )


def _between_blocks(
    name: Any, X: Any, n_qubits: int | None = None, n_features: int | None = None, uploads: int = 1
) -> Subject:
    if name in ("dressed", "reuploading"):
        raise ValueError(
            f'{name!r} has trained scales, so pass a model. Without them it is "angle", with `uploads`.'
        )
    encoding = kernel_encoding(name)
    if n_features is None and X is not None:
        n_features = np.shape(X)[1]
    if n_qubits is None:
        n_qubits = qubits_for(encoding, n_features or 1)
    width = n_features or max(n_qubits - qubits_for(encoding, 0) * (encoding.takes == "angles"), 1)
    wires = list(range(n_qubits))

    def circuit(inputs: Any, weights: Any) -> Any:
        for upload, block in enumerate(weights):
            if upload:
                encoding.gates(inputs, wires)
            for index, layer in enumerate(block):
                strongly_entangling(layer, wires, index)
        return qml.expval(qml.Z(0))

    require_one_state(n_qubits)
    fits_in_memory(f"Holding {uploads:,} uploads", 2**15 * uploads * n_qubits)
    weights = {"weights": torch.zeros(uploads + 1, _BLOCK_LAYERS, n_qubits, 3)}
    return of_circuit(plain_circuit(circuit, n_qubits, weights, width), X)
