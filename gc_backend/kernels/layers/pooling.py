"""Max, average and L2 pooling of the last two axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gc_backend.core import AccessWindow, Layout, TensorInfo, Window, as_bool, ceil_div
from gc_backend.kernels.job import Job, Scalars
from gc_backend.kernels.layers.arguments import Pair, as_choice, as_pair
from gc_backend.kernels.layers.base import UnaryKernel, sliding_accesses, sliding_valid_region
from gc_backend.kernels.layers.sliding import VARIANTS, Combine, Slide, Sliding, schedule_sliding
from gc_backend.kernels.layers.tiles import as_planes, planes_job, sides_of
from gc_backend.kernels.operation import Layouts, Operation
from gc_backend.kernels.plan import Plan
from gc_backend.kernels.reduce import Reduce, schedule_reduction
from gc_backend.runtime import DeviceLike

Kind = Literal["max", "avg", "l2"]

_COMBINE: dict[Kind, Combine] = {"max": "MAXIMUM", "avg": "SUM", "l2": "SQUARES"}


@dataclass(frozen=True)
class Pooling(Operation):
    """The maximum, mean or root mean square of each window."""

    kind: Kind
    #: For y and x.
    slides: tuple[Slide, ...]
    ceil_mode: bool = False
    count_include_pad: bool = True
    #: Divides the sums, in place of the number of elements.
    divisor: int | None = None

    variants = VARIANTS

    @property
    def name(self) -> str:
        return f"{self.kind}_pool2d"

    def infer(self, *inputs: Layout) -> tuple[Layout, ...]:
        (src,) = inputs
        self.require_float(src)
        check_planes(self.name, src.shape)
        counts = tuple(map(self._count, src.shape[-2:], self.slides))
        if min(counts) < 1:
            window = tuple(slide.reach() for slide in self.slides)
            raise ValueError(
                f"{self.name}: the window must fit in the padded plane, got a window of {window} "
                f"for shape {src.shape}"
            )
        return (Layout.dense((*src.shape[:-2], *counts), src.dtype),)

    def job(self, inputs: Layouts, outputs: Layouts, scalars: Scalars) -> Job:
        (src,), (dst,) = inputs, outputs
        dims = (src.ndim - 2, src.ndim - 1)
        code = "value"
        if self.kind != "max" and not self._counted(src.shape[-2:]):
            area = math.prod(slide.taps for slide in self.slides)
            code = f"value / {scalars.constant(self.divisor or area)}"
        if self.kind == "l2":
            code = f"op_sqrt({code})"
        if not self._is_global(src):
            return planes_job(src, dst, dims, code)
        job = Reduce("sum", dims, keepdims=True).job(inputs, outputs, scalars)
        return job._replace(
            prologue=job.prologue._replace(code="op_square(src)" if self.kind == "l2" else "src"),
            epilogue=job.epilogue._replace(code=code),
        )

    def schedule(self, job: Job, plan: Plan) -> None:
        if job.reduced:
            schedule_reduction(job, plan, maximum=self.kind == "max")
            return
        sides = sides_of(job)
        sliding = Sliding(as_planes(job), plan.limits, _COMBINE[self.kind], sides, self.slides)
        counted = self._counted([side.extent for side in sides])
        schedule_sliding(sliding._replace(counted=counted), plan)

    def accesses(self, infos: Sequence[TensorInfo], window: Window) -> list[AccessWindow]:
        src, dst = infos
        return [] if self._is_global(src.layout) else sliding_accesses(src, dst, self.slides)

    def _count(self, extent: int, slide: Slide) -> int:
        """The windows along an axis. Each starts within the input or the padding before it."""
        room = extent + 2 * slide.padding - slide.reach()
        if not self.ceil_mode:
            return room // slide.stride + 1
        count = ceil_div(room, slide.stride) + 1
        return count - 1 if slide.corner(count - 1) >= extent else count

    def _is_global(self, src: Layout) -> bool:
        return all(
            slide.taps == extent == slide.reach() and not slide.padding
            for extent, slide in zip(src.shape[-2:], self.slides, strict=True)
        )

    def _counted(self, extents: Sequence[int]) -> list[range]:
        """The positions that count towards a mean; nothing if all windows have one divisor."""
        if self.kind == "max" or self.divisor is not None:
            return []
        counted, uniform = [], True
        for extent, slide in zip(extents, self.slides, strict=True):
            margin = slide.padding if self.count_include_pad else 0
            end = slide.corner(self._count(extent, slide) - 1) + slide.reach()
            counted.append(range(-margin, extent + margin))
            uniform &= margin == slide.padding and end <= extent + margin
        return [] if uniform else counted


def check_planes(operation: str, shape: Sequence[int]) -> None:
    """Raise unless a shape ends in a plane that has elements."""
    if len(shape) < 2 or 0 in shape[-2:]:
        raise ValueError(
            f"{operation}: the input must be (..., H, W) with H and W above 0, got shape {shape}"
        )


def pooling(
    kind: str,
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Pooling:
    """The operation, from a caller's arguments."""
    checked = as_choice("pooling: kind", kind, _COMBINE.keys())
    name = f"{checked}_pool2d"
    taps = as_pair(f"{name}: kernel_size", kernel_size, 1)
    strides = taps if stride is None else as_pair(f"{name}: stride", stride, 1)
    paddings = as_pair(f"{name}: padding", padding, 0)
    dilations = as_pair(f"{name}: dilation", dilation, 1)
    slides = tuple(map(Slide, taps, strides, paddings, dilations))
    if any(slide.padding >= slide.reach() for slide in slides):
        raise ValueError(
            f"{name}: padding must be smaller than the window, got {paddings} for {taps}"
        )
    if checked != "max" and dilations != (1, 1):
        raise ValueError(f"{name}: only max pooling has a dilation, got {dilations}")
    return Pooling(
        checked,
        slides,
        as_bool(f"{name}: ceil_mode", ceil_mode),
        as_bool(f"{name}: count_include_pad", count_include_pad),
        divisor,
    )


class PoolingKernel(UnaryKernel):
    """Pools the last two axes. `kind` is "max", "avg" or "l2"; the rest is as in `avg_pool2d`."""

    family = Pooling

    @classmethod
    def validate(
        cls,
        src: TensorInfo,
        dst: TensorInfo,
        kind: str,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        *,
        dilation: Pair = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        """Raise unless the kernel can be configured so. Needs no device."""
        options = (dilation, ceil_mode, count_include_pad)
        cls._validate(pooling(kind, kernel_size, stride, padding, *options), (src,), (dst,))

    def configure(
        self,
        src: TensorInfo,
        dst: TensorInfo,
        kind: str,
        kernel_size: Pair,
        stride: Pair | None = None,
        padding: Pair = 0,
        *,
        dilation: Pair = 1,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        device: DeviceLike = None,
        variant: str | None = None,
    ) -> None:
        """Choose the variant and the window, pad both tensors if possible, and compile."""
        options = (dilation, ceil_mode, count_include_pad)
        operation = pooling(kind, kernel_size, stride, padding, *options)
        self._configure(operation, (src,), (dst,), device, variant)
        y, x = operation.slides
        dst.valid_region = sliding_valid_region(src, dst, {-2: y, -1: x})
