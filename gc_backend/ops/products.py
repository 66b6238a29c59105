"""Matrix products and convolution."""

from gc_backend.kernels.convolution import convolution
from gc_backend.kernels.gemm import Gemm, gemm_operation
from gc_backend.kernels.layers.arguments import Pair
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.runtime import Tensor

_MATMUL, _UNIT_WORDS = gemm_operation(1.0, 1.0)
_LINEAR = Gemm(transposed_b=True)


def gemm(
    a: TensorLike,
    b: TensorLike,
    c: TensorLike | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    out: Tensor | None = None,
) -> Tensor:
    """`alpha * a @ b + beta * c`, in float32 or float16, summed in float32 and rounded once.

    Shapes follow numpy.matmul, and `c` broadcasts to the result. With beta 0, `c` is not read.
    """
    operation, words = gemm_operation(alpha, beta)
    inputs = tensors(a, b, out=out) if c is None else tensors(a, b, c, out=out)
    return apply(operation, inputs, words, out)


def matmul(a: TensorLike, b: TensorLike, *, out: Tensor | None = None) -> Tensor:
    """`a @ b`, as numpy.matmul."""
    return apply(_MATMUL, tensors(a, b, out=out), _UNIT_WORDS, out)


def linear(
    x: TensorLike, weight: TensorLike, bias: TensorLike | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`x @ weight.T + bias`, with `weight` shaped (outputs, inputs)."""
    inputs = tensors(x, weight, out=out) if bias is None else tensors(x, weight, bias, out=out)
    return apply(_LINEAR, inputs, _UNIT_WORDS, out)


def conv2d(
    x: TensorLike,
    weight: TensorLike,
    bias: TensorLike | None = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    *,
    padding_after: Pair | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Cross-correlate (N, C, H, W) images with (O, C / groups, KH, KW) filters, padding with zeros.

    Pairs are (y, x). `padding` may be "valid" or "same". It applies to both sides, unless
    `padding_after` gives that of the bottom and the right.
    """
    operation = convolution(stride, padding, dilation, groups, padding_after)
    inputs = tensors(x, weight, out=out) if bias is None else tensors(x, weight, bias, out=out)
    return apply(operation, inputs, out=out)
