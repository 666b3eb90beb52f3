"""What a back end provides, and the loop that feeds it rows in chunks of bounded size."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from qml_classifier.engine.encoding import Encoder, Unit, rows_from
from qml_classifier.engine.memory import HOST, Arrays
from qml_classifier.engine.program import Array, Needs, Program


class Chunk(NamedTuple):
    """Some rows of the `rows` table, and their amplitudes, made of `units`, if the program has any."""

    rows: Array
    amplitudes: Array | None
    units: list[Unit]


class Simulator(Protocol):
    """Runs one program in one precision. All arrays are real and have that dtype. On a GPU they are tensors."""

    def chunk_rows(self, n_rows: int) -> int:
        """How many of `n_rows` to pass at a time."""

    def bind(self, shared: Array, n_rows: int) -> Any:
        """Do the work that is the same for all `n_rows` rows."""

    def forward(self, bound: Any, chunk: Chunk, columns: Array, keep: bool) -> Any:
        """Fill `columns`, which is zeros of shape `(n_rows, n_columns)`. With `keep`, return the final states."""

    def backward(
        self,
        bound: Any,
        chunk: Chunk,
        kept: Any,
        cotangent: Array,
        needs: Needs,
        d_rows: Array,
        d_shared: Array,
    ) -> Array | None:
        """Add to the tables' gradients, and return that of the amplitudes if `needs` wants it.

        `kept` is what `forward` returned, or None. It serves once, and may be overwritten.
        """


Backend = Callable[[Program, np.dtype], Simulator]


class Exact:
    """Exact columns, and their gradient by one adjoint sweep."""

    def __init__(self, program: Program, backend: Backend, dtype: np.dtype, arrays: Arrays = HOST) -> None:
        self._program, self._zeros = program, arrays.zeros
        self._simulator = backend(program, dtype)
        self._encoder = Encoder(program.amplitudes, arrays)
        self._kept_rows = arrays.kept_bytes // (2 * dtype.itemsize) >> program.n_wires

    def forward(self, rows: Any, shared: Any, keep: bool) -> tuple[Any, Any]:
        """Returns the columns and, with `keep`, something that shortens `backward`."""
        columns = self._zeros((len(rows), self._program.n_columns), rows.dtype)
        simulator, bound, kept = self._simulator, self._simulator.bind(shared, len(rows)), []
        for span in spans(len(rows), simulator.chunk_rows(len(rows))):
            chunk, keep = self._chunk(rows, shared, span), keep and span.stop <= self._kept_rows
            state = simulator.forward(bound, chunk, columns[span], keep)
            if keep:
                kept.append((chunk, state))
        return columns, (bound, kept)

    def backward(
        self,
        rows: Array,
        shared: Array,
        saved: Any,
        cotangent: Array,
        needs: Needs,
        d_rows: Array,
        d_shared: Array,
    ) -> None:
        """Add the gradients of the two tables to `d_rows` and `d_shared`."""
        simulator, encoder = self._simulator, self._encoder
        bound, kept = saved or (simulator.bind(shared, len(rows)), [])
        for index, span in enumerate(spans(len(rows), simulator.chunk_rows(len(rows)))):
            chunk, state = kept[index] if index < len(kept) else (self._chunk(rows, shared, span), None)
            d_state = simulator.backward(bound, chunk, state, cotangent[span], needs, d_rows[span], d_shared)
            if d_state is not None:
                encoder.pull_back(
                    chunk.units, encoder.split(chunk.units, d_state), needs, d_rows[span], d_shared
                )

    def _chunk(self, rows: Array, shared: Array, span: slice) -> Chunk:
        rows = rows[span]
        if not self._encoder.blocks:
            return Chunk(rows, None, [])
        with rows_from(span.start):
            units = self._encoder.units(rows, shared)
        return Chunk(rows, self._encoder.state(units, len(rows)), units)


def spans(total: int, size: int) -> list[slice]:
    if total <= size:
        return [slice(0, total)] if total else []
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
