"""Design slips: weights and features that cannot change what a circuit measures."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from torch import Tensor

from qml_classifier._text import counted, printable
from qml_classifier.analysis.diagnostics.batch import Batch, split_off
from qml_classifier.analysis.diagnostics.features import bayes_features, idle_features
from qml_classifier.analysis.diagnostics.result import Result
from qml_classifier.analysis.diagnostics.subject import is_bayesian, subject_of

REASONS = (
    "moves no gate",
    "changes only the global phase",
    "is outside the light cone of the measured qubits",
    "changes the measured qubits only in ways that the measurement cannot see",
)
"""By how far a change gets. One more step, and it would reach the output."""
_DRAWS = 4
_DRAWS_WITHOUT_SLOPE = 32
_ROUNDING = 1e-11
_SHOWN = 6


@dataclass(frozen=True, eq=False)
class DesignSlips(Result):
    """The `weights` and `features` that cannot affect the output, each with the reason. True if there are any."""

    weights: dict[str, str]
    features: dict[str, str]
    n_weights: int
    n_features: int

    def __bool__(self) -> bool:
        return bool(self.weights or self.features)

    def __str__(self) -> str:
        lines = []
        for noun, idle, total in self._kinds():
            if idle:
                lines.append(f"{len(idle):,} of {counted(total, noun)} cannot affect the output:")
            elif total:
                lines.append(f"Every {noun} can affect the output.")
            for reason in dict.fromkeys(idle.values()):
                names = [printable(name) for name in idle if idle[name] == reason]
                more = f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)
                lines.append(f"  {', '.join(names[:_SHOWN])}{more}: {'each ' * (len(names) > 1)}{reason}")
        return "\n".join(lines)

    def _kinds(self) -> list[tuple[str, dict[str, str], int]]:
        return [("weight", self.weights, self.n_weights), ("feature", self.features, self.n_features)]

    def _draw(self, ax: Axes) -> None:
        kinds = [kind for kind in self._kinds() if kind[2]]
        counts = [
            Counter(idle.values()) + Counter({"can affect the output": total - len(idle)})
            for _, idle, total in kinds
        ]
        left = np.zeros(len(kinds))
        for k, reason in enumerate(
            dict.fromkeys(["can affect the output", *self.weights.values(), *self.features.values()])
        ):
            widths = [each[reason] for each in counts]
            colour = f"C{k}" if k else "0.8"
            ax.barh(
                [f"{noun.capitalize()}s" for noun, *_ in kinds], widths, left=left, color=colour, label=reason
            )
            left += widths
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.invert_yaxis()
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(0, -0.1))


def design_slips(
    subject: Any, X: Any = None, *, seed: int = 0, backend: str | None = None, **design: Any
) -> DesignSlips:
    """Find the weights and features on which no output depends, whatever the other weights are.

    The outputs are analytic in the angles, so a derivative that is 0 at a few random points is 0 everywhere.
    Each suspect is then also given other values, which catches bits and branches, and shows how far its change
    gets: to the state's phase, to the state, or to the measured qubits. A fitted model's features are followed
    through its own scaling, projection and trained maps, and named as its table encoder names them.
    """
    if is_bayesian(subject) and not design:
        features, n_features = bayes_features(subject)
        return DesignSlips({}, features, 0, n_features)
    batch = Batch(subject_of(subject, X, design), seed, backend)
    reach, weights = _reach(batch), batch.subject.circuit.weights
    names = [f"{name}{list(at) or ''}" for name, weight in weights.items() for at in np.ndindex(weight.shape)]
    idle = zip(names, reach[batch.n_inputs :], strict=True)
    features, n_features = idle_features(subject, batch, reach[: batch.n_inputs], REASONS)
    return DesignSlips(
        {name: REASONS[k] for name, k in idle if k < len(REASONS)}, features, len(names), n_features
    )


def _reach(batch: Batch) -> NDArray:
    """For each column of a table, its position in `REASONS`, or their number if it reaches the output."""
    table = batch.table(_DRAWS)

    def mixture(outputs: Tensor) -> Tensor:
        return (outputs * torch.from_numpy(batch.random.normal(size=outputs.shape))).sum(1, keepdim=True)

    slopes = batch.gradients(table, mixture).abs().amax((0, 1))
    reach = np.full(table.shape[1], len(REASONS))
    suspects = (slopes <= _ROUNDING).nonzero()[:, 0]
    if not len(suspects):
        return reach
    # Usually one trial clears them all of acting in steps: they change together, and the output stays.
    before = batch.table(_DRAWS_WITHOUT_SLOPE)
    after = before.clone()
    after[:, suspects] = batch.table(len(before))[:, suspects]
    outputs = _outputs(batch, before)
    if _differ(outputs, _outputs(batch, after)).any():
        stepped = [
            _differ(outputs, _outputs(batch, _with(before, after, column))).any() for column in suspects
        ]
        suspects = suspects[~torch.stack(stepped)]
    if len(suspects):
        reach[suspects.numpy()] = _how_far(batch, before, after, suspects)
    return reach


def _how_far(batch: Batch, before: Tensor, after: Tensor, columns: Tensor) -> NDArray:
    r"""Compare $|\psi\rangle$, $|\psi\rangle\langle\psi|$ and the measured qubits' $\rho$, the last two on a vector."""
    wires = {wire for each in batch.tape.measurements for wire in each.wires or batch.wires}
    groups = [list(range(len(batch.wires))), [k for k, wire in enumerate(batch.wires) if wire in wires]]
    vectors = [batch.random_states(2 ** len(qubits)) for qubits in groups]

    def views(table: Tensor) -> list[Tensor]:
        states = batch.states(table)
        halves = (split_off(states, qubits) for qubits in groups)
        return [states, *(half @ (half.mH @ vector) for half, vector in zip(halves, vectors, strict=True))]

    changed = before[:1].repeat(len(columns), 1)
    furthest = (after - before[0]).abs().argmax(0)  # A bit must get its other value.
    changed[range(len(columns)), columns] = after[furthest[columns], columns]
    start = views(before[:1])
    steps = [sum(map(_differ, start, views(block)), torch.tensor(0)) for block in batch.blocks(changed)]
    return torch.cat(steps).numpy()


def _with(table: Tensor, other: Tensor, column: Tensor) -> Tensor:
    return torch.where(torch.arange(table.shape[1]) == column, other, table)


def _outputs(batch: Batch, table: Tensor) -> Tensor:
    return torch.cat([batch.outputs(block) for block in batch.blocks(table)])


def _differ(left: Tensor, right: Tensor) -> Tensor:
    return (left - right).abs().flatten(1).amax(1) > _ROUNDING
