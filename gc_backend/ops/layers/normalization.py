"""Normalization of (N, C, ...) tensors."""

from gc_backend.core import as_bool
from gc_backend.kernels.layers.normalization import (
    NormalizeChannels,
    batch_norm_of,
    epsilon_word,
    local_response,
)
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.runtime import Tensor


def batch_norm(
    x: TensorLike,
    running_mean: TensorLike,
    running_var: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """`weight * (x - running_mean) / sqrt(running_var + eps) + bias` along axis 1.

    The vectors have the type of `x`, or float32. It is for inference: `training` must be False, and
    `momentum` then has no effect.
    """
    if as_bool("batch_norm: training", training):
        raise ValueError("batch_norm: only the running statistics can be used, got training=True")
    operation, inputs = batch_norm_of(x, running_mean, running_var, weight, bias)
    return apply(operation, tensors(*inputs, out=out), epsilon_word(eps), out)


def normalize_channels(
    x: TensorLike, mean: TensorLike, std: TensorLike, *, out: Tensor | None = None
) -> Tensor:
    """`(x - mean) / std` along axis 1. The vectors have the type of `x`, or float32."""
    return apply(NormalizeChannels(), tensors(x, mean, std, out=out), out=out)


def local_response_norm(
    x: TensorLike,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    *,
    across: str = "channels",
    out: Tensor | None = None,
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where `m` is the mean square of the neighbours.

    They are `size` "channels", `size` elements of the "width", or a square in the "plane". Those
    beyond the tensor count as 0.
    """
    operation, words = local_response(size, alpha, beta, k, across)
    return apply(operation, tensors(x, out=out), words, out)
