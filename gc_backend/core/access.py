"""Access windows: what each iteration touches, and so what padding a window needs."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, NamedTuple

from gc_backend.core.regions import (
    NO_PADDING,
    Padding,
    Span,
    ValidRegion,
    as_padding,
    as_region,
    intersect_spans,
)
from gc_backend.core.shapes import as_bool, as_int, ceil_div, check_instance, describe
from gc_backend.core.tensor_info import TensorInfo
from gc_backend.core.window import Dimension, Window

_X, _Y = -1, -2
_NAMES = {_X: "x", _Y: "y"}
_MAX_DENOMINATOR = 2**20


def _sides(padding: Padding, axis: int) -> tuple[int, int]:
    """The padding before and after the elements along x or y."""
    return (padding.left, padding.right) if axis == _X else (padding.top, padding.bottom)


def _as_scale(what: str, scale: Any) -> Fraction:
    """`scale` as the fraction it stands for, so that three steps of 1/3 make exactly 1."""
    if isinstance(scale, bool) or not isinstance(scale, Real):
        raise TypeError(f"{what} must be a real number, got {describe(scale)}")
    value = int(scale) if isinstance(scale, Integral) else float(scale)
    if not 1 / _MAX_DENOMINATOR <= value < math.inf:
        raise ValueError(f"{what} must be finite and at least 2**-20, got {scale}")
    return Fraction(value).limit_denominator(_MAX_DENOMINATOR)


class AccessWindow(ABC):
    """The elements of one tensor that a kernel touches within each XY plane."""

    def __init__(self, info: TensorInfo) -> None:
        self.info = check_instance(f"{type(self).__name__}: info", info, TensorInfo)

    @abstractmethod
    def _reach(self, window: Window, axis: int) -> Span:
        """The coordinates that a non-empty window touches along the tensor's x or y."""

    @abstractmethod
    def _confine(self, window: Window, axis: int, room: Span) -> Window:
        """The part of a window that stays within `room`, given that the whole does not."""

    @abstractmethod
    def _valid_span(self, window: Window, axis: int, source: ValidRegion, border: Padding) -> Span:
        """The coordinates along the tensor's x or y that the window fills with valid values."""

    def shrink_window(self, window: Window) -> Window:
        """The part of `window` that fits, along the axes whose padding can no longer grow."""
        for axis in (_X, _Y):
            if window.is_empty or self.info.can_pad(axis):
                continue
            before, after = _sides(self.info.padding, axis)
            room = (-before, self.info.extent(axis) + after)
            start, end = self._reach(window, axis)
            if start < room[0] or end > room[1]:
                window = self._confine(window, axis, room)
        return window

    def extend_padding(self, window: Window) -> None:
        """Give the tensor the padding that `window` needs, along the axes where it can grow."""
        if window.is_empty:
            return
        (left, right), (top, bottom) = (self._overhang(window, axis) for axis in (_X, _Y))
        if top or right or bottom or left:
            self.info.extend_padding(Padding(top, right, bottom, left))

    def _overhang(self, window: Window, axis: int) -> tuple[int, int]:
        if not self.info.can_pad(axis):
            return 0, 0
        start, end = self._reach(window, axis)
        return max(0, -start), max(0, end - self.info.extent(axis))

    def set_valid_region(
        self,
        window: Window,
        input_region: ValidRegion,
        border_undefined: bool = False,
        border: Padding = NO_PADDING,
    ) -> None:
        """Mark as valid what `window` writes from the valid elements of its input.

        With `border_undefined`, results within `border` of the input's edge are not valid.
        """
        check_instance("set_valid_region: window", window, Window).validate()
        source = as_region("set_valid_region: input_region", input_region)
        border = as_padding("set_valid_region: border", border)
        if not as_bool("set_valid_region: border_undefined", border_undefined):
            border = NO_PADDING

        spans = []
        for axis, extent in enumerate(self.info.shape, -self.info.ndim):
            if axis in (_X, _Y):
                start, end = self._valid_span(window, axis, source, border)
            else:
                along = window.along(axis)
                covered = (along.start, along.start + 1 if along.is_broadcast else along.end)
                start, end = intersect_spans(covered, source.span(axis))
            start = min(max(start, 0), extent)
            spans.append((start, start if window.is_empty else min(end, extent)))
        self.info.valid_region = ValidRegion.from_spans(spans)


