"""Pools device memory by size class. Small blocks are carved from shared slabs.

A block can be reused as soon as its tensor is gone, even with work on it still queued: the stream
runs in order, and puts a barrier between conflicting uses.
"""

import contextlib
import gc
import logging
import threading
from collections import Counter
from typing import NamedTuple

from gc_backend.core.limits import BINDING_ALIGNMENT, MAX_TENSOR_BYTES, Limits
from gc_backend.runtime.native import Handle, kompute

_log = logging.getLogger("gc_backend.runtime")

_SLAB_BYTES = 2**21
_MAX_BLOCKS_PER_SLAB = 1024


class _Cell(NamedTuple):
    block: Handle
    slab: int


class Storage:
    """Holds a block, and gives it back to the pool when the last tensor on it is gone."""

    __slots__ = ("_cell", "_idle", "block")

    def __init__(self, cell: _Cell, idle: list[_Cell]) -> None:
        self._cell = cell
        self._idle = idle
        self.block = cell.block

    def __del__(self) -> None:
        try:  # noqa: SIM105 (contextlib.suppress would double the cost of a small call's output)
            self._idle.append(self._cell)
        except AttributeError:  # A KeyboardInterrupt cut __init__ short.
            pass


class SizeClass:
    """The blocks of one size."""

    def __init__(self, pool: "Pool", size: int) -> None:
        self._pool = pool
        self.size = size
        self.per_slab = max(1, min(_SLAB_BYTES // size, _MAX_BLOCKS_PER_SLAB))
        self.idle: list[_Cell] = []

    def take(self) -> Storage:
        """A block with undefined contents."""
        try:
            cell = self.idle.pop()
        except IndexError:
            cell = self._pool.grow(self)
        return Storage(cell, self.idle)


class Pool:
    """A device's memory. It keeps idle at most a quarter of what the device has when it grows."""

    def __init__(self, device: Handle, stream: Handle, name: str, limits: Limits) -> None:
        self._device = device
        self._stream = stream
        self._name = name
        self._limits = limits
        self._classes: dict[int, SizeClass] = {}
        self._lock = threading.RLock()
        self._slabs = 0
        self.reserved_bytes = 0

    @property
    def idle_bytes(self) -> int:
        """Reserved memory that no tensor uses."""
        return sum(each.size * len(each.idle) for each in list(self._classes.values()))

    def size_class(self, nbytes: int) -> SizeClass:
        """The class that holds `nbytes`. There are eight between two powers of two."""
        largest = min(self._limits.allocation_bytes, MAX_TENSOR_BYTES)
        largest -= largest % BINDING_ALIGNMENT
        if nbytes >= MAX_TENSOR_BYTES or nbytes > largest:
            raise MemoryError(
                f"a tensor must be smaller than 4 GiB, and {self._name} allocates at most "
                f"{largest:,} bytes at once; got {nbytes:,} bytes"
            )
        step = max(BINDING_ALIGNMENT, 1 << nbytes.bit_length() >> 4)
        size = min(max(-(-nbytes // step), 1) * step, largest)
        return self._classes.get(size) or self._classes.setdefault(size, SizeClass(self, size))

    def grow(self, size_class: SizeClass) -> _Cell:
        """Add a slab to a class, and return one of its blocks."""
        kompute().refuse_after_fork()
        size, count = size_class.size, size_class.per_slab
        with self._lock:
            if self.idle_bytes > self._limits.memory_bytes // 4:
                self.trim()
            slab = self.allocate(size * count)
            self.reserved_bytes += size * count
            self._slabs += 1
            cells = [_Cell(slab.carve(index * size, size), self._slabs) for index in range(count)]
            size_class.idle.extend(cells[1:])
            return cells[0]

    def trim(self) -> None:
        """Give every slab that no tensor uses back to the driver."""
        self._stream.synchronize()
        with self._lock:
            for size_class in list(self._classes.values()):
                cells = _drain(size_class.idle)
                counts = Counter(cell.slab for cell in cells)
                kept = [cell for cell in cells if counts[cell.slab] < size_class.per_slab]
                size_class.idle.extend(kept)
                self.reserved_bytes -= size_class.size * (len(cells) - len(kept))

    def allocate(self, nbytes: int, *, on_host: bool = False) -> Handle:
        """New memory from the driver. If it has none, free all that is unused and ask again."""
        with contextlib.suppress(MemoryError):
            return self._device.allocate(nbytes, on_host)
        _log.info("%s has no %d bytes left; freeing the pool", self._name, nbytes)
        gc.collect()  # Reference cycles may hold tensors.
        self.trim()
        try:
            return self._device.allocate(nbytes, on_host)
        except MemoryError:
            raise MemoryError(
                f"{self._name} cannot allocate {nbytes:,} bytes{' for transfers' * on_host}: it "
                f"has {self._limits.memory_bytes:,}, and this process holds {self.reserved_bytes:,}"
            ) from None


def _drain(cells: list[_Cell]) -> list[_Cell]:
    """Empty a list that other threads pop from and append to without a lock."""
    drained = []
    try:
        while True:
            drained.append(cells.pop())
    except IndexError:
        return drained
