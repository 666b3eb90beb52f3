"""A training step of `QuantumLayer` against `TorchLayer` on the same QNode, mostly on circuits that are not cached."""

import functools
import logging
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

import qml_classifier as qc
from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

MAX_SLOWDOWN = 1.2
SIZES = ((2, 1), (4, 64), (7, 128))
"""Qubits and rows."""
LAYER_COUNT = 2
NOISE_MODEL = qml.NoiseModel({qml.noise.op_eq(qml.CNOT): qml.noise.partial_wires(qml.RY, 0.1)})
_logger = logging.getLogger(__name__)


def embed_angles(inputs: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires)


def measure_midway(inputs: Tensor, wires: range, postselect: int | None = None) -> None:
    qml.AngleEmbedding(inputs, wires)
    qml.cond(qml.measure(0, postselect=postselect), qml.RY)(0.5, 1)


def prepare_complex_state(inputs: Tensor, wires: range) -> None:
    state = torch.exp(1j * inputs[..., :2]) / 2**0.5
    qml.StatePrep(state, [0])


def add_channel(inputs: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires)
    qml.DepolarizingChannel(0.05, 0)


def log_and_embed(inputs: Tensor, wires: range) -> None:
    _logger.debug("Building a tape.")
    qml.AngleEmbedding(inputs, wires)


def embed_through_numpy(inputs: Tensor, wires: range) -> None:
    qml.AngleEmbedding(np.sin(inputs.numpy()), wires)


def index_batch_axis(inputs: Tensor, wires: range) -> None:
    for wire in wires:
        qml.RY(inputs[:, wire], wire)
    qml.DepolarizingChannel(0.05, 0)


def rotate_twice(inputs: Tensor, wires: range) -> None:
    qml.AngleEmbedding(inputs, wires)
    qml.RX(inputs[..., 0], 1)
    qml.RX(inputs[..., 1], 1)


def build_qnode(
    qubit_count: int,
    encode: Callable[[Tensor, range], None] = embed_angles,
    device: str = "default.qubit",
    transform_device: Callable[[Any], Any] = lambda device: device,
    transform: Callable[[Any], Any] = lambda qnode: qnode,
    **settings: Any,
) -> Any:
    wires = range(qubit_count)

    def circuit(inputs: Tensor, weights: Tensor) -> list[Any]:
        encode(inputs, wires)
        qml.StronglyEntanglingLayers(weights, wires)
        return [qml.expval(qml.Z(wire)) for wire in wires]

    spare_wires = encode is not embed_angles and device != "default.mixed"
    return transform(
        qml.QNode(circuit, transform_device(qml.device(device, wires=qubit_count + spare_wires)), **settings)
    )


def extrapolate(qnode: Any) -> Any:
    return qml.noise.mitigate_with_zne(qnode, [1, 3], qml.noise.fold_global, qml.noise.richardson_extrapolate)


add_noise = functools.partial(qml.add_noise, noise_model=NOISE_MODEL)
CASES: dict[str, dict[str, Any]] = {
    "Mid-circuit measurement": {"encode": measure_midway},
    "The same on lightning.qubit": {"encode": measure_midway, "device": "lightning.qubit"},
    "Postselection": {"encode": functools.partial(measure_midway, postselect=0)},
    "`add_noise` on a default.mixed QNode": {"device": "default.mixed", "transform": add_noise},
    "`add_noise` on default.qubit": {"transform_device": add_noise},
    "`add_noise` on lightning.qubit": {"device": "lightning.qubit", "transform_device": add_noise},
    "Complex `StatePrep`": {"encode": prepare_complex_state},
    "A channel": {"encode": add_channel, "device": "default.mixed"},
    "The same with `inputs[:, i]`": {"encode": index_batch_axis, "device": "default.mixed"},
    "Zero-noise extrapolation": {"transform": extrapolate},
    "`merge_rotations`": {"encode": rotate_twice, "transform": qml.transforms.merge_rotations},
    "Shots on default.mixed": {"device": "default.mixed", "shots": 1000},
    "Hadamard gradient": {"diff_method": "direct-hadamard"},
    "An unguarded value": {"encode": log_and_embed},
    "NumPy on the inputs": {"encode": embed_through_numpy},
}


def time_steps(layers: list[torch.nn.Module], inputs: Tensor, seconds: float) -> list[float]:
    """The median step of each layer. They take turns, so that a drift of the machine affects both."""
    times: list[list[float]] = [[] for _ in layers]
    deadline = perf_counter() + seconds
    while len(times[0]) < 3 or perf_counter() < deadline:
        for layer, own in zip(layers, times, strict=True):
            start = perf_counter()
            layer(inputs).square().mean().backward()
            own.append(perf_counter() - start)
    return [median(own[1:]) for own in times]


def compare_layers(settings: dict[str, Any], qubit_count: int, row_count: int, seconds: float) -> str:
    if settings.get("device") == "default.mixed":
        qubit_count = min(qubit_count, 5)
    shapes = {"weights": (LAYER_COUNT, qubit_count, 3)}
    ours, stock = (
        cls(build_qnode(qubit_count, **settings), shapes) for cls in (qc.QuantumLayer, qml.qnn.TorchLayer)
    )
    ours.load_state_dict(stock.state_dict())
    inputs = torch.rand(row_count, qubit_count, generator=torch.Generator().manual_seed(0))
    try:
        expected = stock(inputs)
        expected.sum().backward()
    except (IndexError, NotImplementedError, RuntimeError, TypeError, ValueError):
        return "`TorchLayer` fails"
    if not torch.allclose(ours(inputs), expected, atol=0.25 if "shots" in settings else 1e-4):
        return "**RESULTS DIFFER**"
    our_seconds, stock_seconds = time_steps([ours, stock], inputs, seconds)
    ratio = our_seconds / stock_seconds
    return f"{report.number(1e3 * our_seconds)} ms, {ratio:.2f}" + f" (MISSES {MAX_SLOWDOWN})" * (
        ratio > MAX_SLOWDOWN
    )


def run(runner: Runner, selection: Selection) -> Report:
    sizes = SIZES[:2] if runner.quick else SIZES
    lines = [
        [name, *(compare_layers(settings, *size, runner.seconds) for size in sizes)]
        for name, settings in CASES.items()
    ]
    header = ["", *(f"{qubit_count} qubits, batch of {row_count}" for qubit_count, row_count in sizes)]
    return Report(
        {}, [report.table("A step of `QuantumLayer`, and its time over that of `TorchLayer`", header, lines)]
    )
