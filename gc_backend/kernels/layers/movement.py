"""Kernels that only move elements: copy, transpose and border filling."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from gc_backend.core import (
    Layout,
    Padding,
    ShapeLike,
    Steps,
    TensorInfo,
    ValidRegion,
    Window,
    as_int,
    as_ints,
    calculate_max_window,
    check_instance,
)
from gc_backend.core.regions import as_padding
from gc_backend.kernels.base import Kernel
from gc_backend.kernels.convert import Copy, Fill
from gc_backend.kernels.job import Job, Operand, Scalars
from gc_backend.kernels.layers.arguments import as_choice
from gc_backend.kernels.layers.base import UnaryKernel
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.pointwise import VARIANTS, schedule_pointwise
from gc_backend.kernels.words import element_word
from gc_backend.runtime import DeviceLike, Tensor

#: Rows and columns.
Part = tuple[slice, slice]


class CopyKernel(UnaryKernel):
    """`dst = src`, in any type and layout. With a sub-tensor as `dst`, it concatenates."""

    family = Copy

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(Copy(), (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        self._configure(Copy(), (src,), (dst,), device, variant)


@dataclass(frozen=True)
class Transpose(Copy):
    """Copies the input with its axes permuted."""

    axes: tuple[int, ...] = ()

    in_place: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return "transpose"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        return super().infer(inputs[0].transpose(self.axes))

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        return super().job([inputs[0].transpose(self.axes)], outputs, scalars)


class TransposeKernel(UnaryKernel):
    """`dst = src` with its axes permuted; by default, with the last two swapped."""

    family = Transpose

    @classmethod
    def validate(cls, src: TensorInfo, dst: TensorInfo, axes: ShapeLike | None = None) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        cls._validate(_transpose(src, axes), (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        axes: ShapeLike | None = None,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, and compile."""
        operation = _transpose(src, axes)
        self._configure(operation, (src,), (dst,), device, variant)
        anchor, shape = (tuple([each[a] for a in operation.axes]) for each in src.valid_region)
        dst.valid_region = ValidRegion(anchor, shape)


def _transpose(src: TensorInfo, axes: ShapeLike | None) -> Transpose:
    order = range(check_instance("TransposeKernel: src", src, TensorInfo).ndim)
    if axes is None:
        axes = (*order[:-2], *order[:-3:-1])
    return Transpose(axes=as_ints("transpose: axes", axes))


def as_border(operation: str, border: int | Padding) -> Padding:
    """A size for each side. A single one stands for all."""
    if isinstance(border, (tuple, list)):
        return as_padding(f"{operation}: border", border)
    return Padding(*[as_int(f"{operation}: border", border, 0)] * 4)


def replicates(operation: str, mode: str) -> bool:
    """Whether a border mode is "replicate" and not "constant"."""
    return as_choice(f"{operation}: mode", mode, ("constant", "replicate")) == "replicate"


def check_border(operation: str, shape: tuple[int, ...], border: Padding, replicate: bool) -> None:
    """Raise unless the border fits in the planes, around something to replicate if it must."""
    if len(shape) < 2:
        raise ValueError(f"{operation}: the tensor must be (..., H, W), got shape {shape}")
    inside = min(shape[-2] - border.top - border.bottom, shape[-1] - border.left - border.right)
    if inside < int(replicate):
        rule = "surround elements to replicate" if replicate else "fit in the planes"
        raise ValueError(f"{operation}: the border must {rule}, got {border} for shape {shape}")


def border_parts(height: int, width: int, border: Padding) -> Iterator[tuple[Part, Part]]:
    """The sides and corners of a plane's border, each with the inner elements nearest to it."""

    def thirds(extent: int, before: int, after: int) -> list[tuple[slice, slice]]:
        end = extent - after
        return [
            (slice(before, end), slice(before, end)),
            (slice(0, before), slice(before, before + 1)),
            (slice(end, extent), slice(end - 1, end)),
        ]

    rows = thirds(height, border.top, border.bottom)
    columns = thirds(width, border.left, border.right)
    _, *ring = itertools.product(rows, columns)
    for (ys, nearest_ys), (xs, nearest_xs) in ring:
        if ys.start < ys.stop and xs.start < xs.stop:
            yield (ys, xs), (nearest_ys, nearest_xs)


