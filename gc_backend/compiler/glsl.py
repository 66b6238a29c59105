"""GLSL text for types and conversions, in the terms of shaders/include/types.glsl and math.glsl."""

from typing import Any

import numpy as np

from gc_backend.core.limits import Limits

_KINDS = {"f": ("FP", "float"), "i": ("S", "int"), "u": ("U", "uint")}


def storage_type(dtype: np.dtype[Any]) -> str:
    """The shaders' name for a dtype: FP32, S8, U16 and so on."""
    return f"{_KINDS[dtype.kind][0]}{8 * dtype.itemsize}"


def arithmetic_type(dtype: np.dtype[Any]) -> str:
    """The GLSL type that a dtype is computed in: float, int or uint."""
    return _KINDS[dtype.kind][1]


def scalar(index: int, dtype: np.dtype[Any]) -> str:
    """A run-time scalar of a dtype's arithmetic type."""
    return f"{arithmetic_type(dtype)}_scalar({index})"


def saturated(expression: str, dtype: np.dtype[Any]) -> str:
    """Any number, brought into the range of an integer dtype. Floats truncate and NaN gives 0."""
    return f"saturate_{arithmetic_type(dtype)}({expression}, {8 * dtype.itemsize})"


def converted(expression: str, source: np.dtype[Any], target: np.dtype[Any], saturate: bool) -> str:
    """A `source` value in `target`'s arithmetic type. `as_stored` finishes the conversion."""
    if target.kind != "f" and (saturate or source.kind == "f"):
        return saturated(expression, target)
    return f"{arithmetic_type(target)}({expression})"


def as_stored(expression: str, dtype: np.dtype[Any]) -> str:
    """The value that storing in a dtype and loading again would give: f16 rounds, integers wrap."""
    if dtype.itemsize == 4:
        return expression
    if dtype.kind == "f":
        return f"round_to_half({expression})"
    return f"wrap_{arithmetic_type(dtype)}({expression}, {8 * dtype.itemsize})"


def feature_options(dtypes: set[np.dtype[Any]], limits: Limits) -> dict[str, int]:
    """The options of types.glsl that a shader on these dtypes can use on this device."""
    options = {"BRANCH_FREE": 1} if limits.is_cpu else {}
    if limits.narrow_storage and any(dtype.itemsize < 4 for dtype in dtypes):
        options["NARROW_STORAGE"] = 1
    if limits.exact_float16 and np.dtype(np.float16) in dtypes:
        options["EXACT_FLOAT16"] = 1
    return options
