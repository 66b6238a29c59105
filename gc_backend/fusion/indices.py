"""Index maps, which let a kernel compute a value through the views that it is read by.

An index map is a Layout over a kernel's space whose "addresses" are flat indices into some shape.
"""

import functools

from gc_backend.core import Layout, Shape, dense_strides
from gc_backend.kernels.job import S32


def index_map(shape: Shape, strides: tuple[int, ...], offset: int = 0) -> Layout:
    """An index map, in a form in which equal maps compare equal."""
    used = tuple([step if extent > 1 else 0 for extent, step in zip(shape, strides, strict=True)])
    return Layout(shape, used, offset, S32, None)


def identity(shape: Shape) -> Layout:
    """Takes each point to its own flat index."""
    return index_map(shape, dense_strides(shape))


@functools.lru_cache(4096)
def compose(index: Layout, target: Layout) -> Layout | None:
    """Where `target` has the elements that `index` picks; None if strides cannot say that."""
    runs: list[tuple[int, int]] = []  # The target's evenly spaced stretches, innermost first.
    for extent, stride in zip(target.shape[::-1], target.strides[::-1], strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * extent, runs[-1][1])
        elif extent > 1:
            runs.append((extent, stride))

    # Flat indices are numbers with a digit for each run. The sum is linear unless a digit carries.
    start, steps = index.offset, [abs(step) for step in index.strides]
    offset, strides = target.offset, [0] * index.ndim
    for extent, stride in runs:
        start, first = divmod(start, extent)
        digits = []
        for dim, step in enumerate(index.strides):
            steps[dim], digit = divmod(steps[dim], extent)
            digits.append(digit if step > 0 else -digit)
            strides[dim] += digits[-1] * stride
        low, high = index._replace(strides=tuple(digits), offset=first).bounds
        if low < 0 or high > extent:
            return None
        offset += first * stride
    return target._replace(shape=index.shape, strides=tuple(strides), offset=offset)


def inverse(index: Layout) -> Layout | None:
    """The map back, if `index` only reorders whole rows: scattering single elements is slow."""
    dims = [dim for dim in range(index.ndim) if index.shape[dim] > 1]
    order = sorted(dims, key=lambda dim: -index.strides[dim])
    shape = tuple([index.shape[dim] for dim in order])
    is_onto = tuple([index.strides[dim] for dim in order]) == dense_strides(shape)
    if index.offset or not is_onto or order[-1:] != dims[-1:]:
        return None
    flat = dense_strides(index.shape)
    return index_map(shape, tuple([flat[dim] for dim in order]))
