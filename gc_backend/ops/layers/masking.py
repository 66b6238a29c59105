"""Dropout."""

import os
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from gc_backend.core import ShapeLike, TensorInfo, as_bool
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.layers.dropout import (
    SEED_BYTES,
    Dropout,
    Seed,
    generator,
    kept_scale,
    rate_words,
)
from gc_backend.ops.apply import TensorLike, apply, tensors
from gc_backend.ops.elementwise import destination
from gc_backend.ops.layers.activations import multiply_scaled
from gc_backend.runtime import DeviceLike, Tensor, find_device
from gc_backend.runtime.tensor import current_trace


def _words(p: float, seed: Seed) -> bytes | Callable[[], bytes]:
    rate = rate_words(p)
    if seed is None:
        return lambda: rate + os.urandom(SEED_BYTES)
    if isinstance(seed, np.random.Generator):
        if (trace := current_trace()) is not None:
            trace.generators.append(seed)
        return lambda: rate + seed.bytes(SEED_BYTES)
    return rate + generator(seed).bytes(SEED_BYTES)


def dropout(
    x: TensorLike,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    seed: Seed = None,
    mask: TensorLike | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """`x * mask / (1 - p)`, where the mask is 0 with probability `p`, else 1.

    Each run draws a new mask. A NumPy Generator as `seed` makes their series repeatable, and an
    integer always gives the same one. A given `mask` is used instead. Unless `training`, the result
    is `x` as it is.
    """
    out = destination("dropout", x, inplace, out)
    if seed is not None and mask is not None:
        raise ValueError("dropout: give seed or mask, got both")
    words = _words(p, seed)
    (src,) = tensors(x, out=out)
    if not as_bool("dropout: training", training):
        return src if out is None else apply(Copy(), (src,), out=out)
    if mask is not None:
        return multiply_scaled(src, mask, kept_scale(p), out=out)
    return apply(Dropout(), (src,), words, out)


def dropout_mask(
    shape: ShapeLike,
    p: float = 0.5,
    dtype: DTypeLike = np.float32,
    *,
    seed: Seed = None,
    device: DeviceLike = None,
) -> Tensor:
    """The mask of zeros and ones that `dropout` draws with this seed."""
    operation = Dropout(TensorInfo(shape, dtype).layout)
    return apply(operation, (), _words(p, seed), device=find_device(device))
