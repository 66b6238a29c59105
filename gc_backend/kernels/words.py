"""Checks the numbers that operations take at run time, and packs them as 32-bit words."""

import math
import struct
from numbers import Integral, Real
from typing import Any

import numpy as np

from gc_backend.core import Layout, describe

_FLOAT, _HALF = struct.Struct("f"), struct.Struct("e")
_INTEGER_RANGES = {
    np.dtype(name): range(np.iinfo(name).min, np.iinfo(name).max + 1)
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")
}


def as_real(what: str, value: Any) -> float:
    """A Python or NumPy number as a float."""
    if type(value) is float:
        return value
    if not isinstance(value, Real):
        raise TypeError(f"{what} must be a real number, got {describe(value)}")
    try:
        return float(value)
    except OverflowError:
        return -math.inf if value < 0 else math.inf


def as_finite(what: str, value: Any) -> float:
    """Like `as_real`, but refuses NaN and infinities."""
    number = as_real(what, value)
    if not math.isfinite(number):
        raise ValueError(f"{what} must be finite, got {number}")
    return number


def _rounded(value: float, kind: struct.Struct) -> bytes:
    try:
        return kind.pack(value)
    except OverflowError:
        return kind.pack(math.copysign(math.inf, value))


def float_word(what: str, value: Any) -> bytes:
    """A number rounded to float32."""
    return _rounded(as_real(what, value), _FLOAT)


def element_word(operation: str, value: Any, like: Layout) -> bytes:
    """A scalar in the type of the tensor beside it; beside a quantized one, a real value."""
    dtype = like.dtype
    if dtype.kind == "f" or like.quantization is not None:
        number = value if type(value) is float else as_real(f"{operation}: a scalar", value)
        if dtype.char == "e":
            (number,) = _HALF.unpack(_rounded(number, _HALF))
        return _rounded(number, _FLOAT)
    if not isinstance(value, Integral):
        raise TypeError(
            f"{operation}: a scalar beside a {dtype} tensor must be an integer, got "
            f"{describe(value)}; convert the tensor with cast"
        )
    if int(value) not in _INTEGER_RANGES[dtype]:
        raise ValueError(
            f"{operation}: a scalar must fit the tensor's {dtype}, got {describe(value)}"
        )
    return struct.pack("I", int(value) & 0xFFFFFFFF)


def saturates(operation: str, policy: object) -> bool:
    """Whether a convert policy is "saturate" and not "wrap"."""
    if not isinstance(policy, str) or policy not in ("wrap", "saturate"):
        raise ValueError(
            f"{operation}: policy must be 'wrap' or 'saturate', got {describe(policy)}"
        )
    return policy == "saturate"
