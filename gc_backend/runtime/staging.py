"""Moves bytes between NumPy arrays and device blocks, through one ring of host-visible memory."""

import threading
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gc_backend.runtime.native import Handle, kompute

_SEGMENTS = 4
_SEGMENT_BYTES = 2**22
_CACHE_LINE = 64


class Staging:
    """Large transfers go a segment at a time, so that the host and the device copy at once."""

    def __init__(self, device: Handle, stream: Handle) -> None:
        self._device = device
        self._stream = stream
        self._lock = threading.Lock()
        self._ring: deque[tuple[Handle, NDArray[np.uint8]]] = deque()
        self._used = _SEGMENT_BYTES

    def upload(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Queue a copy of a C-contiguous array to `offset` bytes into a block."""
        source = array.reshape(-1).view(np.uint8)
        kompute().refuse_after_fork()
        with self._lock:
            for start in range(0, source.size, _SEGMENT_BYTES):
                chunk = source[start : start + _SEGMENT_BYTES]
                segment, at, staged = self._reserve(chunk.size)
                staged[:] = chunk
                self._stream.copy(block, offset + start, segment, at, chunk.size)
                if chunk.size == _SEGMENT_BYTES:
                    self._stream.submit()

    def download(self, block: Handle, offset: int, array: NDArray[Any]) -> None:
        """Fill a C-contiguous array from `offset` bytes into a block, once queued work is done."""
        target = array.reshape(-1).view(np.uint8)
        pending: deque[tuple[Handle, NDArray[np.uint8], NDArray[np.uint8]]] = deque()
        kompute().refuse_after_fork()
        with self._lock:
            for start in range(0, target.size, _SEGMENT_BYTES):
                chunk = target[start : start + _SEGMENT_BYTES]
                segment, at, staged = self._reserve(chunk.size)
                self._stream.copy(segment, at, block, offset + start, chunk.size)
                self._stream.submit()
                pending.append((segment, staged, chunk))
                is_last = start + _SEGMENT_BYTES >= target.size
                while len(pending) > (0 if is_last else _SEGMENTS - 2):
                    segment, staged, chunk = pending.popleft()
                    self._stream.wait(segment)
                    chunk[:] = staged

    def _reserve(self, nbytes: int) -> tuple[Handle, int, NDArray[np.uint8]]:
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
