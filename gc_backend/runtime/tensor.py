"""Tensor: device storage, its layout, and views of it. gc_backend.ops adds the operators."""

import functools
import weakref
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.core import Layout, Quantization, Shape, ShapeLike, TensorInfo, check_instance
from gc_backend.core.limits import BINDING_ALIGNMENT
from gc_backend.runtime.device import Device, DeviceLike
from gc_backend.runtime.discovery import find_device
from gc_backend.runtime.native import Handle
from gc_backend.runtime.pool import SizeClass, Storage

if TYPE_CHECKING:
    from gc_backend.fusion.trace import Trace
    from gc_backend.runtime.operators import Operators
else:
    Operators = object

#: While `fuse` traces a function, this takes the operations in the device's place.
CURRENT_TRACE: "ContextVar[Trace | None]" = ContextVar("trace", default=None)
current_trace = CURRENT_TRACE.get


def refuse_while_tracing(operation: str) -> None:
    """Raise inside a fused function, for something that a replay could not repeat."""
    if current_trace() is not None:
        raise TypeError(
            f"{operation} is not possible in a fused function: it is traced once, when its tensors "
            "have no values, and later calls replay only its array operations. Do this outside it"
        )


@functools.lru_cache(1024)
def rebased(layout: Layout) -> Layout:
    """A layout counted from the binding boundary before its first element, as a Tensor holds it."""
    low, high = layout.bounds
    skipped = low - low % (BINDING_ALIGNMENT // layout.dtype.itemsize) if high > low else 0
    return layout._replace(offset=layout.offset - skipped)


@functools.lru_cache(1024)
def _placement(
    shape: Shape, dtype: np.dtype[Any], quantization: Quantization | None, device: Device
) -> tuple[SizeClass, Layout]:
    info = TensorInfo(shape, dtype, quantization)
    return device.connection.pool.size_class(info.total_size), info.layout


class Tensor(Operators):
    """An array in a device's memory.

    `asarray`, `empty`, `zeros` and every operation return allocated tensors. `Tensor(info)` makes
    one without memory, so that kernels can still extend its padding; `allocate` it afterwards.
    """

    __slots__ = (
        "__weakref__",
        "_info",
        "_skipped",
        "_views",
        "block",
        "device",
        "layout",
        "storage",
    )

    device: Device
    #: For the library's own use: the memory that this tensor shares with its views (None until it
    #: is allocated), the part of it that begins near the first element, and the layout in that
    #: part. Views that differ only in a large offset so share their plans.
    storage: Storage | None
    block: Handle
    layout: Layout

    def __init__(self, info: TensorInfo, *, device: DeviceLike = None) -> None:
        self._info: TensorInfo | None = check_instance("Tensor: info", info, TensorInfo)
        self.device = find_device(device)
        self.storage = self.block = None
        self.layout = info.layout
        self._skipped = 0  # Elements of the storage before `block`.
        self._views: list[weakref.ref[Tensor]] | None = None

    @staticmethod
    def take(size_class: SizeClass, layout: Layout, device: Device) -> "Tensor":
        """A tensor with undefined contents, on a block of the class. Nothing is checked."""
        tensor = _new(Tensor)
        storage = tensor.storage = size_class.take()
        tensor.block = storage.block
        tensor.layout = layout
        tensor.device = device
        tensor._info = tensor._views = None
        tensor._skipped = 0
        return tensor

    @staticmethod
    def dense(
        shape: Shape, dtype: np.dtype[Any], quantization: Quantization | None, device: Device
    ) -> "Tensor":
        """A C-contiguous tensor with undefined contents. The arguments' types are not checked."""
        if (trace := current_trace()) is not None:
            return trace.empty(TensorInfo(shape, dtype, quantization).layout, device)
        size_class, layout = _placement(shape, dtype, quantization, device)
        return Tensor.take(size_class, layout, device)

    @property
    def info(self) -> TensorInfo:
        """Shape, type, strides, padding and valid region."""
        if self._info is None:
            layout = self.layout_in_storage()
            owns = self.storage is None or self.block is self.storage.block
            total_size = None if owns else self.block.size + self._skipped * self.dtype.itemsize
            self._info = TensorInfo.from_layout(layout, total_size=total_size)
            self._info.allocations = int(self.storage is not None)
        return self._info

    @property
    def shape(self) -> Shape:
        return self.info.shape if self.storage is None else self.layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self.layout.quantization

    @property
    def ndim(self) -> int:
        return self.layout.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.info.size if self.storage is None else self.layout.size

    @property
    def nbytes(self) -> int:
        """Bytes in the elements, without padding."""
        return self.size * self.dtype.itemsize

    @property
    def is_allocated(self) -> bool:
        return self.storage is not None

    def allocate(self) -> None:
        """Give the tensor zeroed memory. Its padding is fixed from here on."""
        refuse_while_tracing("allocate")
        if self.storage is not None:
            raise ValueError(f"allocate: the tensor already has memory, got {self.info}")
        if self.info.is_view:
            raise ValueError(f"allocate: a view uses its parent's memory, got {self.info}")
        connection = self.device.connection
        storage = connection.pool.size_class(self.info.total_size).take()
        connection.stream.copy(storage.block, 0, None, 0, storage.block.size)
        self.info.allocations += 1
        self.info.is_resizable = False
        self._attach(storage)

    def free(self) -> None:
        """Give up the memory, so that the padding can grow again if no other tensor has it."""
        refuse_while_tracing("free")
        if self.info.is_view:
            raise ValueError(f"free: a view uses its parent's memory, got {self.info}")
        self.info.allocations -= self.storage is not None
        self._attach(None)
        self.info.is_resizable = not self.info.allocations

    def subtensor(
        self, shape: ShapeLike, coords: ShapeLike, *, extend_parent: bool = False
    ) -> "Tensor":
        """The box of `shape` at `coords`: a view, which may be made before `allocate`."""
        info = self.info.subtensor(shape, coords, extend_parent=extend_parent)
        child = Tensor(info, device=self.device)
        child._attach(self.storage)
        alive = [view for view in self._views or () if view() is not None]
        self._views = [*alive, weakref.ref(child)]
        return child

    def view(self, layout: Layout) -> "Tensor":
        """The tensor that a view of `self.layout` selects. For the library's own use."""
        self.require_memory("view")
        if (trace := current_trace()) is not None:
            trace.captured[id(self)] = self
        view = _new(Tensor)
        view.device = self.device
        view._info = view._views = None
        view._bind(self.storage, layout._replace(offset=layout.offset + self._skipped))
        return view

    def require_memory(self, operation: str) -> None:
        """Raise unless the tensor is allocated."""
        if self.storage is None:
            raise ValueError(f"{operation}: the tensor must be allocated first, got {self.info}")

    def overlaps(self, other: "Tensor") -> bool:
        """Whether the two tensors may have an element in common."""
        if self.storage is not other.storage:
            return False
        (low, high), (other_low, other_high) = (
            tensor.layout_in_storage().bounds for tensor in (self, other)
        )
        return max(low, other_low) < min(high, other_high)

    def coincides(self, other: "Tensor") -> bool:
        """Whether every index is the same element in both tensors."""
        return (
            self.storage is other.storage
            and self._skipped == other._skipped
            and self.layout[:3] == other.layout[:3]
        )

    def upload(self, array: NDArray[Any]) -> None:
        """Overwrite a contiguous tensor from a C-contiguous array of its size and dtype."""
        offset = self.layout.offset * array.itemsize
        self.device.connection.transfers.upload(self.block, offset, array)

    def download(self) -> NDArray[Any]:
        """Read a contiguous tensor into a new array."""
        array = np.empty(self.layout.shape, self.layout.dtype)
        offset = self.layout.offset * array.itemsize
        self.device.connection.transfers.download(self.block, offset, array)
        return array

    def layout_in_storage(self) -> Layout:
        """The layout within `whole_storage`."""
        return self.layout._replace(offset=self.layout.offset + self._skipped)

    def whole_storage(self) -> "Tensor":
        """A flat view of all the memory that this tensor shares with its views."""
        size = self._skipped + self.block.size // self.dtype.itemsize
        return self.view(Layout((size,), (1,), -self._skipped, self.dtype, None))

    def _attach(self, storage: Storage | None) -> None:
        self._bind(storage, self.info.layout)
        for reference in self._views or ():
            if (view := reference()) is not None:
                view._attach(storage)

    def _bind(self, storage: Storage | None, layout: Layout) -> None:
        self.storage = storage
        self.block, self.layout, self._skipped = None, layout, 0
        if storage is not None:
            self.layout = rebased(layout)
            self._skipped = layout.offset - self.layout.offset
            self.block = storage.block.view(self._skipped * layout.dtype.itemsize)


_new = object.__new__
