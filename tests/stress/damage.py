"""Strategies that break a document of nested mappings and lists in one place."""

from copy import deepcopy

from hypothesis import strategies as st

REMOVED = object()
ODD_VALUES = [
    *(REMOVED, None, True, 0, -1, 1, 3, 10**30, 0.5, -2.5, 1e308, float("nan"), float("inf")),
    *("", "x", "7", "\0", "é" * 300, [], [0], ["x"], [[]], [None, None], {}, {"x": 1}, {"name": []}),
]


def places(document, path=()):
    """The path to each value. Of a list, only the first two items."""
    if isinstance(document, dict | list):
        for key in document if isinstance(document, dict) else range(min(len(document), 2)):
            yield (*path, key)
            yield from places(document[key], (*path, key))


def changed(document, path, value):
    section = document = deepcopy(document)
    for key in path[:-1]:
        section = section[key]
    if value is REMOVED:
        del section[path[-1]]
    else:
        section[path[-1]] = value
    return document


def with_one_odd_value(document):
    return st.builds(
        changed, st.just(document), st.sampled_from([*places(document)]), st.sampled_from(ODD_VALUES)
    )


@st.composite
def with_a_slip(draw, text, pieces):
    """`text` with a few characters replaced by one of `pieces`."""
    start = draw(st.integers(0, len(text)))
    return text[:start] + draw(st.sampled_from(pieces)) + text[start + draw(st.integers(0, 4)) :]
