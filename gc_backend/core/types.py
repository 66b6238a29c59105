"""Element types: a NumPy dtype and an optional quantization."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, SupportsFloat, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from gc_backend.core.shapes import as_int, check_instance, describe

DTYPES: tuple[np.dtype[Any], ...] = tuple(
    np.dtype(name)
    for name in ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32")
)

_IDS = frozenset(map(id, DTYPES))
_CANONICAL = {(dtype.kind, dtype.itemsize): dtype for dtype in DTYPES}
_NARROWER = {("f", 8): "float32", ("i", 8): "int32"}
_QUANTIZED_NAMES = {"uint8": "QASYMM8", "int8": "QASYMM8_SIGNED", "int16": "QSYMM16"}
_SMALLEST_NORMAL = 2.0**-126


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Quantization:
    """Gives a stored integer `q` the real value `scale * (q - offset)`."""

    scale: float
    offset: int

    def __init__(self, scale: SupportsFloat, offset: SupportsIndex = 0) -> None:
        object.__setattr__(self, "scale", _as_scale(scale))
        object.__setattr__(self, "offset", as_int("Quantization: offset", offset))

    def __repr__(self) -> str:
        return f"Quantization({_parameters(self)})"


def _as_scale(scale: Any) -> float:
    """`scale` rounded to float32, as the device will see it."""
    if isinstance(scale, bool) or not isinstance(scale, Real):
        raise TypeError(f"Quantization: scale must be a real number, got {describe(scale)}")
    try:
        with np.errstate(over="ignore", under="ignore"):
            rounded = float(np.float32(float(scale)))
    except OverflowError:
        rounded = np.inf
    if not _SMALLEST_NORMAL <= rounded <= 1 / _SMALLEST_NORMAL:
        raise ValueError(
            "Quantization: scale must be positive, and both it and its reciprocal normal in "
            f"float32 (2**-126 to 2**126), got {describe(scale)}"
        )
    return rounded


def _parameters(quantization: Quantization) -> str:
    return f"scale={np.float32(quantization.scale)!s}, offset={quantization.offset}"


def _unsupported(received: str) -> TypeError:
    supported = ", ".join(dtype.name for dtype in DTYPES)
    return TypeError(f"dtype must be one of {supported}, got {received}")


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The member of DTYPES that `dtype` names, in native byte order."""
    if id(dtype) in _IDS:
        return dtype  # type: ignore[return-value]
    if dtype is None:  # NumPy would read it as float64.
        raise _unsupported("None")
    if isinstance(dtype, list | tuple | dict):  # Structured, and NumPy would read all of it.
        raise _unsupported(describe(dtype))
    try:
        parsed = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise _unsupported(describe(dtype)) from None
    key = (parsed.kind, parsed.itemsize)
    if key in _CANONICAL:
        return _CANONICAL[key]
    if key in _NARROWER:
        raise TypeError(
            f"{parsed.name} is not supported and is never narrowed silently: convert it with "
            f"gc_backend.asarray(array, dtype=np.{_NARROWER[key]})"
        )
    raise _unsupported(str(parsed))


def check_quantization(dtype: DTypeLike, quantization: Quantization | None) -> None:
    """Raise unless `dtype` can carry `quantization`. None suits every type."""
    if quantization is None:
        return
    offset = check_instance("quantization", quantization, Quantization).offset
    checked = as_dtype(dtype)
    if checked.name not in _QUANTIZED_NAMES:
        raise TypeError(f"quantization needs dtype uint8, int8 or int16, got {checked.name}")
    if checked == np.int16 and offset != 0:
        raise ValueError(f"quantization of int16 (QSYMM16) needs offset 0, got {offset}")
    limits = np.iinfo(checked)
    if not limits.min <= offset <= limits.max:
        raise ValueError(
            f"quantization of {checked.name} needs an offset from {limits.min} to {limits.max}, "
            f"got {offset}"
        )


def type_name(dtype: DTypeLike, quantization: Quantization | None = None) -> str:
    """A type's name in messages: `float32`, `QASYMM8(scale=0.5, offset=10)`."""
    name = np.dtype(dtype).name
    if quantization is None:
        return name
    return f"{_QUANTIZED_NAMES.get(name, name)}({_parameters(quantization)})"
