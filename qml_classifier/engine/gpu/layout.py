"""The tables that the planner writes and the kernels read, and how states lie in memory.

A *tile* is what one kernel instance holds in registers: amplitudes shaped `(2**BITS, ROWS)`, as real and imaginary
parts apart. They move between its threads by shuffles or through shared memory.

If the whole state fits a tile, the program is one *pass*. Otherwise states lie in device memory, shaped
`(n_rows, 2, 2**n_bits)`. Each pass then picks `BITS` *local* bits, and each value of the other bits is a *block*,
which one instance loads, takes through many gates and stores. Only wires that a gate flips have to be local.

An amplitude's *place* is its index in the row's state, and its *cell* is its index in the block. Wire 0 starts as the
top bit of a place, but wires move: each TURN swaps its target with the wire in the top bit of a cell, and leaves
it there. Places and table entries are int32. A row number is int64 before it is multiplied by anything.

A *gate* is a 2x2 matrix made from angles. `matrices` has eight reals for each: first the gates that all rows
share, then each row's own. The backward sweep leaves three *sums* for each, shaped `(n_gates, 3, n_rows, n_blocks)`.

No two instances write to one address, and none reads what another writes in the same launch. So there are no
atomics, and every sum is taken in a fixed order.
"""

from typing import NamedTuple

import triton.language as tl

MAX_WIRES = 30
"""Twice a place has to fit int32."""

TURN, PHASE, SPARSE, PARITY, MARGINAL, STATE = map(tl.constexpr, range(6))


class Instruction(NamedTuple):
    """One row of the table of ops. A gate acts on the places that have `value` under the mask `controls`.

    | `code` | `wires` | `local` | `first` | `second` | `third` |
    |---|---|---|---|---|---|
    | TURN | | the target, unless it is the top bit | its gate | reals between rows' matrices | |
    | PHASE | the parity's | | as for TURN | as for TURN | |
    | SPARSE | | | its first term | its number of terms | |
    | PARITY | the parity's | | its slot | its column | |
    | MARGINAL | | those summed over | its first slot | its first column | its weights |
    | STATE | | | as for MARGINAL | as for MARGINAL | as for MARGINAL |

    `wires` masks a place and `local` a cell. SPARSE is a constant matrix, as a sum of *terms*: each gives every
    cell a source cell and a complex factor. The terms of its adjoint follow its own.

    Measurements write *slots*. With one block those are the columns. Otherwise each column has a slot for each
    block that adds to it. `third` locates each place bit's weight in the slot, then its weight in the column.
    """

    code: int
    controls: int = 0
    value: int = 0
    wires: int = 0
    local: int = 0
    first: int = 0
    second: int = 0
    third: int = 0


CODE, CONTROLS, VALUE, WIRES, LOCAL, FIRST, SECOND, THIRD, OP_SIZE = map(tl.constexpr, range(9))

MATRIX_SIZE = tl.constexpr(8)
M00, M01, M10, M11 = map(tl.constexpr, range(0, 8, 2))

# A turn has a row in a table of integers, and one in a table of reals. A gate's turns are consecutive.
COLUMN, PER_ROW, GATE, TURN_LINKS = map(tl.constexpr, range(4))
AXIS_X, AXIS_Y, AXIS_Z, SCALE, TURN_REALS = map(tl.constexpr, range(5))
