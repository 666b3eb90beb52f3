"""Sorts diagonal gates into the trees that `phases` describes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qml_classifier.engine.program import Array

_MOST_LEAVES = (16, 32, 64)
"""The sizes that are tried. Larger trees would not stay in the first-level cache."""
_NODE_COST, _SWEEP_COST, _ALONE_COST = 1.5, 1.5, 1.7
"""In lookups of a leaf: making a node, reading and writing an amplitude, and giving one the phase of a lone gate."""


class Level(NamedTuple):
    """One gate's nodes, numbered from `first` on."""

    first: int
    parents: Array
    signs: Array


class Forest(NamedTuple):
    """A level for each gate, and for each tree the leaf of each amplitude."""

    levels: list[Level]
    leaves: list[Array]
    n_nodes: int


def plant(signs: Sequence[Array]) -> Forest:
    """The cheapest trees for gates or parities with these signs on each amplitude."""
    return min((_forest(signs, most) for most in _MOST_LEAVES), key=_cost)


def plant_if_quicker(signs: Sequence[Array]) -> Forest | None:
    """None if one sweep for each gate is quicker."""
    alone = _ALONE_COST * sum(map(np.count_nonzero, signs))
    if alone <= len(signs[0]) * (_SWEEP_COST + 1):
        return None
    forest = plant(signs)
    return forest if _cost(forest) < alone else None


def _cost(forest: Forest) -> float:
    return len(forest.leaves[0]) * (_SWEEP_COST + len(forest.leaves)) + _NODE_COST * forest.n_nodes


def _forest(signs: Sequence[Array], most_leaves: int) -> Forest:
    root = np.zeros(len(signs[0]), np.intp)
    levels, leaves, n_nodes = [], [root], 1
    for sign in signs:
        level, nodes = _branch(leaves[-1], sign, n_nodes)
        if len(level.parents) > most_leaves:
            level, nodes = _branch(root, sign, n_nodes)
            leaves.append(nodes)
        leaves[-1] = nodes
        levels.append(level)
        n_nodes += len(level.parents)
    return Forest(levels, leaves, n_nodes)


def _branch(parents: Array, sign: Array, first: int) -> tuple[Level, Array]:
    """A node for each pair of a parent and a sign that occurs, and the node of each amplitude."""
    keys = 3 * parents + sign + 1
    occurs = np.bincount(keys) > 0
    found = np.flatnonzero(occurs)
    return Level(first, found // 3, found % 3 - 1), (first - 1 + occurs.cumsum())[keys]
