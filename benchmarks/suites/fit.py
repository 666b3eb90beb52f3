"""A whole `fit` of the default variational model, against PennyLane with JAX.

Both start from the same weights and take the same batches at the same rates, so only float32 rounding parts them.
"""

from typing import Any

import numpy as np

import qml_classifier as qc
from benchmarks import compare, report
from benchmarks.contenders import OUR_PYTHON, Contender
from benchmarks.fits import Fit
from benchmarks.runner import Results, Row, Runner
from benchmarks.suites import Report, Selection

DATASETS = ("iris", "breast-cancer", "digits")
TARGET, BATCH = 20, 64
PEERS = [
    Contender("default-jax, vmap", "pennylane_jax_fit", lambda _: [{"vmap": True}]),
    # PennyLane's own broadcasting is level with vmap up to 6 qubits. On 10 its fits took over half as long again.
    Contender(
        "default-jax, broadcast",
        "pennylane_jax_fit",
        lambda _: [{"vmap": False}],
        hopeless=lambda fit: fit.start["weights"].shape[1] > 6,
    ),
]


class Recorder(qc.Callback):
    """Notes the start point, and each step's rows and learning rate."""

    def on_start(self, run: Any) -> None:
        self.start = {name: value.float().numpy() for name, value in run.model.state_dict().items()}
        self.steps: list[tuple[np.ndarray, float]] = []
        group = run.optimizer.param_groups[0]
        run.model.register_forward_pre_hook(lambda _, x: self.steps.append((x[0].numpy(), group["lr"])))


def recorded_fit(dataset: str) -> Fit:
    """The default fit, on whole batches only, because a second batch size would make JAX compile again."""
    X, y = qc.load_dataset(dataset)
    kept = np.random.default_rng(0).permutation(len(y))[: len(y) // BATCH * BATCH]
    X, y, recorder = X[kept].astype(np.float32), y[kept], Recorder()
    model = qc.VariationalClassifier(backend="fused", random_state=0, callbacks=[recorder]).fit(X, y)
    index = {row.tobytes(): k for k, row in enumerate(model.scaler_.transform(X))}
    batches = np.array([[index[row.tobytes()] for row in rows] for rows, _ in recorder.steps])
    name = f"{dataset} ({model.n_qubits_} qubits, {len(batches)} steps)"
    rates = np.array([rate for _, rate in recorder.steps], np.float32)
    return Fit(name, X, y, recorder.start, batches, rates, model.alpha)


def speedup(row: Row, name: str, field: str) -> float | None:
    """The faster peer's fit, with its compile, over one of our times."""
    cells = compare.measured(row)
    peers = [cells[peer.name].first_seconds for peer in PEERS if peer.name in cells]
    return min(peers) / getattr(cells[name], field) if peers and name in cells else None


def run(runner: Runner, selection: Selection) -> Report:
    peers = PEERS[: 1 if runner.quick else None] if "default-jax" in selection.peers else []
    ours = [
        Contender(f"ours, {name}", "ours_fit", lambda _, name=name: [{"backend": name}], python=OUR_PYTHON)
        for name in selection.backends
    ]
    fits: Any = [recorded_fit(name) for name in DATASETS[: 1 if runner.quick else None]]
    results: Results = runner.run(fits, [*peers, *ours])

    def grid(title: str, contenders: list[Contender], cell: Any) -> str:
        lines = [[each.name, *(cell(row, each.name) for row in results.values())] for each in contenders]
        return report.table(title, ["", *results], lines)

    def seconds(field: str) -> Any:
        return lambda row, name: report.show(row[name], lambda cell: report.number(getattr(cell, field)))

    def ratio(field: str) -> Any:
        return lambda row, name: report.against_target(speedup(row, name, field), TARGET)

    def difference(row: Row, name: str) -> str:
        first = next(iter(compare.measured(row).values()), None)
        return report.show(
            row[name], lambda cell: f"{np.abs(np.subtract(cell.gradient, first.gradient)).mean():.1e}"
        )

    tables = [
        grid(
            "First fit in a process, s (with tracing and compiling)", peers + ours, seconds("first_seconds")
        ),
        grid("Later fits, s (JAX reuses its compiled loop)", peers + ours, seconds("step_seconds")),
        grid("Speed-up over a JAX fit with its compile: our first fit", ours, ratio("first_seconds")),
        grid("The same, for our later fits, each of which traces a new model", ours, ratio("step_seconds")),
        grid("Mean difference in the fitted probabilities from the first line's", peers + ours, difference),
    ]
    return Report({}, tables)
