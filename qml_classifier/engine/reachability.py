"""Finds every value that a quantum function can have read, and guards it or marks it as unguarded.

The search starts from the function and follows only the code that ran. Attribute names are pooled over all of that
code, so it does not matter through which helper an object was passed. Anything that is not on an allow-list here is
unguarded, and the function is then called again for each batch.
"""

import argparse
import builtins
import collections
import functools
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor, nn

from qml_classifier.engine.bytecode import Reads, find_reads, iterate_nested_code
from qml_classifier.engine.guards import GENERATORS, SCALARS, Guards
from qml_classifier.engine.monitor import NUMERIC_PACKAGES, Execution, is_library

# The results of these packages' functions depend on their arguments alone, except for `_IMPURE_FUNCTIONS`.
# The tracer detects draws from their random number generators.
_PURE_PACKAGES = NUMERIC_PACKAGES | {
    *("abc", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "enum", "fractions"),
    *("functools", "_functools", "itertools", "math", "numbers", "operator", "_operator", "random", "re"),
    *("statistics", "string", "types", "typing", "warnings"),
}
_IMPURE_FUNCTIONS = {
    *("open", "input", "eval", "exec", "globals", "__import__", "datetime64", "initial_seed"),
    *("load", "loadmat", "loadtxt", "load_npz", "genfromtxt", "fromfile", "from_file", "memmap"),
    *("get_default_dtype", "is_grad_enabled", "is_inference_mode_enabled", "is_autocast_enabled"),
}
# With one of these, code reads attributes that its own bytecode does not name.
_REFLECTION_NAMES = {
    *("getattr", "hasattr", "vars", "dir", "__dict__", "__getattribute__", "attrgetter", "methodcaller"),
    *("asdict", "astuple", "AttributeError"),
}
_MODULE_INTERNALS = vars(nn.Module()).keys() - {"training"}
_CONTAINERS = (list, set, dict, collections.deque, tuple, frozenset, MappingProxyType)
_TRANSPARENT_BASES = frozenset(
    {object, SimpleNamespace, argparse.Namespace, *argparse.Namespace.__bases__, *_CONTAINERS, *SCALARS}
    | {collections.OrderedDict, collections.defaultdict, collections.Counter}
)
_TRANSPARENT_MODULES = frozenset({"abc", "collections.abc", "enum", "fractions", "numbers", "typing"})
_OPAQUE_CONSTANTS = (
    *(
        torch.dtype,
        torch.device,
        torch.Generator,
        np.dtype,
        np.ufunc,
        MemberDescriptorType,
        GetSetDescriptorType,
    ),
    *(qml.wires.Wires, qml.devices.Device),
)
_WRAPPER_ATTRIBUTES = {
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    functools.cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    qml.transform: ("tape_transform", "expand_transform"),
    qml.transforms.core.BoundTransform: ("tape_transform", "args", "kwargs"),
}
_HEAP_TYPE_FLAG = 1 << 9
_MISSING = object()


def build_guards(roots: Iterable[Any], execution: Execution, read_tensors: Mapping[int, Tensor]) -> Guards:
    """Guard what the code in `execution` can reach from `roots`. It read the values of `read_tensors`, by id."""
    return _Search(execution, read_tensors).run(roots)


