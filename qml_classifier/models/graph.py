"""The directed acyclic graph of a Bayesian network."""

from collections.abc import Hashable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

Parents = dict[Hashable, tuple[Hashable, ...]]


def parents_from_edges(edges: Any) -> Parents:
    """Each node's parents, with parents listed before their children."""
    example = 'such as [("Sex", "Survived")]'
    if isinstance(edges, str) or not isinstance(edges, Iterable) or not (edges := list(edges)):
        raise ValueError(f"`edges` must list (parent, child) pairs, {example}, but is {edges!r}.")
    parents: dict[Hashable, dict[Hashable, None]] = {}
    for edge in edges:
        is_pair = isinstance(edge, Sequence) and not isinstance(edge, str) and len(edge) == 2
        if not is_pair or not all(isinstance(node, Hashable) for node in edge):
            raise ValueError(f"`edges` must list (parent, child) pairs, {example}, but holds {edge!r}.")
        parents.setdefault(edge[0], {})
        parents.setdefault(edge[1], {})[edge[0]] = None
    try:
        return {node: tuple(parents[node]) for node in TopologicalSorter(parents).static_order()}
    except CycleError as error:
        raise ValueError(f"`edges` has a cycle: {' -> '.join(map(str, error.args[1]))}.") from None


def with_ancestors(parents: Parents, nodes: Iterable[Hashable]) -> list[Hashable]:
    """The nodes and their ancestors, parents first. No other node affects their distribution."""
    needed = set(nodes)
    for node in reversed(parents):
        if node in needed:
            needed.update(parents[node])
    return [node for node in parents if node in needed]
