"""Makes tensors, and converts between their types."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gc_backend.core import (
    Layout,
    Quantization,
    ShapeLike,
    TensorInfo,
    as_dtype,
    as_shape,
    check_instance,
    check_quantization,
    describe,
    type_name,
)
from gc_backend.kernels.convert import Cast, Copy, Fill, Requantize
from gc_backend.kernels.words import element_word, saturates
from gc_backend.ops.apply import TensorLike, apply, host_array, tensors, upload
from gc_backend.runtime import DeviceLike, Tensor, find_device

_COPY = Copy()


def asarray(
    array: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    quantization: Quantization | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor with a copy of a host array's values; a Tensor that needs no change is returned.

    Lists and Python numbers become float32 or int32. With `quantization`, the values are the
    stored integers: `quantize` makes those from real values.
    """
    if not isinstance(array, Tensor):
        return upload(host_array(array, dtype), quantization, find_device(device))
    tensor = array if device is None else to_device(array, device)
    if dtype is not None and as_dtype(dtype) != tensor.dtype:
        tensor = cast(tensor, dtype)
    check_quantization(tensor.dtype, quantization)
    if quantization is None or quantization == tensor.quantization:
        return tensor
    if tensor.quantization is not None:
        raise TypeError(
            f"asarray: the tensor already is {type_name(*tensor.layout[3:])}; quantize changes that"
        )
    return tensor.view(tensor.layout._replace(quantization=quantization))


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = np.float32,
    *,
    quantization: Quantization | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor whose contents are undefined."""
    dtype = as_dtype(dtype)
    check_quantization(dtype, quantization)
    return Tensor.dense(as_shape(shape), dtype, quantization, find_device(device))


def full(
    shape: ShapeLike,
    value: float,
    dtype: DTypeLike = np.float32,
    *,
    quantization: Quantization | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor of one value, which is a real value if the tensor is quantized."""
    layout = TensorInfo(shape, dtype, quantization).layout
    return apply(Fill(layout), (), element_word("full", value, layout), device=find_device(device))


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = np.float32,
    *,
    quantization: Quantization | None = None,
    device: DeviceLike = None,
) -> Tensor:
    """A tensor of zeros. If it is quantized, it stores the offset."""
    return full(shape, 0, dtype, quantization=quantization, device=device)


def copy(x: Tensor) -> Tensor:
    """A C-contiguous copy."""
    return apply(_COPY, (x,))


def assign(target: Tensor, value: Any) -> None:
    """Overwrite a tensor with a scalar, or with an array that broadcasts to its shape."""
    layout = target.layout
    if isinstance(value, Real):
        like = Layout.dense(layout.shape, layout.dtype, layout.quantization)
        apply(Fill(like), (), element_word("assignment", value, layout), target)
        return
    if not isinstance(value, Tensor):
        value = upload(stored_values(value, layout), layout.quantization, target.device)
    elif value.is_allocated and value.layout == layout and value.coincides(target):
        return  # The second half of `x[key] += y`.
    while value.ndim > layout.ndim and value.shape[0] == 1:
        value = value[0]
    apply(Copy(layout.shape), (value,), out=target)


def stored_values(value: Any, layout: Layout) -> np.ndarray[Any, Any]:
    """A host array or list that is to be stored, as it is, in a tensor of this layout."""
    array = host_array(value, None if hasattr(value, "dtype") else layout.dtype)
    if layout.dtype.kind != "f" and array.size and np.asarray(value).dtype.kind == "f":
        raise TypeError(
            f"assignment: a {type_name(*layout[3:])} tensor stores integers, got "
            f"{describe(value)}; convert the values with cast or quantize"
        )
    if as_dtype(array.dtype) != layout.dtype:
        raise TypeError(
            f"assignment: the array must be {layout.dtype} like the tensor, got {array.dtype}; "
            "convert it with cast or astype"
        )
    return array


def to_device(x: Tensor, device: DeviceLike) -> Tensor:
    """The tensor if it is on the device, else a copy there."""
    found = find_device(device)
    return x if found is x.device else upload(x.numpy(), x.quantization, found)


def cast(
    x: TensorLike, dtype: DTypeLike, *, policy: str = "saturate", out: Tensor | None = None
) -> Tensor:
    """Convert to another dtype. Integers that do not fit "saturate" or "wrap".

    Floats become integers by truncation, always saturate, and give 0 for NaN.
    """
    return apply(Cast(as_dtype(dtype), saturates("cast", policy)), tensors(x, out=out), out=out)


def quantize(
    x: TensorLike, dtype: DTypeLike, quantization: Quantization, *, out: Tensor | None = None
) -> Tensor:
    """`round(x / scale) + offset`, ties to even, saturated. `x` is float or quantized."""
    check_quantization(dtype, check_instance("quantize: quantization", quantization, Quantization))
    return apply(Requantize(as_dtype(dtype), quantization), tensors(x, out=out), out=out)


def dequantize(x: Tensor, dtype: DTypeLike = np.float32, *, out: Tensor | None = None) -> Tensor:
    """`scale * (x - offset)`, as float32 or float16."""
    return apply(Requantize(as_dtype(dtype), None), tensors(x, out=out), out=out)