@dataclass(frozen=True)
class FillBorder(Operation):
    """Overwrites only the border of its output's planes, from its input or a run-time scalar."""

    border: Padding
    replicate: bool

    in_place: ClassVar[bool] = True
    variants = VARIANTS

    @property
    def name(self) -> str:
        return "fill_border"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        check_border(self.name, inputs[0].shape, self.border, self.replicate)
        return inputs

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        if self.replicate:
            return Copy().job(inputs, outputs, scalars)
        return Fill(outputs[0]).job((), outputs, scalars)

    def schedule(self, job: Job, plan: Plan) -> None:
        y, x = len(job.shape) - 2, len(job.shape) - 1
        for (ys, xs), nearest in border_parts(job.shape[y], job.shape[x], self.border):
            part = job.narrow(y, ys.start, ys.stop).narrow(x, xs.start, xs.stop)
            sources = tuple([_repeated(src, nearest) for src in job.prologue.inputs])
            schedule_pointwise(part._replace(prologue=job.prologue._replace(inputs=sources)), plan)

    def window(self, inputs: Layouts, outputs: Layouts) -> Window:
        *_, height, width = outputs[0].shape
        return calculate_max_window(outputs[0].shape, Steps(width or 1, height or 1))


def _repeated(operand: Operand, part: Part) -> Operand:
    """A part of the planes, whose single rows or columns repeat."""
    offset, strides = operand.offset, list(operand.strides)
    for axis, selected in zip((-2, -1), part, strict=True):
        offset += selected.start * strides[axis]
        strides[axis] *= selected.stop - selected.start > 1
    return operand._replace(offset=offset, strides=tuple(strides))


class FillBorderKernel(Kernel):
    """Writes a ring around the valid region of each plane, as far as the padding reaches.

    Configure it after the kernels that extend the padding. Its window has a step for each plane.
    """

    family = FillBorder

    @classmethod
    def validate(
        cls, info: TensorInfo, border: int | Padding, mode: str = "constant", value: float = 0
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        operation = _fill_border(info, border, mode)
        element_word(operation.name, value, info.layout)
        ringed = TensorInfo.from_layout(_with_ring(info, operation.border))
        cls._validate(operation, (ringed,), (ringed,))

    def configure(
        self,
        info: TensorInfo,
        border: int | Padding,
        mode: str = "constant",
        value: float = 0,
        *,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Limit the border to the padding, choose the variant, and compile."""
        operation = _fill_border(info, border, mode)
        word = element_word(operation.name, value, info.layout)
        ringed = TensorInfo.from_layout(_with_ring(info, operation.border))
        self._configure(operation, (ringed,), (ringed,), device, variant, word)
        self._border = operation.border

    def run(self, tensor: Tensor, *, window: Window | None = None) -> None:
        """Queue the kernel on all planes, or on those of a sub-window."""
        self._configured("run")
        info = check_instance("fill_border: the tensor", tensor, Tensor).info
        if _within_room(info, self._border) != self._border:
            raise ValueError(f"fill_border: configured for a border of {self._border}, got {info}")
        ringed = _with_ring(info, self._border)
        shift = tensor.layout.offset - info.layout.offset
        view = tensor.view(ringed._replace(offset=ringed.offset + shift))
        self._run((view,), (view,), window)


def _fill_border(info: TensorInfo, border: int | Padding, mode: str) -> FillBorder:
    check_instance("FillBorderKernel: info", info, TensorInfo)
    limited = _within_room(info, as_border("fill_border", border))
    return FillBorder(limited, replicates("fill_border", mode))


def _within_room(info: TensorInfo, border: Padding) -> Padding:
    """As much of a border as lies between the valid region and the end of the padding."""
    (top, bottom), (left, right) = info.valid_region.span(-2), info.valid_region.span(-1)
    inside = (top, info.extent(-1) - right, info.extent(-2) - bottom, left)
    sides = zip(border, inside, info.padding, strict=True)
    return Padding(*[min(size, invalid + padding) for size, invalid, padding in sides])


def _with_ring(info: TensorInfo, border: Padding) -> Layout:
    """The valid region with a border around its planes."""
    check_border("fill_border", info.shape, Padding(), replicate=False)
    region, (*_, row, column) = info.valid_region, info.layout.strides
    valid = info.layout.select(tuple([slice(*region.span(a)) for a in range(-info.ndim, 0)]))
    *planes, height, width = valid.shape
    return valid._replace(
        shape=(*planes, border.top + height + border.bottom, border.left + width + border.right),
        offset=valid.offset - border.top * row - border.left * column,
    )
