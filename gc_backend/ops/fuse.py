"""`fuse`: runs a plain Python function as few kernels, recorded once and replayed."""

import functools
import itertools
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any, Generic, TypeVar, cast

import numpy as np

from gc_backend.core import Quantization, describe
from gc_backend.core.arrays import is_array
from gc_backend.fusion import Explanation, Workload
from gc_backend.fusion.captures import Memory, Variables
from gc_backend.fusion.trace import Trace, TracedTensor
from gc_backend.fusion.trees import flatten, map_leaves
from gc_backend.ops.apply import tensors
from gc_backend.runtime import Tensor
from gc_backend.runtime.tensor import current_trace

Result = TypeVar("Result")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

MAX_RECORDINGS = 64
_PLAIN_RESULTS = (Tensor, Number, str, bytes, np.generic, np.dtype, Quantization, type(None))


@dataclass(frozen=True)
class _Output:
    """Marks where one of a workload's results goes in what the function returns."""

    position: int


class _Recording:
    """A function's work for one kind of arguments."""

    def __init__(
        self, function: Callable[..., Any], arguments: Arguments, inputs: Sequence[Tensor]
    ) -> None:
        trace = Trace()
        stand_ins = list(map(trace.argument, inputs))
        args, kwargs = _with_tensors(arguments, stand_ins)
        leaves: list[object] = []
        map_leaves(leaves.append, arguments)
        plain = [leaf for leaf in leaves if not is_array(leaf)]
        before = Variables(function, *plain)
        try:
            with trace.recording():
                result = function(*args, **kwargs)
        finally:
            rebound = before.restore_tensors()
        if rebound:
            raise TypeError(
                "fuse: the function must not replace a tensor in a variable or an attribute, since "
                "a replay would not; write into it, as in `h[...] = h + x`, or return the new one"
            )
        if map_leaves(id, (args, kwargs)) != map_leaves(id, _with_tensors(arguments, stand_ins)):
            raise TypeError(
                "fuse: the function must not change the lists and dicts among its arguments, since "
                "a replay would not; write into their tensors, or return the new ones"
            )

        def mark(leaf: Any) -> Any:
            if isinstance(leaf, TracedTensor):
                trace.sketch.output(trace.value("fuse", leaf))
                return _Output(len(trace.sketch.results) - 1)
            if not isinstance(leaf, _PLAIN_RESULTS):
                raise TypeError(
                    "fuse: a result must be a tensor, a number, a string, None, or a tuple, list "
                    f"or dict of those; got {describe(leaf)}"
                )
            return leaf

        self._result = map_leaves(mark, result)
        trace.finish()
        self.workload = Workload(trace.sketch, device=trace.device)
        self.bound = trace.bound
        self.has_side_effects = not before.are_unchanged()
        self.variables = Variables(function, *plain) if self.has_side_effects else before
        if not all(map(self.variables.reach, trace.generators)):
            raise TypeError(
                "fuse: a Generator must be made outside the function, since a replay would not "
                "make it again; pass it in, or use an integer seed or None"
            )
        trace.arrays += self.variables.arrays()
        self.memory = Memory(trace.captured.values(), trace.arrays)
        self.last_use = 0

    def is_current(self) -> bool:
        """Whether all that the function took from its surroundings is as it was."""
        return self.variables.are_unchanged() and self.memory.is_unchanged()

    def replay(self, inputs: list[Tensor]) -> Any:
        results = self.workload.replay(inputs)
        if type(self._result) is _Output:
            return results[0]
        return map_leaves(
            lambda leaf: results[leaf.position] if type(leaf) is _Output else leaf, self._result
        )


class Fused(Generic[Result]):
    """A function that `fuse` has wrapped."""

    def __init__(self, function: Callable[..., Result]) -> None:
        if not callable(function):
            raise TypeError(f"fuse: needs a function, got {describe(function)}")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._recordings: dict[tuple[object, ...], _Recording] = {}
        self._clock = itertools.count(1)
        self._lock = threading.Lock()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Result:
        if current_trace() is not None:
            return self._function(*args, **kwargs)
        recording, inputs = self._find(args, kwargs)
        inputs += recording.bound
        if recording.workload.written and recording.workload.is_aliased(inputs):
            # The recorded order of reads and writes takes separate arguments for granted.
            args, kwargs = _with_tensors((args, kwargs), inputs)
            return self._function(*args, **kwargs)
        result: Result = recording.replay(inputs)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else _Method(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """Pickles by name if another process can import it, and never with its recordings."""
        name = getattr(self, "__qualname__", "")
        module = sys.modules.get(self.__module__) if self.__module__ != "__main__" else None
        return name if getattr(module, name, None) is self else (Fused, (self._function,))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The kernels that these arguments get, their GLSL and the bytes saved. Runs nothing."""
        return self._find(args, kwargs)[0].workload.explain()

    def cache_clear(self) -> None:
        """Forget every recording, so that the next call traces the function again."""
        with self._lock:
            self._recordings.clear()

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[_Recording, list[Tensor]]:
        key: list[object] = []
        given: list[Any] = []
        flatten((args, kwargs) if kwargs else args, key, given)
        inputs = list(tensors(*given))
        device = inputs[0].device if inputs else None
        for tensor in inputs:
            if tensor.block is None:
                tensor.require_memory("fuse")
            if tensor.device is not device:
                raise ValueError(
                    f"fuse: tensors must be on one device, got {device} and {tensor.device}; "
                    "move them with .to(device)"
                )
        recording = self._recordings.get(signature := (device, len(kwargs), *key))
        if recording is None or not recording.is_current():
            others = [each.variables for each in list(self._recordings.values())]
            current = [variables for variables in others if variables.are_unchanged()]
            recording = _Recording(self._function, (args, kwargs), inputs)
            if recording.has_side_effects:  # Those outdate no other recording.
                for variables in current:
                    variables.accept_changes()
            uploaded = {at for at, each in enumerate(given) if not isinstance(each, Tensor)}
            if not uploaded.isdisjoint(recording.workload.written):
                raise TypeError("fuse: an argument that is written must be a Tensor, got an array")
            self._remember(signature, recording)
        recording.last_use = next(self._clock)
        return recording, inputs

    def _remember(self, signature: tuple[object, ...], recording: _Recording) -> None:
        with self._lock:
            recordings = self._recordings
            if len(recordings) >= MAX_RECORDINGS and signature not in recordings:
                del recordings[min(recordings, key=lambda key: recordings[key].last_use)]
            recordings[signature] = recording


class _Method(functools.partial[Any]):
    """A fused method of one object."""

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        return cast(Fused[Any], self.func).explain(*self.args, *args, **kwargs)

    def cache_clear(self) -> None:
        cast(Fused[Any], self.func).cache_clear()


def _with_tensors(arguments: Arguments, replacements: Sequence[Tensor]) -> Arguments:
    """The arguments, with other tensors in place of their tensors and arrays."""
    remaining = iter(replacements)
    changed: Arguments = map_leaves(
        lambda leaf: next(remaining) if is_array(leaf) else leaf, arguments
    )
    return changed


def fuse(function: Callable[..., Result]) -> Fused[Result]:
    """Wrap a function of tensors, so that its operations run as few kernels.

    The first call with given shapes, types and plain values traces it. Later ones replay the
    recorded dispatches, and do not run its Python code.
    """
    return Fused(function)
