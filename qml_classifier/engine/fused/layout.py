"""The tables that the planner writes and the kernel reads, and how states lie in memory.

A *tile* is as many rows as share one vector. Its state is `2**n_bits` amplitudes, each a vector of real
parts followed by a vector of imaginary parts. A lane is a row, so every gate is full-width multiply-adds with no
shuffles. With few rows or many wires, the low `lane_wires` bits of the lane index are wires instead; a wire
is swapped out of the lanes before a gate touches it.

The state is worked on in *passes*. A pass picks a few *local* bits, and for each value of the others copies
that *block* of amplitudes to a buffer that fits the second-level cache, applies many gates, and copies it back.
Each gate lists the block's addresses that it acts on, so local controls, wires that are still 0 and
permutations such as CNOT cost nothing when the kernel runs.
"""

from typing import NamedTuple

import numpy as np

from qml_classifier.engine.program import Array

VECTOR_BYTES = 64

# Opcodes. The first five apply the rotation that a span of turns makes.
TURN, TURN_X, TURN_Y, TURN_Z, PHASE, FLIP, LANE_SWAP, DENSE, PAIR = range(9)
MEMBER, TRIPLE_X, TRIPLE_Y, LEVEL, DIAGONAL, PARITY, MARGINAL, STATE = range(9, 17)

NO_COLUMN = -1


def _record(integers: str, reals: str = "") -> np.dtype:
    return np.dtype(
        [(name, np.int64) for name in integers.split()] + [(n, np.float64) for n in reals.split()]
    )


PASS = _record(
    "first_op first_block_op end_op outer_bits n_blocks enter n_enter leave n_leave first_slot end_slot"
)
"""A pass runs its ops on `n_blocks` blocks, one for each value of the bits in the mask `outer_bits`. The
ops before `first_block_op` run only once, and build the matrices of its PAIR ops.

`enter` and `leave` locate pairs of an address in the block and its offset in the state, for the amplitudes that
can be nonzero before and after the pass.
"""

OP = _record("code table count size mask value argument slot first_turn first_shared end_turn")
"""An op acts in the blocks whose index has `value` under `mask`, on `count` entries of `size` numbers at `table`.

| Code | An entry | `argument` |
|---|---|---|
| TURN..., FLIP | the addresses for a target of 0 and of 1 | |
| PHASE | one address | |
| LANE_SWAP | as for FLIP | the bit of the lane index |
| DENSE | an address for each value of its wires | its place in `matrices` |
| PAIR | four addresses | the address of its 4x4 matrix |
| MEMBER | none: it only holds a rotation | |
| TRIPLE... | eight addresses, for the three MEMBER ops before it | |
| LEVEL | a node's parent and sign | its first node |
| DIAGONAL, PARITY | an address and its leaf in each tree | the number of LEVEL ops before it |
| MARGINAL, STATE | an address and its slot | a table of each outer bit's weight in the slot |

A LEVEL of a PARITY op is one parity: it adds to `slot`, and `mask` has its outer bits. The turns from `first_shared`
on are the same for all rows, so their product is worked out once.
"""

TURN_RECORD = _record("column trig", "x y z scale offset")
"""A rotation about the unit vector `(x, y, z)` by `scale` times entry `column` of a table, plus `offset`.

For a turn that differs by row, `trig` is its place in the table of sines and cosines.
"""


class Plan(NamedTuple):
    """A program as the kernel takes it.

    Attributes:
        tables: Lists of addresses, which passes and ops point into.
        matrices: Dense matrices as real and imaginary parts in turn, each followed by its adjoint.
        slot_columns: Measurements add up in *slots*, one vector each. This has the column of each slot for
            each value of the lane wires, and `slot_signs` has its sign.
        lane_wires: The number of wires that are bits of the lane index.
        n_bits: The number of other wires.
        local_bits: The number of those that are local in each pass.
        idle_wires: The number of last wires that no amplitudes are given for.
        n_pairs: The most PAIR ops in one pass.
        n_nodes: The most nodes of one DIAGONAL or PARITY op.
    """

    passes: Array
    ops: Array
    turns: Array
    tables: Array
    matrices: Array
    slot_columns: Array
    slot_signs: Array
    lane_wires: int
    n_bits: int
    local_bits: int
    idle_wires: int
    n_pairs: int
    n_nodes: int
