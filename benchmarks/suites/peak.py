"""The share of this CPU's measured multiply-add peak that a whole fused step reaches."""

from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numba
import numpy as np
import pennylane as qml
import torch

from benchmarks import report
from benchmarks.contenders import ours
from benchmarks.runner import Runner
from benchmarks.simulators._pennylane import quantum_function
from benchmarks.suites import Report, Selection
from benchmarks.worker import Measurement
from benchmarks.workloads import Workload
from qml_classifier.engine.circuit import Circuit
from qml_classifier.engine.fused import layout
from qml_classifier.engine.fused.planner import make_plan
from qml_classifier.engine.fused.steps import to_steps
from qml_classifier.engine.fused.vector import load, store

LANES, CHAINS, ROUNDS, TARGET = layout.VECTOR_BYTES // 4, 12, 20_000_000, 0.5

# Vector multiplications and multiply-adds for one entry of an op: forwards, undone twice, and for its sums.
PRODUCTS = {
    layout.TURN: 3 * 16 + 12,
    **dict.fromkeys((layout.TURN_X, layout.TURN_Y, layout.TURN_Z), 3 * 8 + 4),
    layout.PAIR: 4 * 64,
    layout.PHASE: 3 * 4 + 2,
    **dict.fromkeys((layout.TRIPLE_X, layout.TRIPLE_Y), 3 * 64 + 48),
}


def _products(op: np.void) -> int:
    if op["code"] == layout.DIAGONAL:  # Each further tree is one more complex product each way.
        return PRODUCTS[layout.PHASE] + 2 * 4 * (int(op["size"]) - 2)
    return PRODUCTS.get(op["code"], 0)


@numba.njit(nogil=True)
def _spin(memory: np.ndarray) -> None:
    """Enough independent chains of multiply-adds, all in registers, to fill the pipelines."""
    a, b, c, d = load(memory, 0), load(memory, 1), load(memory, 2), load(memory, 3)
    e, f, g, h = load(memory, 4), load(memory, 5), load(memory, 6), load(memory, 7)
    i, j, k, m = load(memory, 8), load(memory, 9), load(memory, 10), load(memory, 11)
    x, y = load(memory, 12), load(memory, 13)
    for _ in range(ROUNDS):
        a, b, c, d, e, f = a * x + y, b * x + y, c * x + y, d * x + y, e * x + y, f * x + y
        g, h, i, j, k, m = g * x + y, h * x + y, i * x + y, j * x + y, k * x + y, m * x + y
    store(memory, 0, a + b + c + d + e + f + g + h + i + j + k + m)


def peak_per_second(n_threads: int) -> float:
    memories, seconds = np.full((n_threads, (CHAINS + 2) * LANES), 0.5, np.float32), []
    with ThreadPoolExecutor(n_threads) as pool:
        for _ in range(8):
            start = perf_counter()
            list(pool.map(_spin, memories))
            seconds.append(perf_counter() - start)
    return n_threads * CHAINS * ROUNDS / min(seconds)


def products_in_a_step(workload: Workload) -> int:
    """Only those that the gates need: none for dropped gates, measurements or simulating twice."""
    qnode = qml.QNode(quantum_function(workload), qml.device("default.qubit"))
    circuit = Circuit(qnode, {"weights": (workload.n_weights,)}, "fused", "best", None)
    program = circuit.route((workload.n_features,), torch.empty(0)).program
    plan, _ = make_plan(program, to_steps(program), 0, np.dtype(np.float32))
    per_tile = sum(
        int(at["n_blocks"] >> int(op["mask"]).bit_count()) * int(op["count"]) * _products(op)
        for at in plan.passes
        for op in plan.ops[at["first_op"] : at["end_op"]]
    )
    return per_tile * workload.rows // LANES


def run(runner: Runner, selection: Selection) -> Report:
    workloads, fused = selection.workloads_or(["mnist10"]), ours("fused")
    results, peak, lines = runner.run(workloads, [fused]), peak_per_second(torch.get_num_threads()), []
    for workload in workloads:
        if isinstance(cell := results[workload.name][fused.name], Measurement):
            products = products_in_a_step(workload)
            figures = products / 1e6, 1e3 * cell.step_seconds, peak / 1e9
            share = f"{products / cell.step_seconds / peak:.0%} (aim {TARGET:.0%})"
            lines.append([workload.name, *map(report.number, figures), share])
    header = ["", "Millions in a step", "Step, ms", "Peak, billions a second", "Share of the peak"]
    return Report(results, [report.table(f"{LANES}-wide multiply-adds", header, lines)])
