"""Functions of single elements. All broadcast as in NumPy, and take scalars for any operand."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from gc_backend.core import Quantization, as_bool, check_instance, describe
from gc_backend.kernels import elementwise as functions
from gc_backend.kernels.elementwise import Elementwise, Function
from gc_backend.kernels.launch import check_tensors
from gc_backend.kernels.matrix_addition import MatrixAddition
from gc_backend.kernels.words import element_word, float_word, saturates
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.runtime import Tensor
from gc_backend.runtime.tensor import current_trace

_SCALARS = (float, int, np.integer, np.floating)
_ZERO_WORDS = (float_word("", 0.0), float_word("", -0.0))
_MATRIX_ADDITION = MatrixAddition()
_operation = functools.lru_cache(1024)(Elementwise)


def _is_wide(scalar: Any) -> bool:
    return isinstance(scalar, np.generic) and scalar.itemsize == 8


def _precedence(scalar: Any) -> tuple[bool, bool]:
    """Among scalars alone, the highest becomes the tensor whose type the others take."""
    return isinstance(scalar, (float, np.floating)), isinstance(scalar, np.generic)


def elementwise(
    function: Function,
    operands: Sequence[Any],
    out: Tensor | None,
    policy: str = "wrap",
    quantization: Quantization | None = None,
    parameters: bytes = b"",
) -> Tensor:
    """Apply a function to tensors, host arrays and scalars."""
    if quantization is not None:
        check_instance(f"{function.name}: quantization", quantization, Quantization)
    elif isinstance(out, Tensor):
        quantization = out.layout.quantization
    saturate = saturates(function.name, policy)
    for operand in operands:
        if not isinstance(operand, Tensor):
            break
    else:
        return apply(_operation(function, (), saturate, quantization), operands, parameters, out)

    positions = [index for index, each in enumerate(operands) if isinstance(each, _SCALARS)]
    if len(positions) == len(operands):
        operands = [each.item() if _is_wide(each) else each for each in operands]
        positions.remove(max(positions, key=lambda at: _precedence(operands[at])))
    inputs = tensors(*[each for at, each in enumerate(operands) if at not in positions], out=out)
    words = [element_word(function.name, operands[at], inputs[0].layout) for at in positions]
    operation = _operation(function, tuple(positions), saturate, quantization)
    return apply(operation, inputs, b"".join(words) + parameters, out)


def destination(operation: str, x: TensorLike, inplace: bool, out: Tensor | None) -> Tensor | None:
    """Where the result goes: `x` if `inplace`, else `out`."""
    if not as_bool(f"{operation}: inplace", inplace):
        return out
    if not isinstance(x, Tensor):
        raise TypeError(f"{operation}: inplace needs a Tensor, got {describe(x)}")
    if out is not None:
        raise ValueError(f"{operation}: give inplace or out, got both")
    return x


def add(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: str = "wrap",
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a + b`. Integers "wrap" or "saturate"; quantized results always saturate.

    A quantized result takes `quantization`, else `out`'s, else the first tensor's.
    """
    return elementwise(functions.ADD, (a, b), out, policy, quantization)


def subtract(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: str = "wrap",
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a - b`, with the options of `add`."""
    return elementwise(functions.SUBTRACT, (a, b), out, policy, quantization)


def multiply(
    a: TensorLike,
    b: TensorLike,
    *,
    policy: str = "wrap",
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a * b`, with the options of `add`."""
    return elementwise(functions.MULTIPLY, (a, b), out, policy, quantization)


def divide(
    a: TensorLike,
    b: TensorLike,
    *,
    quantization: Quantization | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`a / b`, for floats and quantized types."""
    return elementwise(functions.DIVIDE, (a, b), out, quantization=quantization)


def minimum(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair; NaN if either is."""
    return elementwise(functions.MINIMUM, (a, b), out)


def maximum(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair; NaN if either is."""
    return elementwise(functions.MAXIMUM, (a, b), out)


def clip(
    x: TensorLike,
    min: TensorLike | None = None,
    max: TensorLike | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`minimum(maximum(x, min), max)`. Either bound may be None."""
    if min is not None and max is not None:
        return elementwise(functions.CLIP, (x, min, max), out)
    if min is not None:
        return maximum(x, min, out=out)
    return minimum(x, x if max is None else max, out=out)


def negative(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`-x`. Integers wrap."""
    return elementwise(functions.NEGATIVE, (x,), out)


def abs(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`|x|`. The lowest integer stays as it is, as in NumPy."""
    return elementwise(functions.ABS, (x,), out)


def square(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`x * x`. Integers wrap."""
    return elementwise(functions.SQUARE, (x,), out)


def relu(x: TensorLike, inplace: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`maximum(x, 0)`."""
    return elementwise(functions.RELU, (x,), destination("relu", x, inplace, out))


def exp(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`e ** x`."""
    return elementwise(functions.EXP, (x,), out)


def log(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm: -inf at 0, NaN below."""
    return elementwise(functions.LOG, (x,), out)


def sqrt(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The square root: NaN below 0."""
    return elementwise(functions.SQRT, (x,), out)


def tanh(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent."""
    return elementwise(functions.TANH, (x,), out)


def sigmoid(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return elementwise(functions.SIGMOID, (x,), out)


def erf(x: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """The error function."""
    return elementwise(functions.ERF, (x,), out)


def matrix_addition(src: TensorLike, dst: Tensor, beta: float = 1.0) -> Tensor:
    """`dst += beta * src` in float32 or float16; returns `dst`. With beta 0, `src` is not read."""
    check_instance("matrix_addition: dst", dst, Tensor)
    inputs = tensors(src, dst)
    word = float_word("matrix_addition: beta", beta)
    if word in _ZERO_WORDS:
        _MATRIX_ADDITION.infer(inputs[0].layout, dst.layout)
        if current_trace() is None:
            check_tensors(_MATRIX_ADDITION, inputs, dst.device)
        return dst
    return apply(_MATRIX_ADDITION, inputs, word, dst)
