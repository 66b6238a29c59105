"""Notices changes in what a traced function took from its surroundings."""

import contextlib
import dis
import functools
import logging
import operator
import sys
import weakref
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from types import (
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from gc_backend.core.arrays import as_numpy, is_array
from gc_backend.runtime import Tensor

_log = logging.getLogger("gc_backend.fusion")
_storage = operator.attrgetter("storage")

#: Every replay reads each watched place, so their number is bounded. A function that reaches
#: more is traced at every call.
MAX_WATCHED = 2**16

#: The further places that are watched through other packages' code, nearest first. One call into a
#: framework reaches most of it.
_MAX_THROUGH_PACKAGES = 4096

_LIBRARIES = frozenset({*sys.stdlib_module_names, "gc_backend", "numpy"} - {"__main__"})
_IMPLICIT_NAMES = ("__call__", "__getattr__", "__getitem__", "__iter__", "__wrapped__")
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
        self._containers: list[Collection[object]] = []
        self._names = set(_IMPLICIT_NAMES)
        self._reached: dict[int, object] = {}
        self._pending: deque[object] = deque()
        #: The objects that have attributes, each with those already watched.
        self._owners: list[tuple[object, set[str]]] = []
        self._room = MAX_WATCHED
        home = _package(getattr(roots[0], "__module__", None))
        postponed = self._follow(roots, lambda value: _installed_package(value) not in (None, home))
        self._complete = self._room >= 0
        self._room = _MAX_THROUGH_PACKAGES
        self._follow(postponed, lambda value: False)
        self._outlines = list(map(_outline, self._containers))
        if not self._complete:
            _log.info("%r reaches too many variables to watch, so each call traces it", roots[0])

    def reach(self, value: object) -> bool:
        """Whether an object may be among the roots or in one of the places."""
        return id(value) in self._reached or not self._complete

    def arrays(self) -> list[object]:
        """The host arrays that it reaches."""
        return [each for each in self._reached.values() if is_array(each)]

    def are_unchanged(self) -> bool:
        try:
            return (
                self._complete
                and list(map(_outline, self._containers)) == self._outlines
                and all(map(operator.is_, map(operator.call, self._readers), self.values))
            )
        except ValueError:  # A closure variable was deleted.
            return False

    def accept_changes(self) -> None:
        """Take what the places hold now for what they held."""
        self._outlines = list(map(_outline, self._containers))
        self.values = [read() for read in self._readers]

    def restore_tensors(self) -> bool:
        """Put back the tensors that other tensors have replaced. Returns whether there were any."""
        restored = False
        for read, write, value in zip(self._readers, self._writers, self.values, strict=True):
            if isinstance(value, Tensor) and isinstance(now := read(), Tensor) and now is not value:
                write(value)
                restored = True
        return restored

    def _follow(self, roots: Iterable[object], postpones: Callable[[object], bool]) -> list[object]:
        """Watch what some roots lead to while there is room. Returns what it postponed."""
        postponed = []
        self._pending += roots
        while self._pending and self._room >= 0:
            while self._pending:
                value = self._pending.popleft()
                if postpones(value):
                    postponed.append(value)
                else:
                    self._visit(value)
            for owner, watched in self._owners:
                self._watch_attributes(owner, watched)
        return postponed

    def _watch(self, read: Callable[[], object], write: Callable[[object], None]) -> None:
        self._room -= 1
        if self._room >= 0:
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
        if id(value) in self._reached or isinstance(value, Tensor):
            return
        self._reached[id(value)] = value
        if isinstance(value, np.ndarray):
            return
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._pending += (value.__func__, value.__self__)
        elif isinstance(value, functools.partial):
            self._pending += (value.func, value.args, value.keywords)
        elif isinstance(value, property):
            self._pending.append(value.fget)
        elif isinstance(value, staticmethod | classmethod):
            self._pending.append(value.__func__)
        elif isinstance(value, UserDict | UserList | ChainMap):
            self._pending.append(vars(value))
        elif isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, dict | MappingProxyType | list | deque | set):
            self._visit_container(value)
        if isinstance(value, ModuleType | type):
            if not is_library(value):
                self._owners.append((value, set()))
                self._pending += value.__mro__ if isinstance(value, type) else ()
        elif hasattr(value, "__dict__") or not is_library(type(value)):
            self._owners.append((value, set()))
            self._pending += type(value).__mro__

    def _visit_function(self, function: FunctionType) -> None:
        if is_library(function.__globals__.get("__name__")):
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
        if len(items) > self._room:
            self._room = -1
            return
        self._containers.append(items)
        if isinstance(items, set):
            self._pending += items
        elif isinstance(items, dict | MappingProxyType):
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
            for kind in (owner if isinstance(owner, type) else type(owner)).__mro__
            if not is_library(kind)
            for name, value in vars(kind).items()
            if not (callable(value) or name.startswith("__"))
        }
        names = table.keys() | inherited.keys()
        # Code that looks attributes up by name may read any that its own objects have.
        is_data = isinstance(owner, SimpleNamespace) or not is_library(type(owner))
        if self._names.isdisjoint(_DYNAMIC_NAMES) or not is_data:
            names &= self._names
        for name in names - watched:
            watched.add(name)
            if isinstance(inherited.get(name), MemberDescriptorType):  # One of its __slots__.
                self._watch_attribute(owner, name, functools.partial(getattr, owner, name, _ABSENT))
            else:
                self._watch_attribute(owner, name, functools.partial(table.get, name, _ABSENT))


