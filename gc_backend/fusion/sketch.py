"""A sketch: operations in program order, on buffers that do not exist yet. Needs no device."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from gc_backend.core import Layout, ShapeLike, TensorInfo, check_instance, describe, resolve_reshape
from gc_backend.core.limits import MAX_TENSOR_BYTES
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.job import Scalars
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.runtime.tensor import rebased

#: An operation's run-time words, or a function that gives fresh ones for each run.
Words: TypeAlias = bytes | Callable[[], bytes]

#: The room kept for the words that a function gives.
DRAWN_BYTES = 32


class Value(NamedTuple):
    """A tensor in a sketch: some elements of a buffer."""

    buffer: int
    layout: Layout

    def overlaps(self, other: "Value") -> bool:
        """Whether the two may have an element in common."""
        if self.buffer != other.buffer:
            return False
        (low, high), (other_low, other_high) = self.layout.bounds, other.layout.bounds
        return max(low, other_low) < min(high, other_high)

    def coincides(self, other: "Value") -> bool:
        """Whether every index is the same element in both."""
        return self.buffer == other.buffer and self.layout[:3] == other.layout[:3]


class Component(NamedTuple):
    """An operation on particular values."""

    operation: Operation
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    #: Where its run-time words begin among the sketch's.
    first_word: int


class Graph(NamedTuple):
    """All of a sketch that decides its kernels. The values of run-time words do not."""

    components: tuple[Component, ...]
    #: Each buffer's layout, as it was declared.
    buffers: tuple[Layout, ...]
    #: The buffers that the caller passes, and those that the caller gets. The rest are auxiliary,
    #: or virtual if they never leave a kernel.
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


class Sketch:
    """Collects any acyclic graph of operations. A `Workload` runs it."""

    def __init__(self) -> None:
        self.components: list[Component] = []
        self.words: list[Words] = []
        self.results: list[Value] = []
        self._buffers: list[Layout] = []
        self._inputs: list[int] = []
        self._word_count = 0

    @property
    def graph(self) -> Graph:
        buffers = dict.fromkeys(value.buffer for value in self.results)
        outputs = tuple(buffer for buffer in buffers if buffer not in self._inputs)
        return Graph(tuple(self.components), tuple(self._buffers), tuple(self._inputs), outputs)

    def input(self, info: TensorInfo | Layout) -> Value:
        """The next tensor that the caller passes."""
        if not isinstance(info, Layout):
            info = rebased(check_instance("Sketch.input: info", info, TensorInfo).layout)
        self._inputs.append(len(self._buffers))
        self._buffers.append(info)
        return Value(self._inputs[-1], info)

    def empty(self, layout: Layout) -> Value:
        """A dense tensor with the layout's shape and type, whose contents are undefined."""
        if layout.nbytes >= MAX_TENSOR_BYTES:
            raise MemoryError(
                f"a tensor must be smaller than 4 GiB, got shape {layout.shape} with "
                f"{layout.nbytes:,} bytes"
            )
        self._buffers.append(Layout.dense(layout.shape, layout.dtype, layout.quantization))
        return Value(len(self._buffers) - 1, self._buffers[-1])

    def add(
        self, operation: Operation, *inputs: Value, scalars: Words = b"", out: Value | None = None
    ) -> tuple[Value, ...]:
        """Check an operation and append it. Returns its outputs: new values, or `out`."""
        if not isinstance(operation, Operation):
            raise TypeError(f"Sketch.add: needs an Operation, got {describe(operation)}")
        layouts = [self._own(value).layout for value in inputs]
        if out is None:
            outputs = tuple(self.empty(layout) for layout in operation.infer(*layouts))
        else:
            operation.check(layouts, [self._own(out).layout])
            outputs = (out,)
            inputs = tuple(self._detached(operation, value, out) for value in inputs)
        if not callable(scalars):
            _check_words(operation, layouts, [value.layout for value in outputs], scalars)
        self.append(operation, inputs, outputs, scalars)
        return outputs

    def append(
        self, operation: Operation, inputs: Sequence[Value], outputs: Sequence[Value], words: Words
    ) -> None:
        """Append an operation that is already checked, and safe from overlap."""
        self.components.append(
            Component(operation, tuple(inputs), tuple(outputs), self._word_count)
        )
        self.words.append(words)
        self._word_count += (DRAWN_BYTES if callable(words) else len(words)) // 4

    def reshape(self, value: Value, shape: ShapeLike) -> Value:
        """The value in another shape: a view where NumPy gives one, else a copy."""
        shape = resolve_reshape(self._own(value).layout.shape, shape)
        layout = value.layout.reshape(shape)
        if layout is None:
            return self.reshape(self.add(Copy(), value)[0], shape)
        return Value(value.buffer, layout)

    def output(self, value: Value) -> None:
        """Make a value the workload's next result."""
        self.results.append(self._own(value))

    def is_written(self, buffer: int) -> bool:
        return any(out.buffer == buffer for each in self.components for out in each.outputs)

    def preload(self, value: Value) -> None:
        """Let an `empty` value begin each run as the next input, which itself never changes."""
        if self.is_written(value.buffer) or any(r.buffer == value.buffer for r in self.results):
            self.components.insert(0, Component(Copy(), (self.input(value.layout),), (value,), 0))
        else:
            self._inputs.append(value.buffer)

    def _detached(self, operation: Operation, value: Value, out: Value) -> Value:
        if value.overlaps(out) and not (operation.in_place and value.coincides(out)):
            return self.add(Copy(), value)[0]
        return value

    def _own(self, value: Value) -> Value:
        check_instance("Sketch: each tensor", value, Value)
        if value.buffer >= len(self._buffers) or (
            value.layout.size and value.layout.bounds[1] > self._buffers[value.buffer].bounds[1]
        ):
            raise ValueError(f"Sketch: a value must come from this sketch, got {value}")
        return value


def _check_words(operation: Operation, inputs: Layouts, outputs: Layouts, words: bytes) -> None:
    """Raise if the operation would read the next one's words."""
    needed, given = _words_needed(operation, tuple(inputs), tuple(outputs)), len(words) / 4
    if given < needed or not given.is_integer():
        raise ValueError(f"{operation.name}: takes {needed} run-time words, got {given:g}")


@functools.lru_cache(1024)
def _words_needed(operation: Operation, inputs: Layouts, outputs: Layouts) -> int:
    scalars = Scalars()
    if outputs[0].size:
        operation.job(inputs, outputs, scalars)
    return max([word + 1 for word in scalars.words if isinstance(word, int)], default=0)
