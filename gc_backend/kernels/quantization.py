"""GLSL that moves between a tensor's stored values and the real numbers they stand for."""

import numpy as np

from gc_backend.core import Layout
from gc_backend.kernels.job import S32, Scalars


def real_value(expression: str, layout: Layout, scalars: Scalars) -> str:
    """An element of the tensor, dequantized if it is quantized."""
    if (quantization := layout.quantization) is None:
        return expression
    scale, offset = scalars.constant(quantization.scale), scalars.constant(quantization.offset, S32)
    return f"dequantize(int({expression}), {scale}, {offset})"


def stored_value(expression: str, layout: Layout, scalars: Scalars, *, nan: bool = True) -> str:
    """A result for the tensor, quantized if it is quantized. `nan` says that it may be NaN."""
    if (quantization := layout.quantization) is None:
        return expression
    if nan:
        expression = f"zero_if_nan({expression})"
    inverse = scalars.constant(1 / quantization.scale)
    offset = scalars.constant(quantization.offset, S32)
    limits = np.iinfo(layout.dtype)
    code = f"quantize({expression}, {inverse}, {offset}, {limits.min}, {limits.max})"
    return code if layout.dtype.kind == "i" else f"uint({code})"
