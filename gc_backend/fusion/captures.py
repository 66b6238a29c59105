"""Notices changes in what a traced function took from its surroundings."""

import dis
import functools
import inspect
import operator
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime import Tensor

_storage = operator.attrgetter("storage")


class Variables:
    """The closure and global variables that a function names, and what they are bound to now.

    It follows the functions among them that come from the same module.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._readers: list[Callable[[], object]] = []
        self._follow(_plain(function), set())
        self.values = [read() for read in self._readers]

    def are_unchanged(self) -> bool:
        try:
            return all(map(operator.is_, map(operator.call, self._readers), self.values))
        except (KeyError, ValueError):  # A variable was deleted.
            return False

    def _follow(self, function: object, seen: set[object]) -> None:
        if not isinstance(function, FunctionType) or function in seen:
            return
        seen.add(function)
        space = function.__globals__
        readers: list[Callable[[], object]] = [
            functools.partial(space.__getitem__, name)
            for name in _global_names(function.__code__)
            if name in space
        ]
        readers += [
            functools.partial(getattr, cell, "cell_contents")
            for cell in function.__closure__ or ()
            if cell != CellType()
        ]
        for read in readers:
            if not isinstance(read(), ModuleType):
                self._readers.append(read)
            if getattr(inner := _plain(read()), "__module__", None) == function.__module__:
                self._follow(inner, seen)


def _plain(function: Any) -> Any:
    """The function behind a partial, a bound method or a decorator."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(getattr(function, "__func__", function)) if callable(function) else None


@functools.lru_cache(256)
def _global_names(code: CodeType) -> frozenset[str]:
    names = {each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"}
    nested = [_global_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return frozenset(names).union(*nested)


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
