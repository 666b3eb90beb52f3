"""Groups steps into passes. `layout` describes the result."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.fused import layout
from qml_classifier.engine.fused.layers import in_layers
from qml_classifier.engine.fused.layout import Plan
from qml_classifier.engine.fused.steps import Step, place
from qml_classifier.engine.fused.tables import Tables
from qml_classifier.engine.fused.writer import PassWriter
from qml_classifier.engine.program import Program

LOCAL_BITS = 11
"""A block of the state and one of its cotangent then take 512 KiB. Smaller blocks need too many passes."""
_ONE_BLOCK_BITS = 12
"""Up to here, saving the copies between passes makes up for a block that fills the cache."""


def make_plan(
    program: Program, steps: Sequence[Step], lane_wires: int, dtype: np.dtype
) -> tuple[Plan, Tables]:
    n_bits = program.n_wires - lane_wires
    dense = max((len(step.wires) for step in steps if step.code in (layout.DENSE, layout.PAIR)), default=0)
    local_bits = n_bits if n_bits <= _ONE_BLOCK_BITS else max(LOCAL_BITS, dense)
    idle_wires = program.n_wires - program.n_prepared
    # The last wires are the lanes' bits and then the low bits.
    idle = {-1 - last if last < lane_wires else last - lane_wires for last in range(idle_wires)}
    tables, waiting = Tables(), deque(place(steps, program.n_wires, lane_wires))
    while waiting:
        taken, local = _take_pass(waiting, n_bits, local_bits)
        if local_bits >= 3:  # As many as a triple needs.
            taken = list(in_layers(taken))
        PassWriter(tables, local, idle, n_bits, lane_wires).write(taken)
    return tables.plan(dtype, lane_wires, n_bits, local_bits, idle_wires), tables


def _take_pass(waiting: deque[Step], n_bits: int, local_bits: int) -> tuple[list[Step], list[int]]:
    """Remove from `waiting` the steps that can run first with few enough local bits."""
    local: set[int] = set()
    blocked: set[int] = set()
    taken, passed_over = [], []
    while waiting and sum(bit >= 0 for bit in blocked) < n_bits + (not blocked):
        step = waiting.popleft()
        bits = set(step.bits)
        wanted = local if step.code == layout.PARITY else local.union(step.wires)
        if len(wanted) <= local_bits and blocked.isdisjoint(bits):
            taken.append(step)
            local = wanted
        else:
            passed_over.append(step)
            blocked |= bits
    waiting.extendleft(reversed(passed_over))
    spare = [bit for bit in range(n_bits) if bit not in local]
    return taken, sorted([*local, *spare[: local_bits - len(local)]])
