"""Functions along axes: softmax and the reductions."""

import functools
from collections.abc import Sequence
from typing import Literal

from gc_backend.core import as_bool, as_ints, normalize_axis
from gc_backend.kernels.reduce import Reduce
from gc_backend.kernels.softmax import softmax_operation
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.runtime import Tensor

Axis = int | Sequence[int] | None

_remembered_softmax = functools.lru_cache(256, typed=True)(softmax_operation)


def _softmax(x: TensorLike, axis: int, beta: float, log: bool, out: Tensor | None) -> Tensor:
    plain = type(axis) is int and type(beta) is float
    operation, words = (_remembered_softmax if plain else softmax_operation)(axis, beta, log)
    return apply(operation, tensors(x, out=out), words, out)


def softmax(
    x: TensorLike, axis: int = -1, *, beta: float = 1.0, out: Tensor | None = None
) -> Tensor:
    """`exp(beta * x)`, normalized along an axis. -inf is a mask, whatever the sign of beta.

    An 8-bit quantized input gives a result with scale 1/256 and the type's lowest value as offset.
    """
    return _softmax(x, axis, beta, False, out)


def log_softmax(
    x: TensorLike, axis: int = -1, *, beta: float = 1.0, out: Tensor | None = None
) -> Tensor:
    """The logarithm of `softmax`, computed without it. For floats only."""
    return _softmax(x, axis, beta, True, out)


def _reduce(
    kind: Literal["sum", "mean", "max"],
    x: TensorLike,
    axis: Axis,
    keepdims: bool,
    out: Tensor | None,
) -> Tensor:
    inputs = tensors(x, out=out)
    rank = inputs[0].ndim
    given = range(rank) if axis is None else as_ints(f"{kind}: axis", axis)
    axes = tuple(sorted([normalize_axis(kind, each, rank) for each in given]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"{kind}: an axis may be named only once, got {axis}")
    return apply(Reduce(kind, axes, as_bool(f"{kind}: keepdims", keepdims)), inputs, out=out)


def sum(
    x: TensorLike, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The sum over some axes, by default all. Integers give int32 or uint32, and wrap."""
    return _reduce("sum", x, axis, keepdims, out)


def mean(
    x: TensorLike, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The mean over some axes, by default all. For floats and quantized types."""
    return _reduce("mean", x, axis, keepdims, out)


def max(
    x: TensorLike, axis: Axis = None, *, keepdims: bool = False, out: Tensor | None = None
) -> Tensor:
    """The maximum over some axes, by default all; NaN if any element is."""
    return _reduce("max", x, axis, keepdims, out)
