"""Turns the steps of one pass into ops, with the addresses that each acts on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.fused import layout
from qml_classifier.engine.fused.steps import Z_AXIS, Spin, Step
from qml_classifier.engine.fused.tables import Tables
from qml_classifier.engine.fused.trees import Forest, plant, plant_if_quicker
from qml_classifier.engine.program import Array, Measure, Wires


class _Diagonal(NamedTuple):
    """A rotation about Z by `spins` times the sign at each address, in the `blocks` of a mask and a value."""

    signs: Array
    spins: Sequence[Spin]
    blocks: tuple[int, int] = (0, 0)


class PassWriter:
    """Follows a block through a pass. Permutations only rename its addresses, and diagonal gates wait for each other.

    `idle` is the set of bits that no gate has yet moved from 0, and is kept up to date.
    """

    def __init__(
        self, tables: Tables, local: list[int], idle: set[int], n_bits: int, lane_wires: int
    ) -> None:
        self._tables, self._local, self._idle = tables, local, idle
        self._n_bits, self._lanes = n_bits, np.arange(2**lane_wires)
        self._indices = np.arange(2 ** len(local))
        self._addresses = self._indices.copy()  # Where each amplitude is.
        self._waiting: list[_Diagonal] = []
        self._negated = np.zeros(len(self._indices), bool)  # By address: all waiting CZ gates as one.

    def write(self, steps: Sequence[Step]) -> None:
        tables, first_op, first_slot = self._tables, len(self._tables.ops), self._tables.n_slots
        outer = [bit for bit in range(self._n_bits) if bit not in self._local and bit not in self._idle]
        enter = self._copy_list()
        matrices = {step: 16 * k for k, step in enumerate(s for s in steps if s.code == layout.PAIR)}
        tables.n_pairs = max(tables.n_pairs, len(matrices))
        for pair, start in matrices.items():
            self._add_matrix(pair.detail, start)
        first_block_op = len(tables.ops)
        for step in steps:
            if step.code == layout.PARITY:
                self._add_measure(step.detail)
            elif any(value and bit in self._idle for bit, value in step.controls):
                continue
            elif step.code in (layout.TURN_Z, layout.PHASE):
                self._defer(step)
            else:
                self._add_gate(step, matrices.get(step, 0))
        self._flush()
        ops, blocks = (first_op, first_block_op, len(tables.ops)), (_mask(outer), 2 ** len(outer))
        tables.passes.append((*ops, *blocks, *enter, *self._copy_list(), first_slot, tables.n_slots))

    def _bit(self, bit: int) -> Array:
        """The value of a bit for each amplitude of the block, or 0 if it is not local."""
        return self._indices >> self._local.index(bit) & 1 if bit in self._local else 0 * self._indices

    def _where(self, controls: Iterable[tuple[int, bool]]) -> Array:
        chosen = np.ones(len(self._indices), bool)
        for bit, value in controls:
            if bit in self._local:
                chosen &= self._bit(bit) == value
        return chosen

    def _live(self, controls: Iterable[tuple[int, bool]] = ()) -> Array:
        """The amplitudes that can be nonzero and where the local `controls` hold, in the order of their addresses."""
        found = np.flatnonzero(self._where((*controls, *((bit, False) for bit in self._idle))))
        return found[self._addresses[found].argsort()]

    def _signs(self, bits: Wires) -> Array:
        """The diagonal of Z on each of the local `bits`."""
        return 1 - 2 * (sum(map(self._bit, bits), start=0 * self._indices) & 1)

    def _blocks(self, step: Step) -> tuple[int, int]:
        outer = [(bit, value) for bit, value in step.controls if bit not in self._local]
        return _mask(bit for bit, _ in outer), _mask(bit for bit, value in outer if value)

    def _copy_list(self) -> tuple[int, int]:
        """In the order of the state, which is the slower to reach."""
        live = np.sort(self._live())
        offsets = sum((self._bit(bit)[live] << bit for bit in self._local), start=0 * live)
        return self._tables.add_list(self._addresses[live], offsets), len(live)

    def _add_gate(self, step: Step, argument: int) -> None:
        wires, members = step.wires, []
        if step.code in (layout.TRIPLE_X, layout.TRIPLE_Y):  # A missing third wire turns by nothing.
            spare = sorted(set(self._local) - set(wires), key=self._idle.__contains__)
            wires, members = (*wires, *spare)[:3], [*(part.spins for part in step.detail), ()][:3]
        groups = [self._live((*step.controls, *((bit, False) for bit in wires)))]
        for bit in reversed(wires):
            groups += [indices | 1 << self._local.index(bit) for indices in groups]
        addresses, blocks = [self._addresses[indices] for indices in groups], self._blocks(step)
        if step.code == layout.FLIP and not blocks[0]:
            self._addresses[groups[0]], self._addresses[groups[1]] = addresses[1], addresses[0]
        else:
            if not self._commutes(np.array(addresses)):
                self._flush()
            for spins in members:
                self._tables.add_op(layout.MEMBER, [addresses[0][:0]], spins=spins)
            if step.code == layout.DENSE:
                argument = self._tables.add_matrix(step.detail)
            elif step.code == layout.LANE_SWAP:
                argument = step.detail
            self._tables.add_op(step.code, addresses, blocks, argument, step.spins)
        if step.code != layout.LANE_SWAP:
            self._idle -= set(step.wires)
        elif len(self._idle.intersection(step.bits)) == 1:
            self._idle ^= set(step.bits)

    def _add_matrix(self, steps: list[Step], start: int) -> None:
        """The ops that turn the identity at `start` into a pair's matrix."""
        for step in steps:
            fixed = (*step.controls, *((bit, False) for bit in step.wires))
            low = np.array(
                [start + k for k in range(16) if all(k >> bit & 1 == value for bit, value in fixed)]
            )
            self._tables.add_op(step.code, [low, *(low | 1 << bit for bit in step.wires)], spins=step.spins)

    def _defer(self, step: Step) -> None:
        signs, blocks = np.empty_like(self._indices), self._blocks(step)
        signs[self._addresses] = self._signs(step.wires) * self._where(step.controls)
        if step.negates and not blocks[0]:
            self._negated ^= signs != 0
        else:
            self._waiting.append(_Diagonal(signs, step.spins, blocks))

    def _commutes(self, mixed: Array) -> bool:
        """Whether each waiting gate treats alike the addresses in every column of `mixed`."""
        patterns = (self._negated, *(gate.signs for gate in self._waiting))
        return all((pattern[mixed] == pattern[mixed[0]]).all() for pattern in patterns)

    def _flush(self) -> None:
        """Apply the waiting gates."""
        gates, self._waiting = self._waiting, []
        if self._negated.any():
            gates.append(_Diagonal(self._negated.astype(int), (Spin(Z_AXIS, None, 2 * np.pi),)))
            self._negated[:] = False
        if not gates:
            return
        addresses = self._addresses[self._live()]
        forest = plant_if_quicker([gate.signs[addresses] for gate in gates])
        if forest is None:
            for gate in gates:
                self._add_alone(gate, addresses)
            return
        for gate, level in zip(gates, forest.levels, strict=True):
            self._tables.add_op(
                layout.LEVEL, (level.parents, level.signs), gate.blocks, level.first, gate.spins
            )
        self._add_forest(layout.DIAGONAL, addresses, forest)

    def _add_alone(self, gate: _Diagonal, addresses: Array) -> None:
        low, high = (addresses[gate.signs[addresses] == sign] for sign in (1, -1))
        if len(low) == len(high):
            self._tables.add_op(layout.TURN_Z, [low, high], gate.blocks, spins=gate.spins)
            return
        for part, sign in ((low, 1), (high, -1)):
            if len(part):
                spins = [spin._replace(axis=sign * spin.axis) for spin in gate.spins]
                self._tables.add_op(layout.PHASE, [part], gate.blocks, spins=spins)

    def _add_forest(self, code: int, addresses: Array, forest: Forest) -> None:
        self._tables.add_op(code, [addresses, *forest.leaves], argument=len(forest.levels))
        self._tables.n_nodes = max(self._tables.n_nodes, forest.n_nodes)

    def _add_measure(self, measure: Measure) -> None:
        self._flush()
        live = self._live()
        if measure.state is not None:
            self._add_distribution(layout.STATE, 0, measure.state, live)
        if measure.parities:
            self._add_parities(measure.parities, live)
        for start, bits in measure.marginals:
            self._add_distribution(layout.MARGINAL, start, bits, live)

    def _add_parities(self, parities: Sequence[tuple[int, Wires]], live: Array) -> None:
        forest = plant([self._signs(bits)[live] for _, bits in parities])
        for (column, bits), level in zip(parities, forest.levels, strict=True):
            outer = _mask(bit for bit in bits if bit >= 0 and bit not in self._local)
            self._tables.add_op(layout.LEVEL, (level.parents, level.signs), (outer, 0), level.first)
            odd_lanes = np.bitwise_count(self._lanes & _mask(-1 - bit for bit in bits if bit < 0)) & 1
            self._tables.add_slots(np.full((1, len(self._lanes)), column), 1.0 - 2.0 * odd_lanes)
        self._add_forest(layout.PARITY, self._addresses[live], forest)

    def _add_distribution(self, code: int, start: int, bits: Wires, live: Array) -> None:
        """One slot for each value of the `bits` outside the lanes, or two for real and imaginary parts."""
        parts = 2 if code == layout.STATE else 1
        columns, weights = np.arange(parts)[:, None] + start + 0 * self._lanes, np.zeros(self._n_bits, int)
        for place_value, bit in enumerate(reversed(bits)):
            if bit < 0:
                columns = columns + (parts * (self._lanes >> -1 - bit & 1) << place_value)
            else:
                weights[bit] = len(columns)
                columns = np.concatenate([columns, columns + (parts << place_value)])
        slots = sum((weights[bit] * self._bit(bit)[live] for bit in self._local), start=0 * live)
        entries = [self._addresses[live], slots + self._tables.n_slots]
        self._tables.add_op(code, entries, argument=self._tables.add_list(weights))
        self._tables.add_slots(columns, 1.0)


def _mask(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in bits)
