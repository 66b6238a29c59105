"""Fast tensor kernels on any Vulkan device."""

import importlib
from typing import TYPE_CHECKING

from gc_backend.core import (
    CompileError,
    DeviceError,
    Padding,
    Quantization,
    Steps,
    TensorInfo,
    ValidRegion,
    Window,
    calculate_max_window,
)
from gc_backend.ops.creation import asarray, cast, dequantize, empty, full, quantize, zeros
from gc_backend.ops.elementwise import (
    abs,
    add,
    clip,
    divide,
    erf,
    exp,
    log,
    matrix_addition,
    maximum,
    minimum,
    multiply,
    negative,
    relu,
    sigmoid,
    sqrt,
    square,
    subtract,
    tanh,
)
from gc_backend.ops.layers import *  # noqa: F403
from gc_backend.ops.products import conv2d, gemm, linear, matmul
from gc_backend.ops.reductions import log_softmax, max, mean, softmax, sum
from gc_backend.ops.views import reshape, transpose
from gc_backend.runtime import Device, Tensor, default_device, devices, synchronize
from gc_backend.runtime.profiler import profile

if TYPE_CHECKING:
    from gc_backend.ops.custom import load_kernel
    from gc_backend.ops.fuse import fuse
else:
    # Fusion and the writer load on first use, which keeps the import quick.
    _DEFERRED = {"fuse": "gc_backend.ops.fuse", "load_kernel": "gc_backend.ops.custom"}

    def __getattr__(name):
        if name not in _DEFERRED:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(_DEFERRED[name]), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_DEFERRED})


__all__ = [
    "CompileError",
    "Device",
    "DeviceError",
    "Padding",
    "Quantization",
    "Steps",
    "Tensor",
    "TensorInfo",
    "ValidRegion",
    "Window",
    "abs",
    "add",
    "asarray",
    "calculate_max_window",
    "cast",
    "clip",
    "conv2d",
    "default_device",
    "dequantize",
    "devices",
    "divide",
    "empty",
    "erf",
    "exp",
    "full",
    "fuse",
    "gemm",
    "linear",
    "load_kernel",
    "log",
    "log_softmax",
    "matmul",
    "matrix_addition",
    "max",
    "maximum",
    "mean",
    "minimum",
    "multiply",
    "negative",
    "profile",
    "quantize",
    "relu",
    "reshape",
    "sigmoid",
    "softmax",
    "sqrt",
    "square",
    "subtract",
    "sum",
    "synchronize",
    "tanh",
    "transpose",
    "zeros",
]
