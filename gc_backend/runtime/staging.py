"""Moves bytes between NumPy arrays and device blocks, through one ring of host-visible memory."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime.native import Handle, kompute

_SEGMENTS = 8
_SEGMENT_BYTES = 2**22
_CACHE_LINE = 64

#: One core copies at a fraction of the bus's speed, so large transfers use several.
_COPIERS = 4
_THREADED_BYTES = 4 * _SEGMENT_BYTES

_Bytes = NDArray[np.uint8]

#: The host's part in moving a chunk, which any thread may do, and what is to follow it.
_Step = tuple[Callable[[], object], Callable[[], object]]


class Staging:
    """Large transfers go a segment at a time, so that the host and the device copy at once."""

    def __init__(self, device: Handle, stream: Handle) -> None:
        self._device = device
        self._stream = stream
        self._lock = threading.Lock()
        self._ring: deque[tuple[Handle, _Bytes]] = deque()
        self._used = _SEGMENT_BYTES

    def upload(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Queue a copy of a C-contiguous array to `offset` bytes into a block."""
        self._transfer(self._begin_upload, block, offset, array)

    def download(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array from `offset` bytes into a block, once queued work is done."""
        self._transfer(self._begin_download, block, offset, array)

    def _begin_upload(self, block: Handle, offset: int, chunk: _Bytes) -> _Step:
        segment, at, staged = self._reserve(chunk.size)

        def send() -> None:
            self._stream.copy(block, offset, segment, at, chunk.size)
            if chunk.size == _SEGMENT_BYTES:
                self._stream.submit()

        return lambda: np.copyto(staged, chunk), send

    def _begin_download(self, block: Handle, offset: int, chunk: _Bytes) -> _Step:
        segment, at, staged = self._reserve(chunk.size)
        self._stream.copy(segment, at, block, offset, chunk.size)

        def receive() -> None:
            self._stream.wait(segment)
            np.copyto(chunk, staged)

        return receive, lambda: None

    def _transfer(
        self,
        begin: Callable[[Handle, int, _Bytes], _Step],
        block: Handle,
        offset: int,
        array: NDArray[Any],
    ) -> None:
        flat = array.ravel().view(np.uint8)
        steps = (
            begin(block, offset + start, flat[start : start + _SEGMENT_BYTES])
            for start in range(0, flat.size, _SEGMENT_BYTES)
        )
        kompute().refuse_after_fork()
        with self._lock:
            # Python starts no pool threads once its main thread has ended.
            if flat.size >= _THREADED_BYTES and threading.main_thread().is_alive():
                self._stream.synchronize()  # Here, where Ctrl-C can end a long wait.
                _overlap(steps)
            else:
                for copy, finish in steps:
                    copy()
                    finish()

    def _reserve(self, nbytes: int) -> tuple[Handle, int, _Bytes]:
        """A segment, an offset in it, and the mapped bytes there, which no queued copy uses."""
        if self._used + nbytes > _SEGMENT_BYTES:
            if len(self._ring) < _SEGMENTS:
                segment = self._device.allocate(_SEGMENT_BYTES, True)
                self._ring.append((segment, np.frombuffer(segment, np.uint8)))
            else:
                self._stream.wait(self._ring[0][0])
                self._ring.rotate(-1)
            self._used = 0
        segment, mapped = self._ring[-1]
        at = self._used
        self._used += -(-nbytes // _CACHE_LINE) * _CACHE_LINE
        return segment, at, mapped[at : at + nbytes]


def _overlap(steps: Iterable[_Step]) -> None:
    """Do the steps' copies on several threads, with fewer under way than the ring has segments."""
    from concurrent.futures import ThreadPoolExecutor  # Slow to import.

    with ThreadPoolExecutor(_COPIERS) as copiers:
        started = ((copiers.submit(copy), finish) for copy, finish in steps)
        pending = deque(itertools.islice(started, _COPIERS + 1))
        while pending:
            copying, finish = pending.popleft()
            copying.result()
            finish()
            pending.extend(itertools.islice(started, 1))