class _Search:
    def __init__(self, execution: Execution, read_tensors: Mapping[int, Tensor]) -> None:
        self._execution, self._read_tensors, self._guards = execution, read_tensors, Guards()
        reads = [find_reads(code) for code in execution.user_code]
        self._attributes = frozenset[str]().union(*(each.attributes for each in reads))
        self._uses_reflection = any(map(_uses_reflection, reads, execution.user_code.values()))
        self._unreached_code = set(execution.user_code)
        self._pending: list[tuple[Any, str]] = []
        self._visited: dict[int, Any] = {}
        self._guarded_entries: set[tuple[int, str]] = set()

    def run(self, roots: Iterable[Any]) -> Guards:
        self._pending += [(value, "a value") for value in (*roots, *self._read_tensors.values())]
        if self._execution.modules:
            hooks = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
            self._pending.append((hooks, "torch's global hooks"))
        while self._pending:
            value, name = self._pending.pop()
            if type(value) not in SCALARS and value is not _MISSING and id(value) not in self._visited:
                self._visited[id(value)] = value
                self._visit(value, name)
        if unreached := min(self._unreached_code, key=_locate_code, default=None):
            self._guards.mark_unguarded(f"values through `{unreached.co_qualname}`, which it does not name")
        if self._execution.creates_random_state:
            self._guards.mark_unguarded("a new `RandomState`, which may have no seed")
        if not self._execution.is_complete:
            self._guards.mark_unguarded("values that cannot be listed, since `sys.monitoring` is in use")
        self._guards.uses_global_generators = self._execution.may_use_global_generators()
        return self._guards

    def _visit(self, value: Any, name: str) -> None:
        guards, wrapper = self._guards, next(filter(_WRAPPER_ATTRIBUTES.get, type(value).__mro__), None)
        if isinstance(value, FunctionType):
            self._visit_function(value, name)
        elif isinstance(value, ModuleType):
            self._visit_module(value, name)
        elif isinstance(value, type):
            self._visit_class(value, name)
        elif isinstance(value, Tensor):
            # A scalar can also be read where the recorder does not see it, such as in a slice.
            is_read = id(value) in self._read_tensors or (value.is_cpu and value.numel() == 1)
            guards.add_tensor(value, is_read=is_read)
            self._guard_attributes(vars(value), self._attributes)
            if "grad" in self._attributes:
                guards.mark_unguarded(f"the gradient of {name}")
        elif isinstance(value, np.ndarray):
            guards.add_array(value, name)
            self._pending += [(item, name) for item in value.flat] if value.dtype == object else []
        elif isinstance(value, GENERATORS):
            guards.generators.append(value)
        elif wrapper is not None:
            self._pending += [(getattr(value, attribute), name) for attribute in _WRAPPER_ATTRIBUTES[wrapper]]
        elif isinstance(value, BuiltinFunctionType | MethodWrapperType) and not (
            value.__self__ is None or isinstance(value.__self__, ModuleType)
        ):
            self._pending.append((value.__self__, name))
        elif isinstance(value, _OPAQUE_CONSTANTS) or type(value) is object:
            return
        elif callable(value) and _is_library_member(value):
            self._check_pure(value, name)
        else:
            self._visit_instance(value, name)

    def _check_pure(self, function: Any, name: str) -> None:
        package = (function.__module__ or "").partition(".")[0]
        if package not in _PURE_PACKAGES or function.__name__ in _IMPURE_FUNCTIONS:
            self._guards.mark_unguarded(f"the result of {name}")

    def _visit_function(self, function: FunctionType, name: str) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if _is_library_member(function):
            self._check_pure(function, name)
            return
        if is_library(function.__globals__.get("__name__")):  # A closure or a decorator's wrapper.
            self._pending += [(_read_cell(cell), f"`{variable}`") for variable, cell in cells.items()]
            self._pending.append((function.__defaults__, name))
            return
        self._guard_attributes(vars(function), self._attributes)
        executed = self._execution.user_code.keys() & iterate_nested_code(function.__code__)
        if not executed:
            return
        self._unreached_code -= executed
        self._guards.add_binding(functools.partial(getattr, function, "__code__"))
        for attribute in "__defaults__", "__kwdefaults__":
            if getattr(function, attribute):
                self._guard_binding(functools.partial(getattr, function, attribute), "a default argument")
        reads = [find_reads(code) for code in executed]
        variables = frozenset[str]().union(*(each.variables for each in reads))
        for variable in sorted(variables.union(*(each.append_targets for each in reads))):
            value = _read_cell(cells[variable]) if variable in cells else function.__globals__.get(variable)
            if (
                variable not in variables and type(value) is list
            ):  # Appending to a log cannot change the circuit.
                continue
            if variable in cells and value is not _MISSING:
                self._guard_binding(
                    functools.partial(getattr, cells[variable], "cell_contents"), f"`{variable}`"
                )
            elif variable in function.__globals__:
                self._guard_attributes(function.__globals__, [variable])
            elif variable in vars(builtins):
                self._pending.append((vars(builtins)[variable], f"`{variable}`"))
        for imported in frozenset[str]().union(*(each.imports for each in reads)):
            for module_name in imported, imported.partition(".")[0]:
                if module_name not in sys.modules:
                    self._guards.mark_unguarded("a relative import")
                self._pending.append((sys.modules.get(module_name), f"`{module_name}`"))

    def _visit_module(self, module: ModuleType, name: str) -> None:
        if not is_library(module.__name__):
            self._guard_named(vars(module))
        elif module.__name__.partition(".")[0] not in _PURE_PACKAGES:
            self._guards.mark_unguarded(f"the module {name}")
        elif impure := self._attributes & _IMPURE_FUNCTIONS:
            self._guards.mark_unguarded(f"the result of `{min(impure)}`")

    def _visit_class(self, cls: type, name: str) -> None:
        if is_library(cls.__module__):
            self._check_pure(cls, name)
        for base in cls.__mro__:
            if is_library(base.__module__):
                continue
            members = vars(base)
            # PennyLane reads the data attributes of an operator class, and any library may call a method.
            reads_all = issubclass(base, qml.operation.Operator)
            selected = [
                key
                for key, member in members.items()
                if self._has_run(member) or (reads_all and isinstance(member, (*SCALARS, *_CONTAINERS)))
            ]
            self._guard_attributes(members, selected, owner=base)
            if issubclass(base, tuple) and "_fields" in members:  # The fields of a named tuple cannot change.
                self._guard_attributes(members, self._attributes - set(members["_fields"]), owner=base)
                continue
            self._guard_named(members, base)
            inherited = [key for key in self._attributes if hasattr(cls, key)]
            self._guard_attributes(members, inherited, owner=base, is_required=False)

    def _visit_instance(self, instance: Any, name: str) -> None:
        cls, guards = type(instance), self._guards
        if not all(map(_is_transparent, cls.__mro__)) or isinstance(instance, qml.QNode):
            guards.mark_unguarded(f"{name}, a {cls.__qualname__} that no guard covers")
            guards.has_iterator |= isinstance(instance, Iterator) and not isinstance(instance, io.IOBase)
            return
        if isinstance(instance, _CONTAINERS):
            items = instance.values() if isinstance(instance, dict | MappingProxyType) else instance
            if not isinstance(instance, tuple | frozenset):
                guards.add_container(instance, items)
            self._pending += [(item, name) for item in (*instance, *(() if items is instance else items))]
        if not is_library(cls.__module__):
            self._pending.append((cls, name))
        # A library's own methods are not analysed, so they may read any attribute.
        reads_all = any(base.__module__.partition(".")[0] in NUMERIC_PACKAGES for base in cls.__mro__)
        namespaces = [vars(instance)] if hasattr(instance, "__dict__") else []
        if namespaces:
            guards.add_binding(functools.partial(vars, instance))
        if isinstance(instance, nn.Module):
            guards.add_binding(functools.partial(type, instance))  # A parametrization replaces the class.
            reads_all = id(instance) in self._execution.modules
            namespaces += [] if reads_all else [instance._parameters, instance._buffers, instance._modules]
        for namespace in namespaces:
            if reads_all:
                guards.add_container(namespace, namespace.values())
                self._pending += [(value, f"`{key}`") for key, value in namespace.items()]
            elif cls.__module__.startswith(
                "qml_classifier"
            ):  # Reflection does not reach into a quantum layer.
                self._guard_attributes(namespace, self._attributes)
            else:
                self._guard_named(namespace)
        if (
            namespaces and not reads_all
        ):  # An assignment to the instance would hide an attribute of its class.
            inherited = [key for key in self._attributes if hasattr(cls, key)]
            self._guard_attributes(namespaces[0], inherited, is_required=False)
        for base in cls.__mro__:
            for key in vars(base) if "__slots__" in vars(base) else ():
                if isinstance(vars(base)[key], MemberDescriptorType):
                    self._guard_binding(functools.partial(getattr, instance, key, _MISSING), f"`{key}`")

    def _guard_named(self, namespace: Mapping[str, Any], owner: Any = None) -> None:
        """Guard the entries that the code names or, if it uses reflection, every entry and their number."""
        self._guard_attributes(namespace, self._attributes, owner=owner)
        if self._uses_reflection:
            self._guards.add_binding(namespace.__len__)
            keys = [
                key
                for key in namespace
                if not key.startswith(("__", "_abc_")) and key not in _MODULE_INTERNALS
            ]
            self._guard_attributes(namespace, keys, owner=owner)

    def _has_run(self, member: Any) -> bool:
        if type(member) in _WRAPPER_ATTRIBUTES:
            member = getattr(member, _WRAPPER_ATTRIBUTES[type(member)][0])
        while isinstance(member, FunctionType):
            if member.__code__ in self._execution.user_code:
                return True
            member = vars(member).get("__wrapped__")
        return False

    def _guard_attributes(
        self,
        namespace: Mapping[str, Any],
        keys: Iterable[str],
        *,
        owner: Any = None,
        is_required: bool = True,
    ) -> None:
        """Guard the entries of `namespace` under `keys`. Unless `is_required`, an absent one must stay absent."""
        for key in sorted(keys):
            entry = id(namespace if owner is None else owner), key
            if (key in namespace or not is_required) and entry not in self._guarded_entries:
                self._guarded_entries.add(entry)
                self._guard_binding(functools.partial(namespace.get, key, _MISSING), f"`{key}`")

    def _guard_binding(self, read: Any, name: str) -> None:
        self._pending.append((self._guards.add_binding(read), name))


