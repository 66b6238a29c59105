"""Layers that change a tensor's extents, or its edges."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from gc_backend.core import (
    Layout,
    Padding,
    as_bool,
    as_ints,
    check_instance,
    describe,
    nested_size,
    normalize_axis,
    type_name,
)
from gc_backend.core.shapes import per_axis
from gc_backend.kernels.convert import Copy
from gc_backend.kernels.layers.arguments import Pair, as_pair
from gc_backend.kernels.layers.movement import (
    FillBorder,
    as_border,
    border_parts,
    check_border,
    replicates,
)
from gc_backend.kernels.layers.resize import resize
from gc_backend.kernels.words import as_finite, element_word
from gc_backend.ops.apply import TensorLike, apply, check_size, tensors
from gc_backend.ops.creation import assign, empty
from gc_backend.runtime import Tensor
from gc_backend.runtime.tensor import current_trace

#: A scale factor stands for the nearest fraction with a denominator up to this, so 1.1 is 11/10.
_MAX_DENOMINATOR = 2**20
_MAX_PARTS = 2**18


def concatenate(
    arrays: Iterable[TensorLike], axis: int | None = 0, *, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one type along an existing axis; with None, flattened."""
    if not np.iterable(arrays):
        raise TypeError(f"concatenate: arrays must be a sequence, got {describe(arrays)}")
    given = list(itertools.islice(arrays, _MAX_PARTS + 1))
    if len(given) > _MAX_PARTS:
        raise ValueError(f"concatenate: joins {_MAX_PARTS:,} tensors at most, got more")
    check_size(sum(map(nested_size, given)), arrays)
    parts = tensors(*given, out=out)
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    if not parts:
        raise ValueError("concatenate: needs at least one tensor, got none")
    axis = normalize_axis("concatenate", axis, parts[0].ndim)
    joined = _joined([part.layout for part in parts], axis)
    if out is not None:
        _check_like(joined, check_instance("concatenate: out", out, Tensor).layout)
    if len(devices := {each.device for each in (*parts, parts[0] if out is None else out)}) > 1:
        raise ValueError(
            f"concatenate: tensors must be on one device, got {' and '.join(map(str, devices))}"
        )
    if out is not None and any(part.overlaps(out) for part in parts):
        return apply(Copy(), (concatenate(parts, axis),), out=out)

    result = _empty_like(parts[0], joined.shape) if out is None else out
    start = 0
    for part in parts:
        stop = start + part.shape[axis]
        assign(result.view(_narrowed(result.layout, axis, start, stop)), part)
        start = stop
    return result


def _check_like(joined: Layout, out: Layout) -> None:
    _require_one_type([joined, out])
    if out.shape != joined.shape:
        raise ValueError(f"concatenate: the output must have shape {joined.shape}, got {out.shape}")


def _require_one_type(parts: Sequence[Layout]) -> None:
    if len({part[3:] for part in parts}) > 1:
        types = " and ".join(dict.fromkeys(type_name(*part[3:]) for part in parts))
        raise TypeError(
            f"concatenate: tensors must have one type, got {types}; convert them with cast, "
            "quantize or dequantize"
        )


def _joined(parts: Sequence[Layout], axis: int) -> Layout:
    _require_one_type(parts)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = " and ".join(dict.fromkeys(str(part.shape) for part in parts))
        raise ValueError(f"concatenate: shapes may differ only along axis {axis}, got {shapes}")
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Layout.dense(tuple(shape), *parts[0][3:])


@functools.lru_cache(1024)  # Indexing takes longer than queueing a small copy.
def _narrowed(layout: Layout, axis: int, start: int, stop: int) -> Layout:
    return layout.select((*[slice(None)] * axis, slice(start, stop)))


def _empty_like(x: Tensor, shape: Sequence[int]) -> Tensor:
    return empty(shape, x.dtype, quantization=x.quantization, device=x.device)