class _Block(NamedTuple):
    """Along one axis, the iteration at `c` touches `size` elements from `c * scale + offset`."""

    offset: int
    size: int
    scale: Fraction

    def origins(self, along: Dimension) -> tuple[int, int]:
        """The scaled coordinates of the first and the last iteration."""
        last = along.start + (along.iterations - 1) * along.step
        return math.floor(along.start * self.scale), math.floor(last * self.scale)

    def first_reaching(self, along: Dimension, position: int) -> int:
        """The number of iterations whose block starts before `position`."""
        coordinate = math.ceil((position - self.offset) / self.scale)
        count = ceil_div(coordinate - along.start, along.step or 1)
        return min(max(count, 0), along.iterations)


class AccessWindowRectangle(AccessWindow):
    """The iteration at `(i, j)` touches `w` by `h` elements from `(i * sx + x, j * sy + y)`."""

    def __init__(
        self, info: TensorInfo, x: int, y: int, w: int, h: int, sx: float = 1, sy: float = 1
    ) -> None:
        super().__init__(info)
        name = type(self).__name__
        self._blocks = {
            _X: _Block(
                as_int(f"{name}: x", x), as_int(f"{name}: w", w, 0), _as_scale(f"{name}: sx", sx)
            ),
            _Y: _Block(
                as_int(f"{name}: y", y), as_int(f"{name}: h", h, 0), _as_scale(f"{name}: sy", sy)
            ),
        }

    def _window_axis(self, axis: int) -> int:
        """The axis of the window that the tensor's `axis` follows."""
        return axis

    def _reach(self, window: Window, axis: int) -> Span:
        block = self._blocks[axis]
        first, last = block.origins(window.along(self._window_axis(axis)))
        return first + block.offset, last + block.offset + block.size

    def _confine(self, window: Window, axis: int, room: Span) -> Window:
        block, followed = self._blocks[axis], self._window_axis(axis)
        along = window.along(followed)
        stop = block.first_reaching(along, room[1] - block.size + 1)
        first = min(block.first_reaching(along, room[0]), stop)
        return window.replace(_NAMES[followed], along.part(first, stop))

    def _valid_span(self, window: Window, axis: int, source: ValidRegion, border: Padding) -> Span:
        block, followed = self._blocks[axis], self._window_axis(axis)
        first, last = block.origins(window.along(followed))
        source_start, source_end = source.span(followed)
        before, after = _sides(border, followed)
        start = max(first, source_start + before) + block.offset
        return start, min(source_end - after, last + block.size)


class AccessWindowHorizontal(AccessWindowRectangle):
    """Each iteration touches `w` elements of one row."""

    def __init__(self, info: TensorInfo, x: int, w: int, sx: float = 1) -> None:
        super().__init__(info, x, 0, w, 1, sx=sx)


class AccessWindowVertical(AccessWindowRectangle):
    """Each iteration touches `h` elements of one column."""

    def __init__(self, info: TensorInfo, y: int, h: int, sy: float = 1) -> None:
        super().__init__(info, 0, y, 1, h, sy=sy)


class AccessWindowTranspose(AccessWindowRectangle):
    """A rectangle whose x follows the window's y, and whose y follows the window's x."""

    def _window_axis(self, axis: int) -> int:
        return _Y if axis == _X else _X


class AccessWindowStatic(AccessWindow):
    """The half-open box from `(x0, y0)` to `(x1, y1)`, whatever the window."""

    def __init__(self, info: TensorInfo, x0: int, y0: int, x1: int, y1: int) -> None:
        super().__init__(info)
        x0, y0 = as_int("AccessWindowStatic: x0", x0), as_int("AccessWindowStatic: y0", y0)
        self._box = {
            _X: (x0, as_int("AccessWindowStatic: x1", x1, minimum=x0)),
            _Y: (y0, as_int("AccessWindowStatic: y1", y1, minimum=y0)),
        }

    def _reach(self, window: Window, axis: int) -> Span:
        return self._box[axis]

    def _confine(self, window: Window, axis: int, room: Span) -> Window:
        return Window([(0, 0, 1)] * max(window.ndim, 1))

    def _valid_span(self, window: Window, axis: int, source: ValidRegion, border: Padding) -> Span:
        return self._box[axis]


def update_window_and_padding(window: Window, *accesses: AccessWindow) -> tuple[Window, bool]:
    """Shrink `window` to fit the tensors that cannot grow, then pad the others for what is left.

    Returns the resulting window and whether it differs from the one given.
    """
    fitted = check_instance("update_window_and_padding: window", window, Window)
    window.validate()
    for access in accesses:
        if not isinstance(access, AccessWindow):
            raise TypeError(
                f"update_window_and_padding: expected access windows, got {describe(access)}"
            )
        fitted = access.shrink_window(fitted)
    for access in accesses:
        access.extend_padding(fitted)
    return fitted, fitted != window
