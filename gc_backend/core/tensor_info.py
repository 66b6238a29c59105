"""A tensor's metadata: shape, type, padding, strides and valid region."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gc_backend.core.layout import Layout, dense_strides
from gc_backend.core.regions import (
    NO_PADDING,
    Padding,
    ValidRegion,
    as_padding,
    as_region,
    intersect_valid_regions,
)
from gc_backend.core.shapes import (
    Shape,
    ShapeLike,
    as_bool,
    as_int,
    as_ints,
    as_shape,
    check_instance,
)
from gc_backend.core.types import Quantization, as_dtype, check_quantization, type_name

__all__ = ["Padding", "TensorInfo", "ValidRegion", "intersect_valid_regions"]

_AUTO_PADDING_BY_RANK = (NO_PADDING, Padding(0, 36, 0, 4), Padding(4, 36, 4, 4))


class TensorInfo:
    """Describes a tensor without holding its storage.

    Padding surrounds each XY plane. An axis beyond the rank counts as an extent of 1.
    """

    __slots__ = ("_layout", "_padding", "_resizable", "_total_size", "_valid_region", "allocations")

    def __init__(
        self, shape: ShapeLike, dtype: DTypeLike, quantization: Quantization | None = None
    ) -> None:
        layout = Layout.dense(as_shape(shape), as_dtype(dtype), quantization)
        check_quantization(layout.dtype, quantization)
        self._adopt(layout, layout.nbytes, resizable=True)

    def _adopt(self, layout: Layout, total_size: int, *, resizable: bool) -> None:
        self._layout = layout
        self._total_size = total_size
        self._resizable = resizable
        self._padding = NO_PADDING
        self._valid_region: ValidRegion | None = None
        #: For the library's own use: the tensors of this info that have not been freed.
        self.allocations = 0

    @staticmethod
    def from_layout(layout: Layout, *, total_size: int | None = None) -> "TensorInfo":
        """A non-resizable, unpadded info for `layout` in a buffer of `total_size` bytes.

        By default the buffer ends with the layout's highest element.
        """
        check_instance("from_layout: layout", layout, Layout)
        if total_size is None:
            total_size = layout.bounds[1] * layout.dtype.itemsize
        info = TensorInfo.__new__(TensorInfo)
        info._adopt(layout, as_int("from_layout: total_size", total_size, 0), resizable=False)
        return info

    @property
    def layout(self) -> Layout:
        """The current layout, in elements."""
        return self._layout

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def quantization(self) -> Quantization | None:
        return self._layout.quantization

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def size(self) -> int:
        """The number of elements, without padding."""
        return self._layout.size

    @property
    def element_size(self) -> int:
        """Bytes per element."""
        return self._layout.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """Bytes from one element to the next along each axis."""
        return tuple(stride * self.element_size for stride in self.layout.strides)

    @property
    def offset_first_element(self) -> int:
        """Bytes from the start of the buffer to the element at index 0."""
        return self.layout.offset * self.element_size

    @property
    def total_size(self) -> int:
        """Bytes in the whole buffer, padding included."""
        return self._total_size

    @property
    def padding(self) -> Padding:
        """The elements around each plane that a kernel may read and overwrite."""
        return self._padding

    @property
    def is_view(self) -> bool:
        """Whether the elements are a selection from a buffer laid out for another tensor."""
        if self._padding != NO_PADDING:
            return False
        fills_buffer = self.size * self.element_size == self._total_size
        return not (fills_buffer and self._layout.offset == 0 and self._layout.is_dense)

    @property
    def is_resizable(self) -> bool:
        """Whether the layout may still change. Allocating clears it and freeing restores it."""
        return self._resizable

    @is_resizable.setter
    def is_resizable(self, value: bool) -> None:
        resizable = as_bool("is_resizable", value)
        if resizable and self.is_view:
            raise ValueError(f"is_resizable: a view's layout is fixed, got True for {self}")
        self._resizable = resizable

    @property
    def valid_region(self) -> ValidRegion:
        """The elements that hold meaningful values; at first, all of them."""
        return self._valid_region or ValidRegion.whole(self.shape)

    @valid_region.setter
    def valid_region(self, value: ValidRegion) -> None:
        region = as_region("valid_region", value)
        if not region.fits(self.shape):
            raise ValueError(f"valid_region must lie inside shape {self.shape}, got {region}")
        self._valid_region = region

    def extent(self, axis: int) -> int:
        """The extent along a negative axis; 1 beyond the rank."""
        return self.shape[axis] if axis >= -self.ndim else 1

    def can_pad(self, axis: int) -> bool:
        """Whether `padding` can still grow along x (axis -1) or y (axis -2)."""
        return self._resizable

    def extend_padding(self, padding: Padding) -> bool:
        """Raise each side to at least `padding`'s. Returns whether any side grew."""
        wanted = as_padding("extend_padding: padding", padding)
        self._check_resizable("extend_padding")
        merged = Padding(*map(max, self._padding, wanted))
        if merged == self._padding:
            return False
        self._lay_out(self.shape, merged)
        return True

    def auto_padding(self) -> bool:
        """Extend to a generous padding that suits most kernels. Returns whether any side grew."""
        return self.extend_padding(_AUTO_PADDING_BY_RANK[min(self.ndim, 2)])

    def subtensor(
        self, shape: ShapeLike, coords: ShapeLike, *, extend_parent: bool = False
    ) -> "TensorInfo":
        """The box of `shape` at `coords`, as a view that follows this info's later changes.

        With `extend_parent`, this info grows to hold the box.
        """
        extend_parent = as_bool("subtensor: extend_parent", extend_parent)
        box = ValidRegion(as_ints("subtensor: coords", coords, minimum=0), as_shape(shape))
        received = f"got shape {box.shape} at {box.anchor} in {self.shape}"
        if not len(box.anchor) == len(box.shape) == self.ndim:
            raise ValueError(f"subtensor: shape and coords need the parent's rank, {received}")
        if not box.fits(self.shape):
            if not extend_parent:
                raise ValueError(f"subtensor: the view must lie inside its parent, {received}")
            if self.is_view:
                raise ValueError(f"subtensor: a parent that is a view cannot grow, {received}")
            self._grow_to_hold(box)
        return _SubTensorInfo(self, box, extend_parent)

    def _grow_to_hold(self, box: ValidRegion) -> None:
        self._check_resizable("subtensor")
        shape = as_shape(max(self.shape[axis], box.span(axis)[1]) for axis in range(-self.ndim, 0))
        self._lay_out(shape, self._padding)
        self._valid_region = None

    def _check_resizable(self, operation: str) -> None:
        if not self.is_resizable:
            raise ValueError(
                f"{operation}: the tensor must be resizable (configure first, then allocate), "
                f"got {self}"
            )

    def _lay_out(self, shape: Shape, padding: Padding) -> None:
        height, width = (1, 1, *shape)[-2:]
        pitch = padding.left + width + padding.right
        padded = (*shape[:-2], padding.top + height + padding.bottom, pitch)
        strides = dense_strides(padded)[len(padded) - len(shape) :]
        offset = padding.top * pitch + padding.left
        self._layout = Layout(shape, strides, offset, self.dtype, self.quantization)
        self._padding = padding
        self._total_size = math.prod(padded) * self.element_size

    def __repr__(self) -> str:
        parts = [str(self.shape), type_name(self.dtype, self.quantization)]
        if self.padding != NO_PADDING:
            parts.append(f"padding={tuple(self.padding)}")
        if self.is_view:
            parts.append(f"view with strides={self.strides}, offset={self.offset_first_element}")
        if self.valid_region.shape != self.shape:
            parts.append(str(self.valid_region))
        if not self.is_resizable:
            parts.append("not resizable")
        return f"TensorInfo({', '.join(parts)})"


