"""Rough times for choosing between equivalent schedules. No result depends on them beyond rounding.

Each is the microseconds of a forward and a backward pass: a part for the calls, and a part for every $2^{15}$
amplitudes of the tile.
"""

from qml_classifier.engine.fusion import Fused, Run
from qml_classifier.engine.lightning.bindings import named_kernel
from qml_classifier.engine.program import Fixed, Rotation

MAX_BLOCK_WIRES = 4
_MIN_GAIN, _MIN_TINY_GAIN, _TINY = 1.3, 0.5, 2**10
"""A block has to win clearly, since it gains less in a forward pass alone. On tiny tiles most of its gain is the
stages that it replaces, which shows only in the whole plan's cost."""

_UNIT = 2**15
_TURNING_RUN, _CONSTANT, _NAMED = (3, 17), (1, 7), (1, 5)
_CONTROLLED_ROTATION, _CONTROLLED_RUN, _CONTROLLED_CONSTANT = (9, 30), (9, 100), (1, 70)
_PHASE_ALONE, _PHASE_ADDED = (8, 35), (0, 3)
_MATRIX_ENTRY = 70
"""For each entry in a row of the matrix, since lightning's kernels for several wires are not vectorised."""
_BLOCKS = {2: 115, 3: 140, 4: 230}
_BLOCK_TURNS = {2: 0.5, 3: 0.7, 4: 1.3}
_BLOCK_CALLS, _SWAP = 24, (2, 8)

LAYER, PHASES, LEARNED_PHASES = (7, 22), (12, 42), (30, 75)
"""What a stage costs before its gates."""
RUN_MATRICES = 30
"""For the matrices of all runs, if there are any."""
CHECKPOINT, UNDO_SHARE = (3, 8), 0.27
"""To keep a state and restore it, and the part of a stage's cost that goes on undoing the ket."""


def scaled(cost: tuple[float, float], size: int) -> float:
    return cost[0] + cost[1] * size / _UNIT


def min_gain(size: int) -> float:
    return _MIN_GAIN if size > _TINY else _MIN_TINY_GAIN


def of_block(n_wires: int, n_swaps: int, n_turns: int, size: int) -> float:
    calls = _BLOCK_CALLS + _BLOCK_TURNS[n_wires] * n_turns
    return scaled((calls, _BLOCKS[n_wires]), size) + n_swaps * scaled(_SWAP, size)


def of_gate(op: Fused, size: int, in_stage: bool = False) -> float:
    """Unless it is `in_stage`, a diagonal rotation bears a share of its stage."""
    if isinstance(op, Rotation):
        return scaled(_PHASE_ADDED if in_stage else _PHASE_ALONE, size)
    if isinstance(op, Fixed):
        is_named = named_kernel(op.matrix, op.controls)
        return scaled(_CONSTANT if is_named else (1, _MATRIX_ENTRY * len(op.matrix)), size)
    if not isinstance(op, Run):
        return 0
    if not op.controls:
        return scaled(_TURNING_RUN if op.turns else _CONSTANT, size)
    if op.turns:
        return scaled(_CONTROLLED_ROTATION if op.pauli() else _CONTROLLED_RUN, size)
    return scaled(_NAMED if op.pauli() else _CONTROLLED_CONSTANT, size)


def of_dots(n_passes: int, stretch: int, size: int) -> float:
    """To read a cross matrix by dot products of `stretch` amplitudes each. This is for the backward pass alone."""
    return scaled((3, n_passes * (4 + 300 / stretch)), size)


def of_cross(n_wires: int, stretch: int, size: int) -> float:
    """To read one on `n_wires` by matrix products instead."""
    return scaled((3, max(24, 3.4 * 2**n_wires) + 400 / stretch), size)