def _uses_reflection(reads: Reads, module_globals: Mapping[str, Any]) -> bool:
    """`getattr(qml, name)` does not count, since a library's attributes are constants."""
    targets = (module_globals.get(name) for name in reads.getattr_targets)
    is_on_libraries = all(
        isinstance(target, ModuleType) and is_library(target.__name__) for target in targets
    )
    return not (is_on_libraries and _REFLECTION_NAMES.isdisjoint(reads.attributes | reads.variables))


def _is_library_member(function: Any) -> bool:
    """Whether a callable is defined at the top level of a library or of one of its classes, and so has no closure."""
    module_name = getattr(function, "__module__", None)
    if not isinstance(module_name, str) or not is_library(module_name):
        return False
    if isinstance(function, BuiltinFunctionType):
        return True
    if isinstance(function, FunctionType) and "<locals>" not in function.__code__.co_qualname:
        return is_library(function.__globals__.get("__name__"))
    return getattr(sys.modules.get(module_name), getattr(function, "__name__", ""), None) is function


@functools.lru_cache(1024)
def _is_transparent(cls: type) -> bool:
    """Whether a class keeps its instances' state in Python attributes or items, where guards can compare it."""
    if cls in _TRANSPARENT_BASES or issubclass(cls, np.generic):
        return True
    if isinstance(vars(cls).get("__new__"), BuiltinFunctionType) or not cls.__flags__ & _HEAP_TYPE_FLAG:
        return False
    package = cls.__module__.partition(".")[0]
    return package in NUMERIC_PACKAGES or cls.__module__ in _TRANSPARENT_MODULES or not is_library(package)


def _read_cell(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return _MISSING


def _locate_code(code: CodeType) -> tuple[str, int]:
    return code.co_filename, code.co_firstlineno
