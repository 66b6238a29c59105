"""Gives Tensor its operators, its host access, and its place among other array libraries."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gc_backend.core import type_name
from gc_backend.ops import creation, elementwise, views
from gc_backend.ops.apply import TensorLike
from gc_backend.runtime import Tensor
from gc_backend.runtime.tensor import current_trace, refuse_while_tracing


def _matmul(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    from gc_backend.ops.products import matmul  # Slow to import.

    return matmul(a, b, out=out)


_UFUNCS: dict[np.ufunc, Callable[..., Tensor]] = {
    np.add: elementwise.add,
    np.subtract: elementwise.subtract,
    np.multiply: elementwise.multiply,
    np.divide: elementwise.divide,
    np.minimum: elementwise.minimum,
    np.maximum: elementwise.maximum,
    np.negative: elementwise.negative,
    np.absolute: elementwise.abs,
    np.square: elementwise.square,
    np.exp: elementwise.exp,
    np.log: elementwise.log,
    np.sqrt: elementwise.sqrt,
    np.tanh: elementwise.tanh,
    np.matmul: _matmul,
}
_BINARY_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "matmul": _matmul,
}
_DLPACK_CPU = (1, 0)


def numpy(self: Tensor) -> NDArray[Any]:
    refuse_while_tracing("reading a tensor's values")
    self.require_memory("numpy")
    return (self if self.layout.is_dense else creation.copy(self)).download()


def write(self: Tensor, array: TensorLike) -> None:
    is_traced = current_trace() is not None
    if not is_traced:
        self.require_memory("write")
    value = array if isinstance(array, Tensor) else creation.stored_values(array, self.layout)
    if value.shape != self.shape:
        raise ValueError(f"write: the array must have shape {self.shape}, got {value.shape}")
    if is_traced or isinstance(value, Tensor) or not self.layout.is_dense:
        creation.assign(self, value)
    else:
        self.upload(np.asarray(value, self.dtype, order="C"))


def item(self: Tensor) -> Any:
    if self.size != 1:
        raise ValueError(f"a number needs a tensor of one element, got shape {self.shape}")
    return numpy(self).item()


def _array(self: Tensor, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
    if copy is False:
        raise ValueError("a Tensor is in device memory, so reading it always copies")
    return np.asarray(numpy(self), dtype)


def _dlpack(self: Tensor, *, copy: bool | None = None, **options: Any) -> Any:
    if copy is False:
        raise BufferError("a Tensor is in device memory, so exporting it always copies")
    return numpy(self).__dlpack__(**options)


def _array_ufunc(
    self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any
) -> Tensor:
    (out,) = options.pop("out", (None,))[:1]
    if method != "__call__" or options or ufunc not in _UFUNCS:
        raise TypeError(
            f"numpy.{ufunc.__name__} has no device form for this call; read the tensor with "
            ".numpy() to compute on the host"
        )
    return _UFUNCS[ufunc](*inputs, out=out)


def _compare(self: Tensor, other: object) -> NoReturn:
    raise TypeError("tensors are not compared on the device; read them with .numpy() first")


def _len(self: Tensor) -> int:
    if not self.shape:
        raise TypeError("a tensor of rank 0 has no length")
    return self.shape[0]


def _iter(self: Tensor) -> Iterator[Tensor]:
    return map(self.__getitem__, range(len(self)))


def _repr(self: Tensor) -> str:
    details = (
        f"shape={self.shape}, {type_name(self.dtype, self.quantization)}, on {self.device.name}"
    )
    if not self.is_allocated:
        return f"Tensor(unallocated, {details})"
    if self.block is None or current_trace() is not None:
        return f"Tensor(traced, {details})"
    options = np.get_printoptions()
    edge, summarize = options["edgeitems"], self.size > options["threshold"]
    shown = self  # Only the edges of a large tensor are printed, so only they are read.
    for axis, extent in enumerate(self.shape):
        if summarize and extent > 2 * edge + 1:
            before = (slice(None),) * axis
            shape = (*shown.shape[:axis], 2 * edge + 1, *shown.shape[axis + 1 :])
            edges = Tensor.dense(shape, self.dtype, self.quantization, self.device)
            edges[(*before, slice(edge + 1))] = shown[(*before, slice(edge + 1))]
            edges[(*before, slice(edge + 1, None))] = shown[(*before, slice(extent - edge, None))]
            shown = edges
    values = np.array2string(
        numpy(shown), separator=", ", prefix="Tensor(", threshold=0 if summarize else None
    )
    return f"Tensor({values}, {details})"


def _restore(array: NDArray[Any], quantization: Any) -> Tensor:
    return creation.asarray(array, quantization=quantization)


def _spread(arguments: tuple[Any, ...]) -> Any:
    """`f(2, 3)` and `f((2, 3))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments


def _binary_methods(name: str, function: Callable[..., Tensor]) -> dict[str, Callable[..., Tensor]]:
    return {
        f"__{name}__": function,
        f"__r{name}__": lambda self, other: function(other, self),
        f"__i{name}__": lambda self, other: function(self, other, out=self),
    }


def install() -> None:
    """Set the methods that gc_backend/runtime/operators.pyi declares."""
    methods: dict[str, Any] = {
        "numpy": numpy,
        "write": write,
        "item": item,
        "tolist": lambda self: numpy(self).tolist(),
        "copy": creation.copy,
        "to": creation.to_device,
        "reshape": lambda self, *shape: views.reshape(self, _spread(shape)),
        "transpose": lambda self, *axes: views.transpose(self, _spread(axes or (None,))),
        "T": property(views.transpose),
        "mT": property(lambda self: views.transpose(self, (*range(self.ndim - 2), -1, -2))),
        "__getitem__": lambda self, key: self.view(self.layout.select(key)),
        "__setitem__": lambda self, key, value: creation.assign(self[key], value),
        "__len__": _len,
        "__iter__": _iter,
        "__float__": lambda self: float(item(self)),
        "__int__": lambda self: int(item(self)),
        "__bool__": lambda self: bool(item(self)),
        "__neg__": elementwise.negative,
        "__pos__": creation.copy,
        "__abs__": elementwise.abs,
        "__array__": _array,
        "__array_ufunc__": _array_ufunc,
        "__dlpack__": _dlpack,
        "__dlpack_device__": lambda self: _DLPACK_CPU,
        "__repr__": _repr,
        "__reduce__": lambda self: (_restore, (numpy(self), self.quantization)),
        "__copy__": creation.copy,
        "__deepcopy__": lambda self, memo: creation.copy(self),
        **{f"__{name}__": _compare for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    }
    for name, function in _BINARY_OPERATORS.items():
        methods |= _binary_methods(name, function)
    for name, method in methods.items():
        setattr(Tensor, name, method)
