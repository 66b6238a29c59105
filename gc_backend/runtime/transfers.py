"""Moves bytes between NumPy arrays and device blocks.

The host copies them itself where it can. Otherwise they pass through segments of staging memory,
and the device copies them in their turn. A transfer takes a segment for itself and puts it back
afterwards. So threads need no lock, and an interrupted transfer leaves nothing to repair: its
segment is freed once the device is done with it.
"""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime.native import Handle, kompute
from gc_backend.runtime.pool import Pool

SEGMENT_BYTES = 2**22
MAX_SEGMENTS = 16
#: With this many full segments queued, an upload waits for the oldest.
_QUEUED_SEGMENTS = 4
#: Past this, a transfer looks for memory that is idle, and so likely to be in the cache still.
_WARM_BYTES = 2**16
#: An upload this large is worth starting at once.
_EAGER_BYTES = 2**19
_CACHE_LINE = 64
#: The host reads so little uncached memory faster than the device answers.
UNCACHED_BYTES = 256
#: The most that the host copies in one step, which Ctrl-C and other threads must wait for.
STEP_BYTES = 2**26


class _Segment:
    """Queued copies may still use the first `used` bytes of the block."""

    __slots__ = ("block", "used")

    def __init__(self, block: Handle) -> None:
        self.block = block
        self.used = 0


def _pieces(offset: int, array: NDArray[Any], size: int) -> list[tuple[int, NDArray[Any]]]:
    """An array's bytes, so many at a time, each time with their offset in the block."""
    if array.nbytes <= size:
        return [(offset, array)] if array.nbytes else []
    flat = array.reshape(-1).view(np.uint8)
    return [(offset + start, flat[start : start + size]) for start in range(0, flat.size, size)]


class Transfers:
    """Large staged transfers go a segment at a time, so that host and device copy at once."""

    def __init__(self, pool: Pool, stream: Handle, *, is_mapped: bool, is_cached: bool) -> None:
        """The flags say whether the host can map the blocks, and whether it then caches them."""
        self._pool = pool
        self._stream = stream
        self._is_mapped = is_mapped
        self._is_cached = is_cached
        #: The segments that no transfer has taken, the most recently used last.
        self._spare: deque[_Segment] = deque(maxlen=MAX_SEGMENTS)

    def upload(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Put a C-contiguous array `offset` bytes into a block, after the work queued on that."""
        for start, step in _pieces(offset, array, STEP_BYTES):
            if not (self._is_mapped and self._stream.write_in_place(block, start, step)):
                for piece in _pieces(start, step, SEGMENT_BYTES):
                    self._stage(block, *piece)

    def download(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array from `offset` bytes into a block, once queued work is done."""
        for start, step in _pieces(offset, array, STEP_BYTES):
            if step.nbytes > SEGMENT_BYTES:
                self._stream.submit()
                kompute().touch_pages(step)
            if not self._read_in_place(block, start, step):
                first, *rest = _pieces(start, step, SEGMENT_BYTES)
                current = self._fetch(block, *first)
                for piece in rest:
                    following = self._fetch(block, *piece)
                    self._deliver(*current)
                    current = following
                self._deliver(*current)

    def _read_in_place(self, block: Handle, offset: int, array: NDArray[Any]) -> bool:
        if not self._is_mapped or (array.nbytes > UNCACHED_BYTES and not self._is_cached):
            return False
        self._stream.synchronize()
        return bool(self._stream.read_in_place(block, offset, array))

    def _stage(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        nbytes = array.nbytes
        segment = self._take(nbytes)
        segment.block.write(segment.used, array)
        self._stream.copy(block, offset, segment.block, segment.used, nbytes)
        segment.used += nbytes + -nbytes % _CACHE_LINE
        self._spare.append(segment)
        if nbytes >= _EAGER_BYTES:
            self._stream.submit()

    def _fetch(
        self, block: Handle, offset: int, array: NDArray[Any]
    ) -> tuple[_Segment, NDArray[Any]]:
        """Start the device on copying an array's worth of a block to a segment."""
        segment = self._take(array.nbytes)
        self._stream.copy(segment.block, segment.used, block, offset, array.nbytes)
        self._stream.submit()
        return segment, array

    def _deliver(self, segment: _Segment, array: NDArray[Any]) -> None:
        self._stream.wait(segment.block)
        segment.block.read(segment.used, array)
        segment.used = 0
        self._spare.append(segment)

    def _take(self, nbytes: int) -> _Segment:
        """A segment with room for `nbytes` after what is used."""
        spare, stream = self._spare, self._stream
        try:
            segment = spare.pop()
            if segment.used > _WARM_BYTES - nbytes and stream.is_idle(segment.block):
                segment.used = 0
            if segment.used + nbytes <= SEGMENT_BYTES:
                return segment
            spare.append(segment)
            if len(spare) >= _QUEUED_SEGMENTS or stream.is_idle(spare[0].block):
                segment = spare.popleft()
                stream.wait(segment.block)
                segment.used = 0
                return segment
        except IndexError:  # There is none, or other threads have taken them all.
            pass
        return _Segment(self._pool.allocate(SEGMENT_BYTES, on_host=True))