class _SubTensorInfo(TensorInfo):
    """A box inside a parent, which decides its strides, offset, padding and resizability."""

    __slots__ = ("_coords", "_extend_parent", "_parent")

    def __init__(self, parent: TensorInfo, box: ValidRegion, extend_parent: bool) -> None:
        super().__init__(box.shape, parent.dtype, parent.quantization)
        self._parent = parent
        self._coords = box.anchor
        self._extend_parent = extend_parent

    @property
    def layout(self) -> Layout:
        parent = self._parent.layout
        shift = sum(at * stride for at, stride in zip(self._coords, parent.strides, strict=True))
        return parent._replace(shape=self.shape, offset=parent.offset + shift)

    @property
    def total_size(self) -> int:
        return self._parent.total_size

    @property
    def padding(self) -> Padding:
        """The parent's padding along the axes that this view spans; elsewhere lie neighbours."""
        padding = self._parent.padding
        if not self._spans(-1):
            padding = padding._replace(left=0, right=0)
        if not self._spans(-2):
            padding = padding._replace(top=0, bottom=0)
        return padding

    @property
    def is_view(self) -> bool:
        return True

    @property
    def is_resizable(self) -> bool:
        return self._parent.is_resizable

    @is_resizable.setter
    def is_resizable(self, value: bool) -> None:
        self._parent.is_resizable = value

    def can_pad(self, axis: int) -> bool:
        return self._spans(axis) and self._parent.can_pad(axis)

    def extend_padding(self, padding: Padding) -> bool:
        wanted = as_padding("extend_padding: padding", padding)
        for axis, sides, name, amount in (
            (-1, "left or right", "width", wanted.left + wanted.right),
            (-2, "top or bottom", "height", wanted.top + wanted.bottom),
        ):
            if amount and not (self._extend_parent or self._spans(axis)):
                raise ValueError(
                    f"extend_padding: {sides} padding needs a view of its parent's full {name}, "
                    f"got shape {self.shape} in {self._parent.shape}"
                )
        return self._parent.extend_padding(wanted)

    def _spans(self, axis: int) -> bool:
        return self.extent(axis) == self._parent.extent(axis)
