"""Activations, and the other layers that are a function of single elements."""

from gc_backend.kernels.elementwise import Function
from gc_backend.kernels.layers import activation as functions
from gc_backend.kernels.layers.arguments import as_choice
from gc_backend.kernels.words import float_word
from gc_backend.ops.apply import TensorLike
from gc_backend.ops.elementwise import destination, elementwise
from gc_backend.runtime import Tensor


def _activate(
    function: Function, x: TensorLike, inplace: bool, out: Tensor | None, **parameters: float
) -> Tensor:
    words = functions.parameter_words(function, parameters)
    out = destination(function.name, x, inplace, out)
    return elementwise(function, (x,), out, parameters=words)


def relu6(x: TensorLike, inplace: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`clip(x, 0, 6)`."""
    return _activate(functions.RELU6, x, inplace, out)


def hardtanh(
    x: TensorLike,
    min_val: float = -1.0,
    max_val: float = 1.0,
    inplace: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`clip(x, min_val, max_val)`."""
    return _activate(functions.HARDTANH, x, inplace, out, min_val=min_val, max_val=max_val)


def leaky_relu(
    x: TensorLike, negative_slope: float = 0.01, inplace: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`x` where it is positive, else `negative_slope * x`."""
    return _activate(functions.LEAKY_RELU, x, inplace, out, negative_slope=negative_slope)


def elu(
    x: TensorLike, alpha: float = 1.0, inplace: bool = False, *, out: Tensor | None = None
) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return _activate(functions.ELU, x, inplace, out, alpha=alpha)


def softplus(
    x: TensorLike, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None
) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` where `beta * x` exceeds the threshold."""
    return _activate(functions.SOFTPLUS, x, False, out, beta=beta, threshold=threshold)


def hardsigmoid(x: TensorLike, inplace: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`clip(x + 3, 0, 6) / 6`."""
    return _activate(functions.HARDSIGMOID, x, inplace, out)


def hardswish(x: TensorLike, inplace: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _activate(functions.HARDSWISH, x, inplace, out)


def silu(x: TensorLike, inplace: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    return _activate(functions.SILU, x, inplace, out)


def gelu(x: TensorLike, approximate: str = "none", *, out: Tensor | None = None) -> Tensor:
    """`x` times the normal distribution function of `x`, or times its "tanh" approximation."""
    exact = as_choice("gelu: approximate", approximate, ("none", "tanh")) == "none"
    return _activate(functions.GELU if exact else functions.GELU_TANH, x, False, out)


def scaled_tanh(
    x: TensorLike, a: float = 1.0, b: float = 1.0, *, out: Tensor | None = None
) -> Tensor:
    """`a * tanh(b * x)`."""
    return _activate(functions.SCALED_TANH, x, False, out, a=a, b=b)


def affine(
    x: TensorLike, scale: float = 1.0, shift: float = 0.0, *, out: Tensor | None = None
) -> Tensor:
    """`scale * x + shift`."""
    return _activate(functions.AFFINE, x, False, out, scale=scale, shift=shift)


def absolute_difference(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`|a - b|` in any type. Unsigned integers do not wrap, and signed ones saturate."""
    return elementwise(functions.ABSOLUTE_DIFFERENCE, (a, b), out, "saturate")


def multiply_scaled(
    a: TensorLike, b: TensorLike, scale: float, *, out: Tensor | None = None
) -> Tensor:
    """`a * b * scale`. The product is not rounded to float16 before it is scaled."""
    word = float_word("multiply_scaled: scale", scale)
    return elementwise(functions.MULTIPLY_SCALED, (a, b), out, parameters=word)
