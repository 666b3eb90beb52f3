"""The stages of a plan, and the order in which the backward pass takes them."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from qml_classifier.engine import blas
from qml_classifier.engine.fusion import Run
from qml_classifier.engine.lightning.blocks import Block
from qml_classifier.engine.lightning.matrices import RunMatrices
from qml_classifier.engine.lightning.plan import Plan, kind_of, state_read_by
from qml_classifier.engine.lightning.products import BlockMatrix
from qml_classifier.engine.lightning.readings import Reading, StateReading
from qml_classifier.engine.lightning.stages import ControlledRun, Layer, Product
from qml_classifier.engine.lightning.tile import Layout, Stage, Tile, Undo
from qml_classifier.engine.program import Measure, Needs

_TINY, _TINY_WORK = 2**10, 2**14
"""So few amplitudes, or multiplications for a block's gradient, never start BLAS threads."""


class Step(NamedTuple):
    """One stage of the backward pass.

    Attributes:
        n_undone: It is undone on neither register, on the bra alone, or on the bra and the ket.
        checkpoint: The one that replaces the ket first, if any.
    """

    backward: Callable[[Tile, bool, Undo], None]
    wanted: bool
    n_undone: int
    checkpoint: int | None


class Schedule:
    """The stages of `plan`, for tiles of up to `lanes` rows.

    Attributes:
        runs: The matrices of the runs that have angles, if there are any.
        threads: The context to run it in.
    """

    def __init__(self, plan: Plan, real: np.dtype, lanes: int) -> None:
        program, groups, self.checkpoints, _ = plan
        self._program, self._real, self._complex = program, real, np.result_type(real, np.complex64)
        self._groups = groups
        runs = [op for group in groups for op in group if isinstance(op, Run) and op.turns]
        self.runs = RunMatrices(runs, program.angles, self._complex) if runs else None
        self.blocks = [
            BlockMatrix(op, program.angles, self._complex) for op, *_ in groups if isinstance(op, Block)
        ]
        is_tiny = lanes << program.n_wires <= _TINY and all(block.work <= _TINY_WORK for block in self.blocks)
        self.threads: Any = contextlib.nullcontext() if is_tiny else blas.one_thread
        self._stages: dict[int, list[Stage]] = {}
        self._sweeps: dict[tuple[int, Needs, bool], tuple[list[Step], bool]] = {}

    def staged(self, lanes: int) -> list[Stage]:
        if lanes not in self._stages:
            layout = Layout(self._program, lanes, self._real, self._complex, {})
            built: list[Stage] = []
            n_runs = n_blocks = 0
            for group in self._groups:
                kind = kind_of(group[0])
                if kind in (Layer, ControlledRun):
                    built.append(kind(layout, group if kind is Layer else group[0], n_runs))
                    n_runs += len(group)
                elif kind is Product:
                    built.append(Product(layout, group[0], self.blocks[n_blocks], n_blocks))
                    n_blocks += 1
                else:
                    built.append(kind(layout, group[0] if isinstance(group[0], Measure) else group))
            self._stages[lanes] = built
        return self._stages[lanes]

    def sweep(self, lanes: int, needs: Needs, has_checkpoints: bool) -> tuple[list[Step], bool]:
        """The stages backwards, as far as the earliest gradient, and whether that is the starting state's."""
        key = lanes, needs, has_checkpoints
        sweep = self._sweeps.get(key)
        if sweep is None:
            to_start = any(map(needs.wants, self._program.amplitudes))
            held = self.checkpoints if has_checkpoints else ()
            sweep = self._sweeps[key] = _steps(self.staged(lanes), needs, held, to_start), to_start
        return sweep


def _steps(stages: list[Stage], needs: Needs, held: tuple[int, ...], to_start: bool) -> list[Step]:
    steps: list[Step] = []
    needs_bra, needs_ket = to_start, False  # For a stage before the current one.
    for index, stage in enumerate(stages):
        wanted, state = any(map(needs.wants, stage.angles)), state_read_by(index, type(stage))
        checkpoint = state if wanted and state in held and not needs_ket else None
        reads_ket = checkpoint is None and (wanted or isinstance(stage, Reading | StateReading))
        if needs_ket or (needs_bra and reads_ket and state == index):
            steps.append(Step(stage.backward, wanted, 2, None))
        elif needs_bra or wanted:
            steps.append(Step(stage.backward, wanted, int(needs_bra or checkpoint == index), checkpoint))
        needs_bra |= wanted
        needs_ket |= reads_ket and needs_bra
    return steps[::-1]