def interpolate(
    x: TensorLike,
    size: Pair | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Resize (N, C, H, W) to a size, or by a factor: "nearest", "nearest-exact" or "bilinear"."""
    (src,) = tensors(x, out=out)
    if src.ndim != 4:
        raise ValueError(f"interpolate: the input must be (N, C, H, W), got shape {src.shape}")
    if (size is None) == (scale_factor is None):
        raise ValueError(
            "interpolate: give one of size and scale_factor, got "
            f"{describe(size)} and {describe(scale_factor)}"
        )
    ratios = None
    if scale_factor is None:
        extents: tuple[int, ...] = as_pair("interpolate: size", size, 1)
    else:
        factors = _factors(scale_factor)
        extents = tuple([math.floor(n * f) for n, f in zip(src.shape[2:], factors, strict=True)])
        recompute = False if recompute_scale_factor is None else recompute_scale_factor
        if not as_bool("interpolate: recompute_scale_factor", recompute):
            ratios = tuple(map(_ratio, factors, src.shape[2:], extents, [mode] * 2))
    return apply(resize(mode, extents, align_corners, ratios), (src,), out=out)


def _factors(scale_factor: float | Sequence[float]) -> list[float]:
    what = "interpolate: scale_factor"
    given = per_axis(what, scale_factor) if np.iterable(scale_factor) else [scale_factor] * 2
    factors = [as_finite(what, each) for each in given]
    if len(factors) != 2 or not all(1 / _MAX_DENOMINATOR <= each < 2**31 for each in factors):
        raise ValueError(
            "interpolate: scale_factor must be one or two numbers from 2**-20 to 2**31, got "
            f"{describe(scale_factor)}"
        )
    return factors


def _ratio(factor: float, old: int, new: int, mode: str) -> Fraction:
    """Inputs to an output. As in PyTorch, "bilinear" copies an axis that keeps its extent."""
    if old == new and isinstance(mode, str) and mode == "bilinear":
        return Fraction(1)
    return 1 / Fraction(factor).limit_denominator(_MAX_DENOMINATOR)


def fill_border(
    x: Tensor, border: int | Padding, mode: str = "constant", value: float = 0
) -> Tensor:
    """Overwrite the outermost rows and columns of each plane, in place; returns `x`.

    They take a "constant" value, or "replicate" the nearest element inside them.
    """
    check_instance("fill_border: x", x, Tensor)
    return _fill_border("fill_border", x, as_border("fill_border", border), mode, value)


def _fill_border(operation: str, x: Tensor, border: Padding, mode: str, value: float) -> Tensor:
    replicate = replicates(operation, mode)
    check_border(operation, x.shape, border, replicate)
    word = element_word(operation, value, x.layout)
    if current_trace() is None:
        return apply(FillBorder(border, replicate), (x,), word, out=x)
    # A sketch takes an operation to write all of its output, so it gets each side on its own.
    for part, nearest in border_parts(x.shape[-2], x.shape[-1], border):
        x[(..., *part)] = x[(..., *nearest)] if replicate else value
    return x


def pad(
    x: TensorLike, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """A copy with a border: `pad` is (left, right) or (left, right, top, bottom)."""
    (src,) = tensors(x)
    sizes = as_ints("pad: pad", pad, 0)
    if len(sizes) not in (2, 4) or len(sizes) > 2 * src.ndim:
        raise ValueError(
            f"pad: needs two sizes for each of the last one or two axes, got {describe(pad)} for "
            f"shape {src.shape}"
        )
    left, right, top, bottom = (*sizes, 0, 0)[:4]
    *planes, height, width = src.shape if src.ndim > 1 else (1, *src.shape)
    result = _empty_like(src, (*planes, top + height + bottom, left + width + right))
    rows = _narrowed(result.layout, len(planes), top, top + height)
    assign(result.view(_narrowed(rows, len(planes) + 1, left, left + width)), src)
    _fill_border(
        "pad", result, Padding(top, right, bottom, left), mode, 0 if value is None else value
    )
    return result if src.ndim > 1 else result[0]
