"""Each diagnostic at 8 qubits with its default sample size, tracing included."""

from collections.abc import Callable
from time import perf_counter, process_time
from typing import Any

import qml_classifier as qc
from benchmarks import report
from benchmarks.runner import Runner
from benchmarks.suites import Report, Selection

QUBITS, TARGET_SECONDS = 8, 10
PRESETS = ("dressed", "reuploading", "iqp", "qcnn")


def calls(model: Any, X: Any, y: Any, backend: str) -> dict[str, Callable[[], Any]]:
    dx, ansatz = qc.diagnostics, model[-1].ansatz
    return {
        "circuit_size": lambda: dx.circuit_size(model),
        "design_slips": lambda: dx.design_slips(model, backend=backend),
        "gradient_variance, the model": lambda: dx.gradient_variance(model, backend=backend),
        "gradient_variance, 12 sizes of its ansatz": lambda: dx.gradient_variance(ansatz, backend=backend),
        "expressibility": lambda: dx.expressibility(model, backend=backend),
        "entanglement": lambda: dx.entanglement(model, backend=backend),
        "effective_dimension": lambda: dx.effective_dimension(model, backend=backend),
        "fourier_spectrum": lambda: dx.fourier_spectrum(model, backend=backend),
        "kernel_alignment": lambda: dx.kernel_alignment(model, X, y, backend=backend),
    }


def run(runner: Runner, selection: Selection) -> Report:
    X, y = qc.load_dataset("digits")
    presets, tables = PRESETS[:1] if runner.quick else PRESETS, []
    models = [
        qc.make_classifier(name, n_qubits=QUBITS, epochs=1, random_state=0).fit(X, y) for name in presets
    ]
    for backend in selection.backends:
        # `fused` compiles once on a machine.
        qc.diagnostics.design_slips("basic", n_qubits=2, backend=backend)
        lines: dict[str, list[str]] = {}
        slowest = 0.0
        for model in models:
            for name, call in calls(model, X, y, backend).items():
                wall, cpu = perf_counter(), process_time()
                call()
                wall, cpu = perf_counter() - wall, process_time() - cpu
                lines.setdefault(name, [name]).append(f"{report.number(wall)} ({report.number(cpu)})")
                slowest = max(slowest, wall)
        verdict = f"{'meets' if slowest < TARGET_SECONDS else 'MISSES'} {TARGET_SECONDS} s"
        title = f"Diagnostics on {QUBITS} qubits with {backend}, s (CPU s): {verdict}"
        tables.append(report.table(title, ["", *presets], list(lines.values())))
    return Report({}, tables)
