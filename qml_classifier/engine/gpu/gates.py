"""The tables of gates and turns that the kernels in `angles` read."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from qml_classifier.engine.fusion import Run
from qml_classifier.engine.program import Angle


def is_per_row(run: Run, angles: Sequence[Angle]) -> bool:
    return any(angles[turn.slot].per_row for turn in run.turns)


class Gates:
    """Runs as gates, with those that all rows share first.

    Attributes:
        numbers: The gate of each run.
        links: For each turn, the integers that `layout` lists. `reals` has its other numbers.
        starts: Each gate's first turn, then the number of turns.
        constants: The matrix that each gate applies before its turns.
        readers: The turns, grouped by the column that they read, with the shared table's columns first.
        reader_starts: Where each group starts, then the number of turns.
    """

    def __init__(self, runs: Sequence[Run], angles: Sequence[Angle]) -> None:
        per_row = np.array([is_per_row(run, angles) for run in runs], bool)
        order = np.argsort(per_row, kind="stable")
        self.numbers: list[int] = order.argsort().tolist()
        self.count, self.n_per_row = len(runs), int(per_row.sum())
        self.n_shared = self.count - self.n_per_row
        self.most_turns = max((len(run.turns) for run in runs), default=0)

        links: list[tuple[int, bool, int]] = []
        reals: list[tuple[float, ...]] = []
        readers: dict[tuple[bool, int], list[int]] = defaultdict(list)
        for gate, index in enumerate(order):
            for turn in runs[index].turns:
                angle = angles[turn.slot]
                readers[angle.per_row, angle.column].append(len(links))
                links.append((angle.column, angle.per_row, gate))
                reals.append((*turn.axis, angle.scale))
        self.links, self.reals = np.array(links, np.int32), np.array(reals, float)
        self.starts = np.cumsum([0, *(len(runs[index].turns) for index in order)], dtype=np.int32)
        self.constants = np.array([runs[index].first for index in order], complex).view(float)

        groups = [readers[key] for key in sorted(readers)]
        self.readers = np.array([turn for group in groups for turn in group], np.int32)
        self.reader_starts = np.cumsum([0, *map(len, groups)], dtype=np.int32)
        self.n_columns = len(groups)
        self.n_shared_columns = sum(not in_rows for in_rows, _ in readers)
