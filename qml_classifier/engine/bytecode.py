"""The names that a code object reads."""

import dis
import functools
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple


class Reads(NamedTuple):
    """The names of the attributes, the global and closure variables, and the modules that one code object loads.

    Attributes:
        variables: Without those whose only use is `name.append(...)`, which `append_targets` lists, and
            without `getattr` where it is applied to a global variable, which `getattr_targets` lists.
    """

    attributes: frozenset[str]
    variables: frozenset[str]
    append_targets: frozenset[str]
    getattr_targets: frozenset[str]
    imports: frozenset[str]


@functools.lru_cache(1024)
def find_reads(code: CodeType) -> Reads:
    attributes, variables, append_targets, getattr_targets, imports = (set[str]() for _ in Reads._fields)
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for instruction, following in itertools.pairwise(instructions):
        name = instruction.argval
        if instruction.opname in ("LOAD_ATTR", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            attributes.add(name)
        elif instruction.opname == "IMPORT_NAME":
            imports.add(name)
        elif (
            instruction.opname == "MATCH_CLASS"
        ):  # A class pattern reads attributes that are named elsewhere.
            variables.add("getattr")
        elif instruction.opname == following.opname == "LOAD_GLOBAL" and name == "getattr":
            getattr_targets.add(following.argval)
        elif instruction.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME", "LOAD_FROM_DICT")):
            is_append = following.opname == "LOAD_ATTR" and following.argval == "append"
            (append_targets if is_append else variables).add(name)
    return Reads(
        *map(frozenset, (attributes, variables, append_targets - variables, getattr_targets, imports))
    )


def iterate_nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and the code of every function, class and generator expression that is defined in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iterate_nested_code(constant)
