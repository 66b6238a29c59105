"""Where a tensor's elements lie in its buffer, and the views of them that need no copy."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gc_backend.core.shapes import (
    MAX_RANK,
    Shape,
    ShapeLike,
    as_int,
    as_ints,
    as_shape,
    describe,
    normalize_axis,
)
from gc_backend.core.types import Quantization


def dense_strides(shape: Shape) -> tuple[int, ...]:
    """C-order strides in elements. A zero extent counts as 1, so that no stride is 0."""
    strides = []
    stride = 1
    for extent in reversed(shape):
        strides.append(stride)
        stride *= extent or 1
    return tuple(strides[::-1])


@functools.lru_cache(1024)
def _is_dense(shape: Shape, strides: tuple[int, ...]) -> bool:
    expected = 1
    for extent, stride in zip(shape[::-1], strides[::-1], strict=True):
        if stride != expected and extent != 1:
            return 0 in shape
        expected *= extent
    return True


class Layout(NamedTuple):
    """Element `index` lies at `offset + sum(index * strides)`, all counted in elements."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int
    dtype: np.dtype[Any]
    quantization: Quantization | None

    @classmethod
    def dense(
        cls, shape: Shape, dtype: np.dtype[Any], quantization: Quantization | None = None
    ) -> "Layout":
        """The C-contiguous layout at offset 0. The arguments are taken on trust."""
        return cls(shape, dense_strides(shape), 0, dtype, quantization)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """Bytes in the elements, without the gaps between them."""
        return self.size * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        """Whether the elements are C-contiguous, at any offset. Empty layouts are."""
        return _is_dense(self.shape, self.strides)

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest element index and one past the highest; `(offset, offset)` if empty."""
        low = high = self.offset
        if 0 in self.shape:
            return low, high
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + 1

    @property
    def repeats(self) -> bool:
        """Whether several indices share an element, as after broadcasting."""
        return 0 in self.strides and any(
            stride == 0 and extent > 1
            for extent, stride in zip(self.shape, self.strides, strict=True)
        )

    def select(self, key: object) -> "Layout":
        """The view that NumPy's basic indexing gives: integers, slices, None and Ellipsis."""
        shape, strides = [], []
        offset = self.offset
        axis = 0
        for item in _expand_key(key, len(self.shape)):
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            extent, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                start, count, step = _resolve_slice(item, extent)
                shape.append(count)
                strides.append(stride * step)
            elif -extent <= item < extent:
                start = item % extent
            else:
                raise IndexError(
                    f"index {item} is out of bounds for axis {axis} with size {extent}"
                )
            offset += start * stride
            axis += 1
        if len(shape) > MAX_RANK:
            raise ValueError(f"indexing: the rank is at most {MAX_RANK}, got {len(shape)}")
        return Layout(tuple(shape), tuple(strides), offset, self.dtype, self.quantization)

    def transpose(self, axes: ShapeLike | None = None) -> "Layout":
        """The view with its axes permuted; reversed by default."""
        if axes is None:
            return self._view(self.shape[::-1], self.strides[::-1])
        given = as_ints("transpose: axes", axes)
        order = [normalize_axis("transpose", axis, self.ndim) for axis in given]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(
                f"transpose: axes must name each axis of shape {self.shape} once, got {given}"
            )
        return self._view(
            tuple([self.shape[axis] for axis in order]),
            tuple([self.strides[axis] for axis in order]),
        )

    def reshape(self, shape: ShapeLike) -> "Layout | None":
        """The view with another shape (one extent may be -1), or None if that needs a copy."""
        target = resolve_reshape(self.shape, shape)
        if target == self.shape:
            return self
        if self.is_dense:
            return self._view(target, dense_strides(target))
        strides = _regroup(self.shape, self.strides, target)
        return None if strides is None else self._view(target, strides)

    def broadcast_to(self, shape: ShapeLike) -> "Layout":
        """The view that repeats extents of 1, and adds leading axes, to fill `shape`."""
        target = as_shape(shape)
        if target == self.shape:
            return self
        added = len(target) - len(self.shape)
        if added < 0 or any(
            extent not in (1, target[axis]) for axis, extent in enumerate(self.shape, added)
        ):
            raise ValueError(
                f"broadcast_to: only extents of 1 and new leading axes can be repeated, "
                f"got shape {self.shape} for {target}"
            )
        kept = [
            stride if extent == wanted else 0
            for extent, stride, wanted in zip(self.shape, self.strides, target[added:], strict=True)
        ]
        return self._view(target, (0,) * added + tuple(kept))

    def _view(self, shape: Shape, strides: tuple[int, ...]) -> "Layout":
        return Layout(shape, strides, self.offset, self.dtype, self.quantization)


def _expand_key(key: object, rank: int) -> list[int | slice | None]:
    """The items of an index, with a full slice for each axis that it leaves out."""
    items: list[int | slice | None] = []
    ellipsis_at = None
    for item in key if isinstance(key, tuple) else (key,):
        if item is None or isinstance(item, slice):
            items.append(item)
        elif item is not Ellipsis:
            items.append(_as_index(item))
        elif ellipsis_at is None:
            ellipsis_at = len(items)
        else:
            raise IndexError("an index can only have a single ellipsis ('...')")
    indexed = len(items) - items.count(None)
    if indexed > rank:
        raise IndexError(f"too many indices: the tensor has {rank} axes, got {indexed} indices")
    position = len(items) if ellipsis_at is None else ellipsis_at
    items[position:position] = [slice(None)] * (rank - indexed)
    return items


def _as_index(item: object) -> int:
    try:
        return as_int("index", item)
    except TypeError:
        raise TypeError(
            "indexing takes integers, slices, None and Ellipsis; advanced indexing with lists, "
            f"arrays or masks is not supported, got {describe(item)}"
        ) from None


def _resolve_slice(item: slice, extent: int) -> tuple[int, int, int]:
    """Start, count and step. An unused step is dropped, so that strides stay within the buffer."""
    for bound in (item.start, item.stop, item.step):
        if bound is not None:
            as_int("indexing: each part of a slice", bound)
    selected = range(extent)[item]
    count = len(selected)
    return (selected.start if count else 0), count, (selected.step if count > 1 else 1)


def resolve_reshape(source: Shape, shape: ShapeLike) -> Shape:
    """`shape` with its -1 worked out, so that it holds as many elements as `source`."""
    given = target = as_ints("reshape: shape", shape, minimum=-1)
    size = math.prod(source)
    if given.count(-1) > 1:
        raise ValueError(f"reshape: at most one extent may be -1, got {given}")
    if -1 in given and 0 not in given:
        missing = size // -math.prod(given)
        target = tuple([missing if extent == -1 else extent for extent in given])
    if -1 in target or math.prod(target) != size:
        raise ValueError(
            f"reshape: the new shape must hold exactly the {size} elements of {source}, got {given}"
        )
    # Only beside a zero can an extent be too large.
    return target if size else as_shape(target)


def _regroup(shape: Shape, strides: tuple[int, ...], target: Shape) -> tuple[int, ...] | None:
    """Strides that visit the same elements in the same order under `target`, if any do."""
    axes = [axis for axis in zip(shape, strides, strict=True) if axis[0] != 1]
    result = []
    run, stride = 1, 1  # The evenly spaced elements not yet handed out: their count and spacing.
    for wanted in reversed(target):
        while run % wanted:
            outer_extent, outer_stride = axes.pop()
            if run == 1:
                stride = outer_stride
            elif outer_stride != run * stride:
                return None
            run *= outer_extent
        result.append(stride)
        run //= wanted
        stride *= wanted
    return tuple(result[::-1])
