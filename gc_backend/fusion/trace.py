"""Tracing: while a function runs on stand-in tensors, its operations join a sketch."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

from numpy.typing import NDArray

from gc_backend.core import Layout, ShapeLike
from gc_backend.fusion.sketch import Sketch, Value, Words
from gc_backend.kernels.operation import Operation
from gc_backend.runtime import Device, Tensor
from gc_backend.runtime.pool import Storage
from gc_backend.runtime.tensor import CURRENT_TRACE


class _Buffer(Storage):
    """Stands for the storage of traced tensors."""

    __slots__ = ("number", "trace")

    def __init__(self, trace: "Trace", number: int) -> None:
        self.trace, self.number, self.block = trace, number, None

    def __del__(self) -> None:
        """There is nothing to give back."""


class TracedTensor(Tensor):
    """A tensor with a shape and a type, but no elements."""

    __slots__ = ()
    storage: _Buffer

    def __init__(self, storage: _Buffer, layout: Layout, device: Device) -> None:
        self.storage, self.layout, self.device = storage, layout, device
        self.block = self._info = self._views = None
        self._skipped = 0

    def view(self, layout: Layout) -> Tensor:
        return TracedTensor(self.storage, layout, self.device)

    def subtensor(
        self, shape: ShapeLike, coords: ShapeLike, *, extend_parent: bool = False
    ) -> Tensor:
        return self.view(self.info.subtensor(shape, coords, extend_parent=extend_parent).layout)

    def upload(self, array: NDArray[Any]) -> None:
        self.storage.trace.set_constant(self, array)

    def require_memory(self, operation: str) -> NoReturn:
        raise TypeError(
            f"{operation}: this tensor is a stand-in from the tracing of a fused function, and has "
            "no elements; to keep a tensor, return it from that function or make it outside"
        )


class Trace:
    """One run of a function, recorded. The arguments are the sketch's first inputs."""

    def __init__(self) -> None:
        self.sketch = Sketch()
        self.device: Device | None = None
        #: The real tensors that the function used, by their ids.
        self.captured: dict[int, Tensor] = {}
        #: The inputs that follow the arguments: the memory of those tensors, and then constants.
        self.bound: list[Tensor] = []
        #: The host arrays whose values went into constants.
        self.arrays: list[Any] = []
        #: The generators that each replay draws from.
        self.generators: list[object] = []
        self._buffers: dict[Storage | None, int] = {}
        self._constants: list[tuple[Value, Tensor]] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        token = CURRENT_TRACE.set(self)
        try:
            yield
        finally:
            CURRENT_TRACE.reset(token)

    def argument(self, tensor: Tensor) -> Tensor:
        return self._stand_in(self.sketch.input(tensor.layout), tensor.device)

    def empty(self, layout: Layout, device: Device) -> Tensor:
        return self._stand_in(self.sketch.empty(layout), device)

    def set_constant(self, tensor: Tensor, array: NDArray[Any]) -> None:
        """Give a new tensor the values that it starts every run with."""
        size_class = tensor.device.connection.pool.size_class(array.nbytes)
        constant = Tensor.take(size_class, tensor.layout, tensor.device)
        constant.upload(array)
        self._constants.append((self.value("asarray", tensor), constant))

    def apply(
        self,
        operation: Operation,
        inputs: Sequence[Tensor],
        scalars: Words,
        out: Tensor | None,
        device: Device | None,
    ) -> Tensor:
        """Record an operation of one output."""
        values = [self.value(operation.name, tensor) for tensor in inputs]
        if out is not None:
            self.sketch.add(
                operation, *values, scalars=scalars, out=self.value(operation.name, out)
            )
            return out
        (result,) = self.sketch.add(operation, *values, scalars=scalars)
        return self._stand_in(result, device or inputs[0].device)

    def value(self, what: str, tensor: Tensor) -> Value:
        """A traced or a captured tensor, in the sketch."""
        self._use(what, tensor.device)
        if isinstance(tensor, TracedTensor) and tensor.storage.trace is self:
            return Value(tensor.storage.number, tensor.layout)
        tensor.require_memory(what)
        self.captured[id(tensor)] = tensor
        if tensor.storage not in self._buffers:
            self.bound.append(tensor.whole_storage())
            self._buffers[tensor.storage] = self.sketch.input(self.bound[-1].layout).buffer
        return Value(self._buffers[tensor.storage], tensor.layout_in_storage())

    def finish(self) -> None:
        """Complete the sketch, once its results are known."""
        for value, constant in self._constants:
            self.sketch.preload(value)
            self.bound.append(constant)

    def _stand_in(self, value: Value, device: Device) -> Tensor:
        self._use("fuse", device)
        return TracedTensor(_Buffer(self, value.buffer), value.layout, device)

    def _use(self, what: str, device: Device) -> None:
        self.device = self.device or device
        if device is not self.device:
            raise ValueError(
                f"{what}: the tensors of a fused function must be on one device, got "
                f"{self.device} and {device}"
            )