def _outline(items: Collection[object]) -> object:
    """What watching a container's items one by one would miss: its length, or its keys in order."""
    return len(items) if isinstance(items, list | deque) else list(items)


def _item(items: Sequence[object], index: int) -> object:
    return items[index] if index < len(items) else _ABSENT


def is_library(thing: object) -> bool:
    """Whether a module, its name or a class belongs to Python, NumPy or this library."""
    if isinstance(thing, ModuleType | type):
        thing = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return _package(thing) in _LIBRARIES


def _installed_package(thing: object) -> str | None:
    """The installed package that a function, class or module is from, if any."""
    if isinstance(thing, FunctionType | type):
        thing = sys.modules.get(thing.__module__)
    if isinstance(thing, ModuleType) and "-packages/" in str(vars(thing).get("__file__")):
        return _package(thing.__name__)
    return None


def _package(module_name: object) -> str:
    return str(module_name).partition(".")[0]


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
    """The storage of some tensors, and the contents of some host arrays, as they are now."""

    def __init__(self, tensors: Iterable[Tensor], arrays: list[Any]) -> None:
        """Empties `arrays`, so that NumPy's which nothing else holds go, and cost nothing later."""
        self._tensors = list(tensors)
        self._storages = list(map(_storage, self._tensors))
        references = {id(owner): _reference(owner) for owner in map(_owner, arrays)}
        arrays.clear()
        self._arrays = []
        for reference in references.values():
            # An array that the host cannot read was no operand either.
            with contextlib.suppress(Exception):
                if (array := reference()) is not None:
                    self._arrays.append((reference, _contents(array)))

    def is_unchanged(self) -> bool:
        for reference, contents in self._arrays:
            if (array := reference()) is not None and _contents(array) != contents:
                return False
        return not self._tensors or list(map(_storage, self._tensors)) == self._storages


def _owner(array: Any) -> Any:
    is_view = isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray)
    return array.base if is_view else array


def _reference(array: Any) -> Callable[[], Any]:
    """Weak if the array owns its memory. Other memory can change after the array has gone."""
    owns = isinstance(array, np.ndarray) and array.base is None
    return weakref.ref(array) if owns else lambda: array


def _contents(array: Any) -> tuple[object, ...]:
    elements = as_numpy(array)
    return elements.shape, elements.tobytes()
