"""Moves bytes between NumPy arrays and device blocks, through segments of host-visible memory.

A transfer takes a segment for itself and puts it back afterwards. So threads need no lock, and an
interrupted transfer leaves nothing to repair: its segment is freed once the device is done with it.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime.native import Handle
from gc_backend.runtime.pool import Pool

SEGMENT_BYTES = 2**22
MAX_SEGMENTS = 16
#: With this many full segments queued, an upload waits for the oldest.
_QUEUED_SEGMENTS = 4
#: Past this, a transfer looks for memory that is idle, and so likely to be in the cache still.
_WARM_BYTES = 2**16
_CACHE_LINE = 64

#: Large transfers move several segments at once, which also spreads a new array's page faults.
_COPIERS = 5
THREADED_BYTES = 4 * SEGMENT_BYTES


class _Segment:
    """Queued copies may still use the first `used` bytes of the block."""

    __slots__ = ("block", "used")

    def __init__(self, block: Handle) -> None:
        self.block = block
        self.used = 0


class Staging:
    """Large transfers go a segment at a time, so that the host and the device copy at once."""

    def __init__(self, pool: Pool, stream: Handle) -> None:
        self._pool = pool
        self._stream = stream
        #: The segments that no transfer has taken, the most recently used last.
        self._spare: deque[_Segment] = deque(maxlen=MAX_SEGMENTS)

    def upload(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Queue a copy of a C-contiguous array to `offset` bytes into a block."""
        nbytes = array.nbytes
        if nbytes > SEGMENT_BYTES:
            self._in_chunks(self.upload, block, offset, array)
        elif nbytes:
            segment = self._take(nbytes)
            self._stream.upload(block, offset, segment.block, segment.used, array)
            segment.used += nbytes + -nbytes % _CACHE_LINE
            self._spare.append(segment)

    def download(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array from `offset` bytes into a block, once queued work is done."""
        nbytes = array.nbytes
        if nbytes > SEGMENT_BYTES:
            self._in_chunks(self.download, block, offset, array)
        elif nbytes:
            segment = self._take(nbytes)
            self._stream.download(block, offset, segment.block, segment.used, array)
            segment.used = 0
            self._spare.append(segment)

    def _in_chunks(
        self, transfer: Callable[..., None], block: Handle, offset: int, array: NDArray[Any]
    ) -> None:
        flat = array.reshape(-1).view(np.uint8)
        starts = range(0, flat.size, SEGMENT_BYTES)

        def move(start: int) -> None:
            transfer(block, offset + start, flat[start : start + SEGMENT_BYTES])

        moves: Iterator[None] = map(move, starts)
        with contextlib.ExitStack() as stack:
            if flat.size >= THREADED_BYTES:
                self._stream.synchronize()  # Here, where Ctrl-C can end a long wait.
                with contextlib.suppress(RuntimeError):  # An exiting Python starts no threads.
                    from concurrent.futures import ThreadPoolExecutor  # Slow to import.

                    moves = stack.enter_context(ThreadPoolExecutor(_COPIERS)).map(move, starts)
            list(moves)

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
