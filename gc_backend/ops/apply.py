"""Turns users' operands into tensors, and hands an operation to the device."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from gc_backend.core import (
    Quantization,
    as_dtype,
    check_instance,
    check_quantization,
    describe,
    nested_size,
)
from gc_backend.core.arrays import as_numpy, is_array
from gc_backend.core.limits import MAX_TENSOR_BYTES
from gc_backend.kernels.launch import launch, launch_into
from gc_backend.kernels.operation import Operation
from gc_backend.runtime import Device, Tensor, default_device
from gc_backend.runtime.tensor import current_trace

TensorLike: TypeAlias = Tensor | ArrayLike

_DEFAULT_DTYPES = {"f": as_dtype("float32"), "i": as_dtype("int32"), "u": as_dtype("int32")}


def host_array(value: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`value` as a NumPy array of a supported dtype, in any layout and byte order."""
    array, given = (value, value.dtype) if type(value) is np.ndarray else _as_array(value)
    if given.kind not in "biuf":
        raise TypeError(
            f"expected a tensor, an array of real numbers or a number, got {describe(value)}"
        )
    if (trace := current_trace()) is not None:
        trace.arrays.append(value if is_array(value) else array)
    target = as_dtype(given if dtype is None else dtype)
    if array.dtype is target or np.can_cast(array.dtype, target, "equiv"):
        return array
    check_size(array.size * target.itemsize, array)
    if target.kind != "f" and array.size:
        limits = np.iinfo(target)
        if not limits.min <= array.min().item() <= array.max().item() <= limits.max:
            raise ValueError(
                f"values must fit {target}, got a range of {array.min()} to {array.max()}; "
                "cast saturates or wraps"
            )
    with np.errstate(over="ignore"):
        return array.astype(target)


def _as_array(value: Any) -> tuple[NDArray[Any], np.dtype[Any]]:
    """Anything but a plain array as one, and the dtype that it stands for."""
    if isinstance(value, np.ndarray) and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask; pass array.filled(value)")
    if is_array(value) or hasattr(value, "dtype"):
        array = as_numpy(value)
        return array, array.dtype
    check_size(4 * nested_size(value), value)
    array = np.asarray(value)
    return array, _DEFAULT_DTYPES.get(array.dtype.kind, array.dtype)


def check_size(nbytes: int, value: Any) -> None:
    """Refuse what would be too large, before the host converts it."""
    if nbytes >= MAX_TENSOR_BYTES:
        raise MemoryError(
            f"a tensor must be smaller than 4 GiB, got at least {min(nbytes, 2**64):,} bytes in "
            f"{describe(value)}"
        )


def upload(array: NDArray[Any], quantization: Quantization | None, device: Device) -> Tensor:
    """A new tensor with the values of a `host_array`."""
    dtype = as_dtype(array.dtype)
    if quantization is not None:
        check_quantization(dtype, quantization)
    tensor = Tensor.dense(array.shape, dtype, quantization, device)
    tensor.upload(np.asarray(array, dtype, "C"))
    return tensor


def tensors(*operands: Any, out: Tensor | None = None) -> Sequence[Tensor]:
    """The operands as tensors. Host arrays go to the device of the first tensor among them."""
    for operand in operands:
        if not isinstance(operand, Tensor):
            break
    else:
        return operands
    present = [each.device for each in (*operands, out) if isinstance(each, Tensor)]
    device = present[0] if present else default_device()
    return [
        each if isinstance(each, Tensor) else upload(host_array(each), None, device)
        for each in operands
    ]


def apply(
    operation: Operation,
    inputs: Sequence[Tensor],
    scalars: bytes | Callable[[], bytes] = b"",
    out: Tensor | None = None,
    device: Device | None = None,
) -> Tensor:
    """Queue an operation into `out`, or into a new tensor. One without inputs needs `device`.

    `scalars` are its run-time words, or a function that gives fresh ones (8 at most) for each run.
    """
    if out is not None and not isinstance(out, Tensor):
        check_instance(f"{operation.name}: out", out, Tensor)
    if (trace := current_trace()) is not None:
        return trace.apply(operation, inputs, scalars, out, device)
    if callable(scalars):
        scalars = scalars()
    if out is None:
        return launch(operation, inputs, device or inputs[0].device, scalars)
    return launch_into(operation, inputs, out, scalars)
