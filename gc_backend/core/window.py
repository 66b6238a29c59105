"""Execution windows: the coordinates that a kernel iterates over."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, SupportsIndex

from gc_backend.core.regions import NO_PADDING, Padding, ValidRegion, as_padding
from gc_backend.core.shapes import (
    ShapeLike,
    as_bool,
    as_int,
    as_shape,
    ceil_div,
    check_instance,
    describe,
    normalize_axis,
    per_axis,
    round_up,
)
from gc_backend.core.tensor_info import TensorInfo

Dim = str | SupportsIndex
"""A dimension of a window: "x", "y", "z" or a NumPy axis number."""

_AXIS_BY_NAME = {"x": -1, "y": -2, "z": -3}
_NAME_BY_AXIS = {axis: name for name, axis in _AXIS_BY_NAME.items()}


class Dimension(NamedTuple):
    """The half-open range `start, start + step, ...` below `end`. Step 0 stays at `start`."""

    start: int = 0
    end: int = 1
    step: int = 1

    @property
    def iterations(self) -> int:
        """The number of steps; 1 for a broadcast dimension."""
        return max(0, ceil_div(self.end - self.start, self.step)) if self.step else 1

    @property
    def is_broadcast(self) -> bool:
        return self.step == 0

    def part(self, first: int, stop: int) -> "Dimension":
        """The range of iterations `first` up to `stop`, which is empty if they are equal."""
        if self.is_broadcast:
            return self if first < stop else Dimension(self.start, self.start, 1)
        start, end = (min(self.start + at * self.step, self.end) for at in (first, stop))
        return Dimension(start, end, self.step)


_UNIT = Dimension(0, 1, 1)
_BROADCAST = Dimension(0, 0, 0)


def _as_dimension(value: object) -> Dimension:
    if not isinstance(value, (tuple, list)) or len(value) != len(Dimension._fields):
        raise TypeError(f"Window: a dimension must be (start, end, step), got {describe(value)}")
    start, end, step = value
    return Dimension(
        as_int("Window: start", start), as_int("Window: end", end), as_int("Window: step", step, 0)
    )


@dataclass(frozen=True, slots=True)
class Steps:
    """Elements that one iteration handles along each dimension."""

    x: int = 1
    y: int = 1
    z: int = 1

    def __post_init__(self) -> None:
        for name in _AXIS_BY_NAME:
            object.__setattr__(self, name, as_int(f"Steps: {name}", getattr(self, name), minimum=1))


@dataclass(frozen=True, slots=True, init=False, repr=False)
class Window:
    """One Dimension per axis, in NumPy order. A name beyond the rank reads as `(0, 1, 1)`."""

    dimensions: tuple[Dimension, ...]

    def __init__(self, dimensions: Iterable[tuple[int, int, int]]) -> None:
        checked = tuple(map(_as_dimension, per_axis("Window: dimensions", dimensions)))
        object.__setattr__(self, "dimensions", checked)

    def __repr__(self) -> str:
        return f"Window({[tuple(dimension) for dimension in self.dimensions]})"

    def __getitem__(self, dim: Dim) -> Dimension:
        return self.along(self._axis("Window", dim))

    def along(self, axis: int) -> Dimension:
        """The dimension at a negative axis; `(0, 1, 1)` beyond the rank."""
        return self.dimensions[axis] if axis >= -len(self.dimensions) else _UNIT

    @property
    def x(self) -> Dimension:
        return self.along(-1)

    @property
    def y(self) -> Dimension:
        return self.along(-2)

    @property
    def z(self) -> Dimension:
        return self.along(-3)

    @property
    def ndim(self) -> int:
        return len(self.dimensions)

    @property
    def iterations(self) -> int:
        """The number of iterations over all dimensions together."""
        return math.prod(dimension.iterations for dimension in self.dimensions)

    @property
    def is_empty(self) -> bool:
        return self.iterations == 0

    def replace(self, dim: Dim, dimension: tuple[int, int, int]) -> "Window":
        """This window with one dimension changed. The rank grows if it must to hold the change."""
        axis = self._axis("Window.replace", dim)
        dimension = _as_dimension(dimension)
        if dimension == self.along(axis):
            return self
        dimensions = [self.along(each) for each in range(min(axis, -self.ndim), 0)]
        dimensions[axis] = dimension
        return Window(dimensions)

    def split(self, dim: Dim, index: int, total: int) -> "Window":
        """Part `index` of `total` contiguous parts. Earlier parts take the odd iterations."""
        whole = self.along(self._axis("Window.split", dim))
        total = as_int("Window.split: total", total, minimum=1)
        index = as_int("Window.split: index", index, minimum=0)
        if index >= total:
            raise ValueError(f"Window.split: index must be below total, got {index} of {total}")
        share, extra = divmod(whole.iterations, total)
        first, stop = (part * share + min(part, extra) for part in (index, index + 1))
        return self.replace(dim, whole.part(first, stop))

    def slices(self, n: int) -> Iterator["Window"]:
        """Sub-windows that keep the last `n` dimensions and take one step of each other one.

        They come in C order, one at a time. An empty window has none.
        """
        outer_rank = max(0, self.ndim - as_int("Window.slices: n", n, minimum=0))
        outer = self.dimensions[:outer_rank]
        count = 0 if self.is_empty else math.prod(dimension.iterations for dimension in outer)
        return (self._slice(outer_rank, number) for number in range(count))

    def slices_2d(self) -> Iterator["Window"]:
        """One sub-window per XY plane."""
        return self.slices(2)

    def slices_3d(self) -> Iterator["Window"]:
        """One sub-window per XYZ volume."""
        return self.slices(3)

    def collapse_if_possible(self, full: "Window", first: Dim, last: Dim | None = None) -> "Window":
        """Like `collapse`, but returns this window where the dimensions cannot merge."""
        return self._collapse(full, first, last) or self

    def collapse(self, full: "Window", first: Dim, last: Dim | None = None) -> "Window":
        """Merge into `first` the dimensions outside it, up to but not including `last`.

        The merged ones become `(0, 1, 1)`, so the rank stays.
        """
        collapsed = self._collapse(full, first, last)
        if collapsed is None:
            raise ValueError(
                "Window.collapse: the dimensions must start at 0 and cover the full window, and "
                f"the outer ones have step 1, got {self} in {full} from {first!r}"
            )
        return collapsed

    def broadcast_if_dimension_le_one(self, shape: ShapeLike | TensorInfo) -> "Window":
        """The window for an operand of `shape`: `(0, 0, 0)` wherever its extent is at most 1."""
        extents = shape.shape if isinstance(shape, TensorInfo) else as_shape(shape)
        padded = (1,) * self.ndim + extents
        return Window(
            _BROADCAST if padded[axis] <= 1 else self.along(axis) for axis in range(-self.ndim, 0)
        )

    def validate(self) -> None:
        """Raise ValueError unless every dimension runs forward by a whole number of steps."""
        for axis, (start, end, step) in enumerate(self.dimensions, -self.ndim):
            if end < start:
                raise self._error(axis, "must not end before it starts")
            if step and (end - start) % step:
                raise self._error(axis, "must span a whole number of steps")

    def check_subwindow(self, full: "Window") -> None:
        """Raise ValueError, naming the rule, unless this window's iterations are among `full`'s."""
        check_instance("Window.check_subwindow: full", full, Window).validate()
        self.validate()
        # Emptying a dimension beyond the rank adds an axis, so only empty windows may differ.
        if self.ndim != full.ndim and not self.is_empty:
            raise ValueError(f"window must have the rank of the full window {full}, got {self}")
        for axis in range(-max(self.ndim, full.ndim), 0):
            part, whole = self.along(axis), full.along(axis)
            if part.start < whole.start or part.end > whole.end:
                rule = "must lie inside"
            elif part.step != whole.step and not (whole.is_broadcast and part.iterations == 0):
                rule = "must have the step of"
            elif whole.step and (part.start - whole.start) % whole.step:
                rule = "must start on a step of"
            else:
                continue
            raise self._error(axis, f"{rule} the full window's {tuple(whole)}")

    def is_subwindow_of(self, full: "Window") -> bool:
        """Whether `check_subwindow` passes."""
        try:
            self.check_subwindow(full)
        except ValueError:
            return False
        return True

    def _axis(self, operation: str, dim: Dim) -> int:
        """`dim` as a negative axis, which for a name may lie beyond the rank."""
        if not isinstance(dim, str):
            return normalize_axis(operation, dim, self.ndim) - self.ndim
        if dim not in _AXIS_BY_NAME:
            raise ValueError(
                f"{operation}: a dimension is 'x', 'y', 'z' or an axis number, got {describe(dim)}"
            )
        return _AXIS_BY_NAME[dim]

    def _error(self, axis: int, rule: str) -> ValueError:
        name = _NAME_BY_AXIS.get(axis, axis + self.ndim)
        return ValueError(f"window dimension {name} {rule}, got {tuple(self.along(axis))}")

    def _slice(self, outer_rank: int, number: int) -> "Window":
        dimensions = list(self.dimensions)
        for axis in reversed(range(outer_rank)):
            number, position = divmod(number, dimensions[axis].iterations)
            dimensions[axis] = dimensions[axis].part(position, position + 1)
        return Window(dimensions)

    def _collapse(self, full: "Window", first: Dim, last: Dim | None) -> "Window | None":
        check_instance("Window.collapse: full", full, Window)
        inner = self._axis("Window.collapse", first)
        limit = -self.ndim - 1
        if last is not None:
            limit = self._axis("Window.collapse", last)
            if limit >= inner:
                raise ValueError(
                    f"Window.collapse: last must lie outside first, got {first!r} and {last!r}"
                )
        outer = range(max(limit + 1, -self.ndim), inner)
        if all(self.along(axis) == _UNIT for axis in outer):
            return self
        step = self.along(inner).step
        if not step or self.along(inner).end % step:
            return None
        dimensions = list(self.dimensions)
        merged_end = 1
        for axis in (*outer, inner):
            whole = full.along(axis)
            if whole.start or dimensions[axis] != (0, whole.end, step if axis == inner else 1):
                return None
            merged_end *= whole.end
            dimensions[axis] = _UNIT
        dimensions[inner] = Dimension(0, merged_end, step)
        return Window(dimensions)


_SINGLE_STEPS = Steps()


def calculate_max_window(
    info_or_shape: TensorInfo | ShapeLike,
    steps: Steps = _SINGLE_STEPS,
    skip_border: bool = False,
    border: Padding = NO_PADDING,
) -> Window:
    """The window over a tensor's valid region, with x and y rounded up to whole steps.

    Z takes its step but is not rounded, since no padding lies beyond the last plane.
    """
    if isinstance(info_or_shape, TensorInfo):
        region = info_or_shape.valid_region
    else:
        region = ValidRegion.whole(as_shape(info_or_shape))
    check_instance("calculate_max_window: steps", steps, Steps)
    border = as_padding("calculate_max_window: border", border)
    if not as_bool("calculate_max_window: skip_border", skip_border):
        border = NO_PADDING

    rank = len(region.shape)
    window = Window((*region.span(axis), steps.z if axis == -3 else 1) for axis in range(-rank, 0))
    for name, step, before, after in (
        ("x", steps.x, border.left, border.right),
        ("y", steps.y, border.top, border.bottom),
    ):
        start, end = region.span(_AXIS_BY_NAME[name])
        start += before
        length = round_up(max(0, end - after - start), step)
        # Beyond the rank there is a single iteration, unless the border swallows it.
        if _AXIS_BY_NAME[name] >= -rank or length == 0:
            window = window.replace(name, (start, start + length, step))
    return window
