"""Random operands, cut from shared pools so that a case pays for no random numbers."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.case import Input

BLOCK = 4_999_999
"""Pools repeat after this many values: a prime, so that no two rows are alike."""
SLOT_STRIDE = 4160
POOLS_KEPT = 16


@lru_cache(maxsize=POOLS_KEPT)
def host_pool(dtype: str, positive: bool, blocks: int) -> NDArray[Any]:
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        normal = rng.standard_normal(BLOCK, np.float32)
        block = (np.abs(normal) + 0.5 if positive else normal).astype(dtype)
    else:
        block = np.frombuffer(rng.bytes(BLOCK * np.dtype(dtype).itemsize), dtype)
    return np.tile(block, blocks)


def draw(spec: Input, slot: int, pool: Callable[[str, bool, int], Any] = host_pool) -> Any:
    """The storage of a case's input number `slot`. It may be a view of the pool."""
    start = slot * SLOT_STRIDE
    stop = start + math.prod(spec.stored_shape)
    blocks = 1 << (stop // BLOCK).bit_length()
    values = pool(spec.dtype, spec.positive, blocks)[start:stop].reshape(spec.stored_shape)
    return values if spec.scale == 1 else values * spec.scale
