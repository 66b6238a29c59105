"""Notices changes in what a traced function took from its surroundings."""

import dis
import functools
import operator
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from types import (
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime import Tensor

_storage = operator.attrgetter("storage")

#: Every replay reads each watched place, so their number is bounded.
MAX_WATCHED = 4096

_LIBRARIES = frozenset({*sys.stdlib_module_names, "gc_backend", "numpy"} - {"__main__"})
_IMPLICIT_NAMES = ("__call__", "__getitem__", "__iter__", "__wrapped__")
_DYNAMIC_NAMES = frozenset({"getattr", "vars", "__dict__"})
_ABSENT = object()


class Variables:
    """The places that a function can read from some roots, and what they hold now.

    These are closure and global variables, items of containers, and the attributes that its code
    names, through every function that it reaches outside the libraries.
    """

    def __init__(self, *roots: object) -> None:
        self.values: list[object] = []
        self._readers: list[Callable[[], object]] = []
        self._writers: list[Callable[[object], None]] = []
        self._containers: list[Sized] = []
        self._names = set(_IMPLICIT_NAMES)
        self._reached: dict[int, object] = {}
        self._pending = deque(roots)
        #: The objects that have attributes, each with those already watched.
        self._owners: list[tuple[object, set[str]]] = []
        while self._pending:
            while self._pending:
                self._visit(self._pending.popleft())
            for owner, watched in self._owners:
                self._watch_attributes(owner, watched)
        self._lengths = list(map(len, self._containers))

    def are_unchanged(self) -> bool:
        try:
            return list(map(len, self._containers)) == self._lengths and all(
                map(operator.is_, map(operator.call, self._readers), self.values)
            )
        except ValueError:  # A closure variable was deleted.
            return False

    def accept_changes(self) -> None:
        """Take what the places hold now for what they held."""
        self._lengths = list(map(len, self._containers))
        self.values = [read() for read in self._readers]

    def restore_tensors(self) -> bool:
        """Put back the tensors that other tensors have replaced. Returns whether there were any."""
        restored = False
        for read, write, value in zip(self._readers, self._writers, self.values, strict=True):
            if isinstance(value, Tensor) and isinstance(now := read(), Tensor) and now is not value:
                write(value)
                restored = True
        return restored

    def _watch(self, read: Callable[[], object], write: Callable[[object], None]) -> None:
        if len(self.values) < MAX_WATCHED:
            self._readers.append(read)
            self._writers.append(write)
            self.values.append(read())
            self._pending.append(self.values[-1])

    def _watch_entry(self, table: Any, key: object) -> None:
        read = functools.partial(table.get, key, _ABSENT)
        self._watch(read, functools.partial(operator.setitem, table, key))

    def _watch_attribute(self, owner: object, name: str, read: Callable[[], object]) -> None:
        self._watch(read, functools.partial(setattr, owner, name))

    def _visit(self, value: object) -> None:
        if id(value) in self._reached or isinstance(value, Tensor | np.ndarray):
            return
        self._reached[id(value)] = value
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._pending += (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            self._pending += (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            self._pending.append(value.fget)
        elif isinstance(value, dict | list | tuple):
            self._visit_container(value)
        if isinstance(value, ModuleType | type):
            if not _is_library(value):
                self._owners.append((value, set()))
        elif hasattr(value, "__dict__") or not _is_library(type(value)):
            self._owners.append((value, set()))
            self._pending += type(value).__mro__

    def _visit_function(self, function: FunctionType) -> None:
        if _is_library(function.__globals__.get("__name__")):
            return
        globals_, attributes = _names_in(function.__code__)
        self._names |= globals_ | attributes
        for name in globals_ & function.__globals__.keys():
            self._watch_entry(function.__globals__, name)
        for cell in function.__closure__ or ():
            if cell != CellType():
                read = functools.partial(getattr, cell, "cell_contents")
                self._watch_attribute(cell, "cell_contents", read)
        self._pending += (function.__defaults__, function.__kwdefaults__)

    def _visit_container(self, items: Any) -> None:
        if not isinstance(items, tuple):
            self._containers.append(items)
        if len(items) > MAX_WATCHED - len(self.values):
            return
        if isinstance(items, tuple):
            self._pending += items
        elif isinstance(items, dict):
            for key in list(items):
                self._watch_entry(items, key)
        else:
            for index in range(len(items)):
                read = functools.partial(_item, items, index)
                self._watch(read, functools.partial(operator.setitem, items, index))

    def _watch_attributes(self, owner: object, watched: set[str]) -> None:
        table = getattr(owner, "__dict__", {})
        inherited = {
            name: value
            for kind in type(owner).__mro__
            if not _is_library(kind)
            for name, value in vars(kind).items()
            if not (callable(value) or name.startswith("__"))
        }
        names = table.keys() | inherited.keys()
        # Code that looks attributes up by name may read any that its own objects have.
        is_data = isinstance(owner, SimpleNamespace) or not _is_library(type(owner))
        if self._names.isdisjoint(_DYNAMIC_NAMES) or not is_data:
            names &= self._names
        for name in names - watched:
            watched.add(name)
            if isinstance(inherited.get(name), MemberDescriptorType):  # One of its __slots__.
                self._watch_attribute(owner, name, functools.partial(getattr, owner, name, _ABSENT))
            else:
                self._watch_attribute(owner, name, functools.partial(table.get, name, _ABSENT))


def _item(items: list[object], index: int) -> object:
    return items[index] if index < len(items) else _ABSENT


def _is_library(thing: object) -> bool:
    """Whether a module, its name or a class belongs to Python, NumPy or this library."""
    if isinstance(thing, ModuleType | type):
        thing = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return isinstance(thing, str) and thing.partition(".")[0] in _LIBRARIES


@functools.lru_cache(256)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals and the attributes that some code reads."""
    globals_, attributes = set(), set()
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_GLOBAL":
            globals_.add(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"):
            attributes.add(each.argval)
    nested = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return (
        frozenset(globals_).union(*[names for names, _ in nested]),
        frozenset(attributes).union(*[names for _, names in nested]),
    )


class Memory:
    """The storage of some tensors, and the contents of some NumPy arrays, as they are now."""

    def __init__(self, tensors: Iterable[Tensor], arrays: list[NDArray[Any]]) -> None:
        """Empties `arrays`, so that those which nothing else holds go, and cost nothing later."""
        self._tensors = list(tensors)
        self._storages = list(map(_storage, self._tensors))
        owners = {id(owner): weakref.ref(owner) for owner in _owners(arrays)}
        arrays.clear()
        self._arrays = [
            (reference, array.tobytes())
            for reference in owners.values()
            if (array := reference()) is not None
        ]

    def is_unchanged(self) -> bool:
        for reference, contents in self._arrays:
            if (array := reference()) is not None and array.tobytes() != contents:
                return False
        return not self._tensors or list(map(_storage, self._tensors)) == self._storages


def _owners(arrays: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    for array in arrays:
        yield array.base if isinstance(array.base, np.ndarray) else array
