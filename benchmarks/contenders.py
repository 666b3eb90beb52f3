"""Who is timed, and with which settings.

A peer's settings are the fastest that we found. Where two were close, both are listed,
and the runner keeps the faster. Thread counts stay at their defaults, since fewer brought no clear gain.
That holds on an idle machine only: when cores are shared, OpenMP slows the torch peers several times over.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.workloads import Workload

ROOT = Path(__file__).resolve().parents[1]
OUR_PYTHON = Path(sys.executable)
PEER_PYTHON = ROOT / ".venv-peers" / "bin" / "python"
TENSORCIRCUIT_PYTHON = ROOT / ".venv-tensorcircuit" / "bin" / "python"
QULACS_PYTHON = ROOT / ".venv-qulacs" / "bin" / "python"
BACKENDS = ("lightning.qubit", "fused")

Settings = dict[str, Any]

# Up to this width a JAX peer compiles quickly enough to try several settings.
_NARROW = 8


@dataclass(frozen=True)
class Contender:
    name: str
    simulator: str  # A module of `benchmarks.simulators`.
    settings: Callable[[Workload], list[Settings]]  # The arguments to try for its `build`.
    hopeless: Callable[[Workload], bool] = lambda workload: False  # Slow to run, and far from the fastest.
    python: Path = PEER_PYTHON


def ours(backend: str, diff_method: str = "best") -> Contender:
    settings = {"backend": backend, "diff_method": diff_method}
    return Contender(f"ours, {backend}", "ours", lambda _: [settings], python=OUR_PYTHON)


def _stock(device: str, diff_method: str, **options: Any) -> Settings:
    return {"device": device, "diff_method": diff_method, **options}


def _lightning(workload: Workload) -> list[Settings]:
    # A device VJP sweeps once for all outputs but runs the circuit twice, which pays only when sweeps are
    # dear. Rot is slower here, because the adjoint method decomposes it again for each row.
    device_vjp = len(workload.measured) > 1 and workload.n_qubits > _NARROW
    return [_stock("lightning.qubit", "adjoint", device_vjp=device_vjp)]


def _default_jax(workload: Workload) -> list[Settings]:
    ways = (False, True) if workload.n_qubits <= _NARROW else (False,)
    return [{"rot": True, "vmap": vmap} for vmap in ways]


def _tensorcircuit(workload: Workload) -> list[Settings]:
    # The default, greedy, contraction order wins on narrow circuits. On wider ones it is far slower than
    # merging neighbouring gates and applying them in order, which is what "plain-experimental" does.
    if workload.n_qubits <= _NARROW:
        return [{"contractor": "greedy", "preprocessing": merge} for merge in (False, True)]
    return [{"contractor": "plain-experimental"}]


def _too_wide_for_backprop(workload: Workload) -> bool:
    return workload.n_qubits >= 16


def _by_name(*contenders: Contender) -> dict[str, Contender]:
    return {contender.name: contender for contender in contenders}


PEERS = _by_name(
    Contender("lightning", "pennylane_torch", _lightning),
    Contender(
        "default-torch",
        "pennylane_torch",
        lambda _: [_stock("default.qubit", "backprop", rot=True)],
        hopeless=_too_wide_for_backprop,
    ),
    Contender("default-jax", "pennylane_jax", _default_jax, hopeless=_too_wide_for_backprop),
    Contender("tensorcircuit", "tensorcircuit_jax", _tensorcircuit, python=TENSORCIRCUIT_PYTHON),
    Contender(
        "qulacs", "qulacs_backprop", lambda _: [{}], hopeless=lambda w: w.n_qubits >= 20, python=QULACS_PYTHON
    ),
)

SHIFT_PEERS = _by_name(
    Contender(
        "lightning",
        "pennylane_torch",
        lambda _: [_stock("lightning.qubit", "parameter-shift", rot=True)],
        hopeless=lambda w: w.rows > 16,
    ),
    Contender(
        "default-torch", "pennylane_torch", lambda _: [_stock("default.qubit", "parameter-shift", rot=True)]
    ),
)
