"""NumPy and SciPy under gc_backend's names."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

Array = Any


def __getattr__(name: str) -> Any:
    if not name.startswith("_") and not hasattr(np, name):
        raise NotImplementedError(f"NumPy has no {name}")
    return getattr(np, name)


def to_float(x: Array) -> Array:
    return x.astype(np.promote_types(x.dtype, np.float32), copy=False)


def _accumulating(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function(x, axis)`, with float16 computed in float32."""
    return lambda x, axis: function(to_float(x), axis).astype(x.dtype, copy=False)


softmax = _accumulating(special.softmax)
log_softmax = _accumulating(special.log_softmax)
sum = _accumulating(np.sum)
sigmoid = special.expit
contiguous = np.ascontiguousarray
asarray = to_numpy = np.array


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


def matmul(a: Array, b: Array) -> Array:
    return (to_float(a) @ to_float(b)).astype(a.dtype, copy=False)


def matrix_addition(src: Array, dst: Array, beta: float) -> Array:
    dst += beta * src
    return dst


def cast(x: Array, dtype: str) -> Array:
    if np.dtype(dtype).kind != "f" and not np.can_cast(x.dtype, dtype):
        x = np.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max)
    return x.astype(dtype)
