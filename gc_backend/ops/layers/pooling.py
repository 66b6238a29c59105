"""Pooling of the last two axes."""

from gc_backend.core import as_int
from gc_backend.kernels.layers.arguments import Pair, as_pair
from gc_backend.kernels.layers.pooling import check_planes, pooling
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.runtime import Tensor


def max_pool2d(
    x: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The maximum of each window; NaN if any element is. The stride defaults to the window."""
    operation = pooling("max", kernel_size, stride, padding, dilation, ceil_mode)
    return apply(operation, tensors(x, out=out), out=out)


def avg_pool2d(
    x: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The mean of each window. What `ceil_mode` adds beyond the padding never counts."""
    divisor = divisor_override
    if divisor is not None and (divisor := as_int("avg_pool2d: divisor_override", divisor)) == 0:
        raise ValueError("avg_pool2d: divisor_override must not be zero, got 0")
    options = (ceil_mode, count_include_pad, divisor)
    operation = pooling("avg", kernel_size, stride, padding, 1, *options)
    return apply(operation, tensors(x, out=out), out=out)


def l2_pool2d(
    x: TensorLike,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """The root mean square of each window: `sqrt(avg_pool2d(x * x, ...))`."""
    operation = pooling("l2", kernel_size, stride, padding, 1, ceil_mode, count_include_pad)
    return apply(operation, tensors(x, out=out), out=out)


def _adaptive(kind: str, x: TensorLike, output_size: Pair, out: Tensor | None) -> Tensor:
    name = f"adaptive_{kind}_pool2d"
    (src,) = tensors(x, out=out)
    check_planes(name, src.shape)
    size = as_pair(f"{name}: output_size", output_size, 1)
    window, rest = zip(*map(divmod, src.shape[-2:], size), strict=True)
    if any(rest):
        raise ValueError(
            f"{name}: output_size must divide H and W, got {size} for shape {src.shape}"
        )
    return apply(pooling(kind, window), (src,), out=out)


def adaptive_avg_pool2d(x: TensorLike, output_size: Pair, *, out: Tensor | None = None) -> Tensor:
    """Average pooling down to a size that divides the input's. Size 1 is global pooling."""
    return _adaptive("avg", x, output_size, out)


def adaptive_max_pool2d(x: TensorLike, output_size: Pair, *, out: Tensor | None = None) -> Tensor:
    """Max pooling down to a size that divides the input's. Size 1 is global pooling."""
    return _adaptive("max", x, output_size, out)
